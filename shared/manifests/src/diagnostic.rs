//! The errors and warnings of the reader.

use std::fmt;

/// An error or a warning, and where it is: `file:line: object: field: cause`.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Diagnostic(pub(crate) Box<Parts>);

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Parts {
    pub(crate) file: String,
    pub(crate) line: Option<usize>,
    pub(crate) object: String,
    pub(crate) field: String,
    pub(crate) cause: String,
}

/// The innermost line, object and file are the ones that are kept.
impl Diagnostic {
    pub(crate) fn new(cause: impl Into<String>) -> Self {
        Self::default().with_cause(cause)
    }

    pub(crate) fn with_cause(mut self, cause: impl Into<String>) -> Self {
        self.0.cause = cause.into();
        self
    }

    pub(crate) fn at_line(mut self, line: usize) -> Self {
        self.0.line.get_or_insert(line);
        self
    }

    pub(crate) fn under_field(mut self, parent: &str) -> Self {
        let dot = if self.0.field.is_empty() || self.0.field.starts_with('[') { "" } else { "." };
        self.0.field = format!("{parent}{dot}{}", self.0.field);
        self
    }

    pub(crate) fn in_object(mut self, object: &str) -> Self {
        if self.0.object.is_empty() {
            object.clone_into(&mut self.0.object);
        }
        self
    }

    pub(crate) fn in_file(mut self, file: &str) -> Self {
        if self.0.file.is_empty() {
            file.clone_into(&mut self.0.file);
        }
        self
    }
}

impl fmt::Display for Diagnostic {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Parts { file, line, object, field, cause } = self.0.as_ref();
        let place = line.map_or_else(|| file.clone(), |line| format!("{file}:{line}"));
        for part in [&place, object, field].into_iter().filter(|part| !part.is_empty()) {
            write!(f, "{part}: ")?;
        }
        f.write_str(cause)
    }
}

impl std::error::Error for Diagnostic {}
