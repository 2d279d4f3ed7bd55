//! Words the YAML reader's errors for someone who writes YAML, and not Rust.

use std::borrow::Cow;

use serde_saphyr::{Error, MessageFormatter, UserMessageFormatter};

pub(super) struct PlainWords;

impl MessageFormatter for PlainWords {
    fn format_message<'a>(&self, error: &'a Error) -> Cow<'a, str> {
        let expected = match error {
            Error::NullIntoString { .. } => return "the value is empty: give one, or leave the setting out".into(),
            Error::Unexpected { expected, .. } if expected.starts_with("mapping") => "settings, as `name: value`",
            Error::Unexpected { expected, .. } if expected.starts_with("sequence") => "a list",
            Error::Unexpected { expected, .. } if expected.ends_with("scalar") => "a single value",
            Error::InvalidScalar { ty, .. } if ty.starts_with("bool") => "true or false",
            Error::InvalidScalar { ty, .. } if ty.starts_with('u') => {
                "a whole number that is neither negative nor huge"
            }
            Error::InvalidScalar { .. } => "a number",
            _ => return UserMessageFormatter.format_message(error),
        };
        format!("expected {expected}").into()
    }
}
