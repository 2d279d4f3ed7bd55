//! The clouds that can be emulated.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::civo::REGION as CIVO_REGION;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Provider {
    #[default]
    DigitalOcean,
    Civo,
    #[serde(rename = "cluster-api")]
    ClusterApi,
}

impl Provider {
    pub const ALL: [Self; 3] = [Self::DigitalOcean, Self::Civo, Self::ClusterApi];

    /// As in `loadline.yaml`.
    pub fn key(self) -> &'static str {
        match self {
            Self::DigitalOcean => "digitalocean",
            Self::Civo => "civo",
            Self::ClusterApi => "clusterApi",
        }
    }

    /// As in `--provider`.
    pub fn flag(self) -> &'static str {
        if self == Self::ClusterApi { "cluster-api" } else { self.key() }
    }

    /// The region that a client has to name, if any.
    pub fn region(self) -> Option<&'static str> {
        (self == Self::Civo).then_some(CIVO_REGION)
    }
}

impl fmt::Display for Provider {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::DigitalOcean => "DigitalOcean",
            Self::Civo => "Civo",
            Self::ClusterApi => "Cluster API",
        })
    }
}
