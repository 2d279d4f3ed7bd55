//! hpa-federator, on real control planes with the sandbox's metrics APIs.

mod guards;
mod hanging;
mod members;
mod one_cluster;
mod parity;
