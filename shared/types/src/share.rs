//! A number of nodes, or a percentage of a pool.

use std::{fmt, str::FromStr};

use serde::{Deserialize, Serialize};

/// A number of nodes, or a percentage of a pool.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[cfg_attr(feature = "schema", derive(schemars::JsonSchema))]
pub enum Share {
    Nodes(u32),
    Percent(u32),
}

#[derive(Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0:?} is neither a number of nodes nor a percentage up to \"100%\"")]
pub struct BadShare(String);

impl Share {
    /// Rounded up, and at least one.
    pub fn of(self, nodes: usize) -> usize {
        match self {
            Self::Nodes(count) => count as usize,
            Self::Percent(percent) => nodes.saturating_mul(percent as usize).div_ceil(100),
        }
        .max(1)
    }
}

impl FromStr for Share {
    type Err = BadShare;

    fn from_str(text: &str) -> Result<Self, BadShare> {
        match text.strip_suffix('%') {
            Some(percent) => percent.parse().ok().filter(|percent| *percent <= 100).map(Self::Percent),
            None => text.parse().ok().map(Self::Nodes),
        }
        .ok_or_else(|| BadShare(text.to_owned()))
    }
}

impl fmt::Display for Share {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Nodes(count) => write!(f, "{count}"),
            Self::Percent(percent) => write!(f, "{percent}%"),
        }
    }
}
