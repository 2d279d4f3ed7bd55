//! The journal on JetStream, the loop that every service runs, and replay.
