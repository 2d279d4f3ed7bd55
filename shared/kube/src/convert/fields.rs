//! Validates and converts the fields that several of loadline's custom resources share.

use std::{collections::BTreeMap, fmt::Display, str::FromStr};

use k8s_openapi::apimachinery::pkg::{api::resource, apis::meta::v1 as meta};
use loadline_types::{Condition, Resources};

use super::{bounds, requests, terms};
use crate::quantity::Quantity;

/// The error reads `field: cause`.
pub(super) type Checked<T> = Result<T, String>;

const MESSAGE_BYTES: usize = 2_048;

pub(super) fn condition(conditions: &[meta::Condition], kind: &str) -> Option<Condition> {
    let ready = conditions.iter().find(|condition| condition.type_ == kind)?;
    Some(Condition {
        generation: ready.observed_generation.unwrap_or(0),
        ready: ready.status == "True",
        reason: bounds::clipped(&ready.reason),
        message: ready.message[..ready.message.floor_char_boundary(MESSAGE_BYTES)].to_owned(),
    })
}

pub(super) fn require(is_met: bool, field: &str, cause: impl Display) -> Checked<()> {
    if is_met { Ok(()) } else { Err(format!("{field}: {cause}")) }
}

pub(super) fn parsed<T: FromStr<Err: Display>>(field: &str, text: &str) -> Checked<T> {
    text.parse().map_err(|cause| format!("{field}: {cause}"))
}

pub(super) fn at_most(field: &str, number: u32, most: u32) -> Checked<u32> {
    require(number <= most, field, format_args!("{number} is above {most}")).map(|()| number)
}

pub(super) fn amounts(field: &str, raw: &BTreeMap<String, resource::Quantity>) -> Checked<Resources> {
    let native = [Resources::CPU, Resources::MEMORY, Resources::PODS, Resources::EPHEMERAL_STORAGE];
    for (name, amount) in raw {
        let field = format!("{field}.{name}");
        let known = native.contains(&name.as_str()) || name.starts_with("hugepages-") || Resources::is_extended(name);
        let names = "it is not cpu, memory, pods, ephemeral-storage, hugepages-* or a name such as nvidia.com/gpu";
        require(known && terms::is_label_key(name), &field, names)?;
        require(parsed::<Quantity>(&field, &amount.0)? >= Quantity::ZERO, &field, "it is negative")?;
    }
    Ok(requests::resources(Some(raw)))
}
