//! Journals nodes.
