//! The emulated Civo's region, and the marker in its secrets.

pub(crate) const REGION: &str = "LON1";

/// Every secret in an emulated reply holds this text, so that a leak can be searched for.
pub const SECRET_MARK: &str = "sandbox-secret";
