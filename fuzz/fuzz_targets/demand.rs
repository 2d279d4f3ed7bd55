//! `cargo +nightly fuzz run demand corpus/demand ../schemas/samples/demands`: the decoder never panics, a refusal is
//! short, and what it accepts is within the limits and can be written and read again.

#![no_main]

use loadline_demand::{Message, read};
use loadline_types::{Timestamp, demand::DemandLimits};

/// 2027-01-08, at midnight UTC.
const SENT: Timestamp = Timestamp(1_799_366_400_000);

libfuzzer_sys::fuzz_target!(|input: &[u8]| {
    let (headers, body) = split(input);
    let limits = DemandLimits::default();
    let demand = match read("shop", &headers, body, SENT, limits).demand {
        Ok(demand) => demand,
        Err(refusal) => return assert!(refusal.to_string().len() < 2_000, "{refusal}"),
    };
    if demand.room.count == 0 {
        return;
    }
    assert!(demand.room.count <= limits.max_count && demand.from < demand.until);
    assert!(SENT < demand.until && demand.until <= SENT + limits.max_duration);
    // Labels are written as expressions, which can make a selector too long.
    let written = Message::new(demand.key.name(), &demand.room, SENT, SENT + limits.max_duration).to_json();
    if written.len() <= DemandLimits::MESSAGE_BYTES
        && demand.room.selector.as_ref().is_none_or(|rules| rules.0.len() <= 64)
    {
        assert_eq!(read("shop", &[], &written, SENT, limits).demand.map(|again| again.room), Ok(demand.room));
    }
});

/// As NATS frames a message: lines of `name: value`, an empty line, and the body.
fn split(input: &[u8]) -> (Vec<(String, String)>, &[u8]) {
    let Some(end) = input.windows(4).position(|window| window == b"\r\n\r\n") else { return (Vec::new(), input) };
    let head = String::from_utf8_lossy(&input[..end]);
    let headers = head.lines().filter_map(|line| line.split_once(':'));
    (headers.map(|(name, value)| (name.to_owned(), value.to_owned())).collect(), &input[end + 4..])
}
