//! The values of `loadline.yaml` that are parsed from text.

use std::{fmt::Display, str::FromStr};

use loadline_state::Periods;
use loadline_types::Money;
use serde::{Deserialize, Deserializer};

/// A value read from a scalar's text, whether or not it is quoted.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Parsed<T>(pub(super) T);

impl<'de, T: FromStr<Err: Display>> Deserialize<'de> for Parsed<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        String::deserialize(deserializer)?.parse().map(Self).map_err(serde::de::Error::custom)
    }
}

/// It becomes a token of NATS subjects, so it cannot hold a dot or a wildcard.
pub(super) struct ClusterName(pub(super) String);

impl FromStr for ClusterName {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let allowed = text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
        let valid = allowed && (1..=63).contains(&text.len()) && !text.starts_with('-') && !text.ends_with('-');
        let refusal =
            || format!("{text:?} is not a cluster name: use up to 63 lower-case letters, digits and inner hyphens");
        valid.then(|| Self(text.to_owned())).ok_or_else(refusal)
    }
}

/// An amount, or `none`.
pub(super) struct CostLimit(pub(super) Option<Money>);

impl FromStr for CostLimit {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        if text == "none" {
            return Ok(Self(None));
        }
        text.parse().map(|limit| Self(Some(limit))).map_err(|error| format!("{error}; for no limit, write none"))
    }
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct PeriodKey(pub(super) &'static str);

impl FromStr for PeriodKey {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let keys = || Periods::KEYS.iter().map(|(key, _)| *key);
        let refusal = || format!("unknown period `{text}`, expected one of {}", keys().collect::<Vec<_>>().join(", "));
        keys().find(|key| *key == text).map(Self).ok_or_else(refusal)
    }
}

#[cfg(feature = "schema")]
mod schema {
    use std::{borrow::Cow, net::SocketAddr};

    use loadline_types::{Period, quantity::Quantity};
    use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};

    use super::{ClusterName, CostLimit, Parsed};

    macro_rules! written_as {
        ($($parsed:ty: $kinds:tt, like $example:literal;)+) => {$(
            impl JsonSchema for Parsed<$parsed> {
                fn schema_name() -> Cow<'static, str> {
                    concat!("Parsed", stringify!($parsed)).into()
                }

                fn json_schema(_: &mut SchemaGenerator) -> Schema {
                    json_schema!({ "type": $kinds, "examples": [$example] })
                }
            }
        )+};
    }

    written_as! {
        ClusterName: "string", like "prod";
        CostLimit: ["string", "number"], like "25";
        Period: "string", like "90s";
        Quantity: ["string", "number"], like "1Gi";
        SocketAddr: "string", like "127.0.0.1:8443";
    }
}
