//! Why a demand is refused, and which field is at fault.

use loadline_state::demand::RefusalReason;

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Refusal {
    pub reason: RefusalReason,
    pub field: Option<String>,
    pub detail: String,
}

impl Refusal {
    pub fn new(reason: RefusalReason, detail: impl Into<String>) -> Self {
        Self { reason, field: None, detail: detail.into() }
    }

    pub fn at(self, field: &str) -> Self {
        Self { field: Some(clipped(field).to_owned()), ..self }
    }

    pub(crate) fn invalid(field: &str, detail: impl Into<String>) -> Self {
        Self::new(RefusalReason::Invalid, detail).at(field)
    }
}

impl std::fmt::Display for Refusal {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.field.iter().try_for_each(|field| write!(f, "{field}: "))?;
        f.write_str(&self.detail)
    }
}

/// Truncates a publisher's text for quoting in an answer.
pub(crate) fn clipped(text: &str) -> &str {
    &text[..text.floor_char_boundary(200)]
}
