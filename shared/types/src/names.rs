//! What Kubernetes allows in a name.

use crate::Resources;

/// Such as the name of a namespace.
pub fn is_dns_label(text: &str) -> bool {
    text.len() <= 63 && is_dns_part(text)
}

fn is_dns_part(text: &str) -> bool {
    let plain = text.bytes().all(|byte| byte.is_ascii_lowercase() || byte.is_ascii_digit() || byte == b'-');
    plain && !text.is_empty() && !text.starts_with('-') && !text.ends_with('-')
}

pub fn is_label_value(text: &str) -> bool {
    let ends = text.bytes().next().into_iter().chain(text.bytes().last()).all(|byte| byte.is_ascii_alphanumeric());
    text.len() <= 63 && ends && text.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.".contains(&byte))
}

pub fn is_label_key(text: &str) -> bool {
    let (prefix, name) = text.split_once('/').unwrap_or(("a", text));
    prefix.len() <= 253 && prefix.split('.').all(is_dns_part) && !name.is_empty() && is_label_value(name)
}

/// Whether a pod can request a resource of this name.
pub fn is_request(name: &str) -> bool {
    [Resources::CPU, Resources::MEMORY, Resources::EPHEMERAL_STORAGE].contains(&name)
        || (name.starts_with("hugepages-") || Resources::is_extended(name)) && is_label_key(name)
}
