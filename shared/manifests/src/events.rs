//! Parses YAML and JSON into one stream of events, each with its line.

use std::borrow::Cow;

use serde::de::IgnoredAny;
use serde_saphyr::granit_parser::{self as yaml, ScalarStyle};

use crate::Diagnostic;

pub(crate) enum Event<'a> {
    Scalar { text: Cow<'a, str>, quoted: bool },
    List,
    Map,
    End,
    Alias,
}

pub(crate) struct LocatedEvent<'a> {
    pub event: Event<'a>,
    pub line: usize,
    /// The anchor that it defines, or that an alias names; 0 is none.
    pub anchor: usize,
}

pub(crate) type Events<'a> = Box<dyn Iterator<Item = Result<LocatedEvent<'a>, Diagnostic>> + 'a>;

/// JSON has a reader of its own since `jq` and shell loops print several values in a row, which YAML forbids.
pub(crate) fn of(text: &str) -> Events<'_> {
    let mut values = serde_json::Deserializer::from_str(text).into_iter::<IgnoredAny>();
    if text.trim_start().starts_with(['{', '[']) && values.all(|value| value.is_ok()) {
        Box::new(Json { rest: text, line: 1 })
    } else {
        Box::new(
            yaml::Parser::new_from_str_with_options(text, yaml::options! { emit_comments: false })
                .filter_map(from_yaml),
        )
    }
}

fn from_yaml(parsed: yaml::ParseResult<'_>) -> Option<Result<LocatedEvent<'_>, Diagnostic>> {
    let (event, span) = match parsed {
        Ok(parsed) => parsed,
        Err(bad) => {
            return Some(Err(
                Diagnostic::new(format!("not valid YAML or JSON: {}", bad.info())).at_line(bad.marker().line())
            ));
        }
    };
    let (event, anchor) = match event {
        yaml::Event::Scalar(text, style, anchor, tag) => {
            let quoted = match tag.as_ref().and_then(|tag| tag.core_suffix()) {
                Some(kind) => kind == "str",
                None => style != ScalarStyle::Plain,
            };
            (Event::Scalar { text, quoted }, anchor)
        }
        yaml::Event::SequenceStart(_, anchor, _) => (Event::List, anchor),
        yaml::Event::MappingStart(_, anchor, _) => (Event::Map, anchor),
        yaml::Event::SequenceEnd | yaml::Event::MappingEnd => (Event::End, 0),
        yaml::Event::Alias(anchor) => (Event::Alias, anchor),
        _ => return None,
    };
    Some(Ok(LocatedEvent { event, line: span.start.line(), anchor }))
}

/// Splits text that is known to be valid JSON.
struct Json<'a> {
    rest: &'a str,
    line: usize,
}

impl<'a> Iterator for Json<'a> {
    type Item = Result<LocatedEvent<'a>, Diagnostic>;

    fn next(&mut self) -> Option<Self::Item> {
        let start = self.rest.bytes().position(|byte| !b" \t\r\n,:".contains(&byte))?;
        let (gap, rest) = self.rest.split_at(start);
        self.line += gap.matches('\n').count();
        let (event, length) = match rest.as_bytes()[0] {
            b'{' => (Ok(Event::Map), 1),
            b'[' => (Ok(Event::List), 1),
            b'}' | b']' => (Ok(Event::End), 1),
            b'"' => {
                let mut escaped = false;
                let inside = rest.bytes().skip(1).position(|byte| {
                    let closes = byte == b'"' && !escaped;
                    escaped = byte == b'\\' && !escaped;
                    closes
                })?;
                let (written, raw) = (&rest[..inside + 2], &rest[1..=inside]);
                let text =
                    if raw.contains('\\') { serde_json::from_str(written).map(Cow::Owned) } else { Ok(raw.into()) };
                (text.map(|text| Event::Scalar { text, quoted: true }), written.len())
            }
            _ => {
                let length = rest.bytes().position(|byte| b" \t\r\n,]}[{\"".contains(&byte)).unwrap_or(rest.len());
                (Ok(Event::Scalar { text: rest[..length].into(), quoted: false }), length)
            }
        };
        self.rest = &rest[length..];
        let line = self.line;
        let located = event.map(|event| LocatedEvent { event, line, anchor: 0 });
        Some(located.map_err(|_| Diagnostic::new("not valid JSON: a string has half of a \\u pair").at_line(line)))
    }
}
