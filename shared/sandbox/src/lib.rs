//! A real local control plane and NATS, and the cloud emulator.
