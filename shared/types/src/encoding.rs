//! The size and the hash of a value as it is stored.

/// A hash that is the same on every machine and in every release.
pub fn digest(value: &impl serde::Serialize) -> u64 {
    use sha2::Digest;
    let hash = sha2::Sha256::digest(encoded(value));
    hash.iter().take(8).fold(0, |sum, byte| sum << 8 | u64::from(*byte))
}

/// How many bytes a value takes in the journal.
pub fn encoded_len(value: &impl serde::Serialize) -> usize {
    encoded(value).len()
}

/// No type of loadline's has a field that MessagePack cannot encode.
fn encoded(value: &impl serde::Serialize) -> Vec<u8> {
    rmp_serde::to_vec_named(value).unwrap_or_default()
}

/// For `skip_serializing_if`.
pub fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
