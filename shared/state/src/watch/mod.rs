//! The watch cache: what the observers report of the cluster, and how far it can be trusted.

mod diff;
mod fold;
mod gained_labels;
