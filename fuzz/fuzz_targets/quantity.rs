//! `cargo +nightly fuzz run quantity`: the parser never panics, and agrees with floating point as far as that is exact.

#![no_main]

use loadline_types::quantity::Quantity;

libfuzzer_sys::fuzz_target!(|text: &str| {
    let Ok(quantity) = text.parse::<Quantity>() else { return };
    let (millis, units) = (quantity.millis(), quantity.units());
    assert_eq!(quantity + Quantity::ZERO, quantity);
    if millis.abs() < i64::MAX {
        assert_eq!(format!("{millis}m").parse(), Ok(quantity));
        assert_eq!(units.unsigned_abs(), millis.unsigned_abs().div_ceil(1_000));
    }
    if let Some(estimate) = estimate(text.trim()) {
        let (ours, theirs) = (units as f64, estimate.clamp(-(i64::MAX as f64), i64::MAX as f64));
        assert!((ours - theirs).abs() <= 1.0 + theirs.abs() * 1e-12, "{text:?} is {ours}, not {theirs}");
    }
});

fn estimate(text: &str) -> Option<f64> {
    let binary = ["Ki", "Mi", "Gi", "Ti", "Pi", "Ei"].into_iter().zip(1..).map(|(unit, n)| (unit, 1024_f64.powi(n)));
    let decimal = ["n", "u", "m", "", "k", "M", "G", "T", "P", "E"].into_iter().zip(-3..);
    let mut units = binary.chain(decimal.map(|(unit, n)| (unit, 1e3_f64.powi(n))));
    // An exponent beyond 32 bits wraps around in Kubernetes, and not in floating point.
    let exponent = text.rsplit_once(['e', 'E']).and_then(|(_, exponent)| exponent.parse::<i64>().ok());
    if exponent.is_some_and(|exponent| i32::try_from(exponent).is_err()) {
        return None;
    }
    units.find_map(|(unit, scale)| Some(text.strip_suffix(unit)?.parse::<f64>().ok()? * scale))
}
