//! Tests of the sandbox through its public interface, on the real programs.

mod nats;
