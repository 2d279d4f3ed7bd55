//! DigitalOcean Kubernetes.

mod sizes;

pub(crate) use sizes::built_in;
