//! Where the `loadline` binary is.

use std::{env, path::PathBuf};

/// Cargo builds a package's binary before its own tests and benchmarks, in their profile, and not before those of
/// other packages. So every target that runs it is declared in `cli/Cargo.toml`.
pub fn binary() -> PathBuf {
    if let Ok(package) = env::var("CARGO_PKG_NAME") {
        assert_eq!(package, "loadline", "the binary may be stale here: declare this target in cli/Cargo.toml");
    }
    let test = env::current_exe().unwrap();
    let binary = test.ancestors().nth(2).expect("a test runs from `deps` in the profile's folder").join("loadline");
    assert!(binary.is_file(), "{} is missing: run this with `cargo test` or `cargo bench`", binary.display());
    binary
}
