//! Approves or refuses each purchase.
