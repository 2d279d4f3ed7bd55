//! Resources, money, pods, nodes, pools, events and the fold, with no I/O.
