//! Fit, packing and consolidation, as pure functions.
