//! Makes values for metric labels.

/// A variant's name, without its fields, so that a label has few values.
pub(super) fn variant(value: &impl std::fmt::Debug) -> String {
    format!("{value:?}").chars().take_while(char::is_ascii_alphanumeric).collect()
}
