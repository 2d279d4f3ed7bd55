//! Carries out operations in the cloud and the cluster.
