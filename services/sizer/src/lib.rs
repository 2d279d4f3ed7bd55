//! Decides which nodes to buy and to give back.
