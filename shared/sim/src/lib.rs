//! The services in memory, in virtual time.
