//! Why the emulated cloud refuses a change.

use std::fmt;

#[derive(Debug, PartialEq, Eq)]
pub(crate) enum Refusal {
    NotFound(String),
    Invalid(String),
    Quota { wanted: u32 },
    SoldOut(String),
    LastWorker,
}

impl fmt::Display for Refusal {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotFound(what) => write!(f, "there is no {what}"),
            Self::Invalid(why) => f.write_str(why),
            Self::Quota { wanted } => write!(f, "the quota has no room for {wanted} more machines"),
            Self::SoldOut(size) => write!(f, "size {size} is not available in this region"),
            Self::LastWorker => f.write_str("a cluster must keep at least one worker node"),
        }
    }
}

impl std::error::Error for Refusal {}
