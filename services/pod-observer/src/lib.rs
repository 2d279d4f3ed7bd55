//! Journals pods and what constrains them.
