//! The clouds that can be emulated.

use serde::{Deserialize, Serialize};

use super::civo::REGION as CIVO_REGION;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    #[default]
    DigitalOcean,
    Civo,
}

impl Provider {
    pub const ALL: [Self; 2] = [Self::DigitalOcean, Self::Civo];

    /// As in `loadline.yaml`.
    pub fn key(self) -> &'static str {
        match self {
            Self::DigitalOcean => "digitalocean",
            Self::Civo => "civo",
        }
    }

    /// The region that a client has to name, if any.
    pub fn region(self) -> Option<&'static str> {
        (self == Self::Civo).then_some(CIVO_REGION)
    }
}
