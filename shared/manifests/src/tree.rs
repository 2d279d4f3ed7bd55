//! Builds documents as trees with line numbers. A list's items are passed on one by one, so a dump is never held whole.

use std::{
    borrow::Cow,
    collections::{BTreeMap, BTreeSet},
    rc::Rc,
};

use crate::{
    Diagnostic,
    events::{self, Event, Events, LocatedEvent},
};

const MAX_DEPTH: usize = 128;
/// Kubernetes stores no object over 3 MB, which is fewer values than this.
const MAX_VALUES_PER_OBJECT: u64 = 2_000_000;
/// The most that aliases may expand to in one file. Each 64 bytes of text count as one more value.
const MAX_ALIASED_VALUES: u64 = 10_000_000;

#[derive(Clone)]
pub(crate) struct Node<'a> {
    /// For a map's value, the line of its key.
    pub line: usize,
    pub value: Value<'a>,
}

#[derive(Clone)]
pub(crate) enum Value<'a> {
    Null,
    Scalar { text: Cow<'a, str>, quoted: bool },
    List(Rc<[Node<'a>]>),
    Map(Rc<[Entry<'a>]>),
}

pub(crate) type Entry<'a> = (Cow<'a, str>, Node<'a>);

impl<'a> Node<'a> {
    pub(crate) fn entries(&self) -> &[Entry<'a>] {
        if let Value::Map(entries) = &self.value { entries } else { &[] }
    }

    /// For a kind that is read without a type, so that its scalars are what they look like.
    pub(crate) fn to_json(&self) -> serde_json::Value {
        match &self.value {
            Value::Null => serde_json::Value::Null,
            Value::Scalar { text, quoted: false } if let Some(number) = crate::fields::integer(text) => number.into(),
            Value::Scalar { text, quoted: false } if let Ok(truth) = text.to_ascii_lowercase().parse::<bool>() => {
                truth.into()
            }
            Value::Scalar { text, .. } => text.as_ref().into(),
            Value::List(items) => items.iter().map(Self::to_json).collect(),
            Value::Map(entries) => entries.iter().map(|(key, node)| (key.as_ref(), node.to_json())).collect(),
        }
    }

    pub(crate) fn get(&self, key: &str) -> Option<&Self> {
        self.entries().iter().rfind(|(name, _)| name == key).map(|(_, node)| node)
    }

    /// The value at a path such as `spec.template`, unless it is null.
    pub(crate) fn at(&self, path: &str) -> Option<&Self> {
        path.split('.').try_fold(self, Self::get).filter(|node| !matches!(node.value, Value::Null))
    }

    pub(crate) fn text_at(&self, path: &str) -> Option<&str> {
        let (parent, key) = path.rsplit_once('.')?;
        self.at(parent)?.text_of(key)
    }

    pub(crate) fn annotation(&self, key: &str) -> Option<&str> {
        self.at("metadata.annotations")?.text_of(key)
    }

    pub(crate) fn text_of(&self, key: &str) -> Option<&str> {
        match &self.get(key)?.value {
            Value::Scalar { text, .. } if !text.is_empty() => Some(text),
            _ => None,
        }
    }

    /// The line of a field such as `spec.taints[0].key`, or of as much of it as there is.
    pub(crate) fn line_of(&self, field: &str) -> usize {
        let field = field.strip_prefix('.').unwrap_or(field);
        let next = if let Value::List(items) = &self.value {
            let index = field.strip_prefix('[').and_then(|rest| rest.split_once(']'));
            index.and_then(|(index, rest)| Some((items.get(index.parse::<usize>().ok()?)?, rest)))
        } else {
            let found = self.entries().iter().filter_map(|(key, node)| Some((node, field.strip_prefix(key.as_ref())?)));
            found.filter(|(_, rest)| rest.is_empty() || rest.starts_with(['.', '['])).min_by_key(|(_, rest)| rest.len())
        };
        next.map_or(self.line, |(node, rest)| node.line_of(rest))
    }
}

/// Calls `handle` with each document, and before that with each item of a list that has its own kind.
pub(crate) fn read<'a>(text: &'a str, handle: &mut DocumentHandler<'a, '_>) -> Result<(), Diagnostic> {
    let mut builder = Builder { events: events::of(text), anchors: BTreeMap::new(), aliased: 0, values: 0, handle };
    while let Some(first) = builder.events.next().transpose()? {
        builder.anchors.clear();
        builder.values = 0;
        let (document, _) = builder.node(first, 0, true)?;
        (builder.handle)(&document)?;
    }
    Ok(())
}

type DocumentHandler<'a, 'b> = dyn FnMut(&Node<'a>) -> Result<(), Diagnostic> + 'b;

/// How large and how deep a node is with its aliases written out.
#[derive(Clone, Copy)]
struct Extent {
    values: u64,
    depth: usize,
}

impl Extent {
    fn include(&mut self, child: Self) {
        self.values += child.values;
        self.depth = self.depth.max(child.depth + 1);
    }
}

struct Builder<'a, 'b, 'c> {
    events: Events<'a>,
    anchors: BTreeMap<usize, (Node<'a>, Extent)>,
    aliased: u64,
    values: u64,
    handle: &'b mut DocumentHandler<'a, 'c>,
}

impl<'a> Builder<'a, '_, '_> {
    /// The next event of a list or map, until its end.
    fn child(&mut self) -> Result<Option<LocatedEvent<'a>>, Diagnostic> {
        Ok(self.events.next().transpose()?.filter(|located| !matches!(located.event, Event::End)))
    }

    fn node(
        &mut self,
        first: LocatedEvent<'a>,
        depth: usize,
        holds_objects: bool,
    ) -> Result<(Node<'a>, Extent), Diagnostic> {
        let LocatedEvent { event, line, anchor } = first;
        let check_limit = |is_within: bool, what: &str, limit: u64| {
            if is_within {
                Ok(())
            } else {
                Err(Diagnostic::new(format!("{what} over the limit of {limit}")).at_line(line))
            }
        };
        self.values += 1;
        check_limit(depth <= MAX_DEPTH, "the levels of nesting are", MAX_DEPTH as u64)?;
        check_limit(self.values <= MAX_VALUES_PER_OBJECT, "the values in this object are", MAX_VALUES_PER_OBJECT)?;
        let mut extent = Extent { values: 1, depth: 0 };
        let value = match event {
            Event::Alias => {
                let circular = || Diagnostic::new("an alias stands inside its own anchor").at_line(line);
                let (node, extent) = self.anchors.get(&anchor).cloned().ok_or_else(circular)?;
                self.aliased += extent.values;
                check_limit(
                    self.aliased <= MAX_ALIASED_VALUES,
                    "the values that aliases stand for are",
                    MAX_ALIASED_VALUES,
                )?;
                check_limit(depth + extent.depth <= MAX_DEPTH, "the levels of nesting are", MAX_DEPTH as u64)?;
                return Ok((Node { line, ..node }, extent));
            }
            Event::Scalar { text, quoted: false } if ["", "~", "null", "Null", "NULL"].contains(&&*text) => Value::Null,
            Event::Scalar { text, quoted } => {
                extent.values += text.len() as u64 / 64;
                Value::Scalar { text, quoted }
            }
            Event::List => Value::List(self.items(depth, holds_objects && anchor == 0, &mut extent)?.into()),
            Event::Map => Value::Map(self.entries(depth, &mut extent)?.into()),
            Event::End => Value::Null,
        };
        let node = Node { line, value };
        if anchor != 0 {
            self.anchors.insert(anchor, (node.clone(), extent));
        }
        Ok((node, extent))
    }

    fn items(&mut self, depth: usize, holds_objects: bool, extent: &mut Extent) -> Result<Vec<Node<'a>>, Diagnostic> {
        let mut items = Vec::new();
        while let Some(first) = self.child()? {
            let before = self.values;
            let (item, size) = self.node(first, depth + 1, false)?;
            if holds_objects && item.text_of("kind").is_some() {
                (self.handle)(&item)?;
            } else {
                extent.include(size);
                items.push(item);
            }
            if holds_objects {
                self.values = before + u64::from(size.values == 1);
            }
        }
        Ok(items)
    }

    fn entries(&mut self, depth: usize, extent: &mut Extent) -> Result<Vec<Entry<'a>>, Diagnostic> {
        let (mut entries, mut merged): (Vec<Entry<'a>>, Vec<Node<'a>>) = (Vec::new(), Vec::new());
        while let Some(first) = self.child()? {
            let (Node { line, value: key }, key_size) = self.node(first, depth + 1, false)?;
            let (key, merges) = match key {
                Value::Scalar { text, quoted } => {
                    let merges = !quoted && text == "<<";
                    (text, merges)
                }
                Value::Null => ("null".into(), false),
                _ => {
                    return Err(Diagnostic::new("a key must be text").at_line(line));
                }
            };
            if depth == 0
                && ["apiVersion", "kind", "metadata"].contains(&&*key)
                && entries.iter().any(|(k, _)| *k == key)
            {
                return Err(
                    Diagnostic::new(format!("{key} is given twice; put a line with --- between objects")).at_line(line)
                );
            }
            let is_other_kind = |(key, kind): &Entry<'a>| {
                key == "kind" && !matches!(&kind.value, Value::Scalar { text, .. } if text.ends_with("List"))
            };
            let holds_objects = depth == 0 && key == "items" && !entries.iter().any(is_other_kind);
            let Some(first) = self.child()? else { break };
            let (node, size) = self.node(first, depth + 1, holds_objects)?;
            extent.include(key_size);
            extent.include(size);
            match &node.value {
                _ if !merges => entries.push((key, Node { line, ..node })),
                Value::List(maps) => merged.extend(maps.iter().cloned()),
                _ => merged.push(node),
            }
        }
        if merged.is_empty() { Ok(entries) } else { merge(entries, &merged) }
    }
}

/// A map's own keys come before merged ones, and earlier merges before later.
fn merge<'a>(mut entries: Vec<Entry<'a>>, maps: &[Node<'a>]) -> Result<Vec<Entry<'a>>, Diagnostic> {
    let mut keys: BTreeSet<_> = entries.iter().map(|(key, _)| key.clone()).collect();
    for map in maps {
        if !matches!(map.value, Value::Map(_)) {
            return Err(Diagnostic::new("<< merges only maps").at_line(map.line));
        }
        entries.extend(map.entries().iter().rev().filter(|(key, _)| keys.insert(key.clone())).cloned());
    }
    Ok(entries)
}
