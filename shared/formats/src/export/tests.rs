//! The reader's limits. Most inputs here have no end, so a reader without its limit would never return.

use flate2::{Compression, write::GzEncoder};
use loadline_types::{NodePool, Timestamp};
use serde_json::json;

use super::*;
use crate::RecordEncoder;

const TOO_DENSE: &str = "it unpacks to over 32 MiB plus 200 times its size";

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

/// Gzips `start` and then `mebibytes` MiB of one letter, into about a thousandth of that size.
fn bomb(start: &[u8], mebibytes: usize) -> Vec<u8> {
    [gzip(start), gzip(&vec![b'a'; 1 << 20]).repeat(mebibytes)].concat()
}

/// A checkpoint's bytes, whose first key is a string of 1 GiB.
fn checkpoint_bomb() -> Vec<u8> {
    bomb(&[0x81, 0xdb, 0x40, 0, 0, 0], 1_024)
}

fn checkpoint_line(stored: &[u8]) -> Vec<u8> {
    let line = json!({
        "cluster": "shop", "seq": 1, "time": "", "now": 0, "service": CHECKPOINT, "events": [], "sha256": "",
        "stored": STANDARD.encode(stored),
    });
    format!("{line}\n").into_bytes()
}

/// A checkpoint with a node pool of this name, and one message.
fn export(pool: String) -> Vec<u8> {
    let mut state = State::default();
    state.restore(Event::NodePoolSeen(NodePool { name: pool, ..NodePool::default() }.into()));
    let mut writer = Writer::new(Vec::new(), "shop");
    writer.checkpoint(&Checkpoint::of(&state).unwrap(), &state).unwrap();
    let record = Record { seq: 1, role: Role::Sizer, now: Timestamp(1), basis: None, events: Vec::new() };
    writer.message(RecordEncoder::default().store(&record).unwrap()).unwrap();
    writer.finish().unwrap()
}

/// How many items it holds, or why it is refused.
fn read_all(file: impl Read + Send) -> Result<usize, String> {
    let (mut reader, mut items) = (Reader::new(file, true).unwrap(), 0);
    while reader.read().map_err(|error| format!("{error:#}"))?.is_some() {
        items += 1;
    }
    assert_eq!(reader.faults, [""; 0]);
    Ok(items)
}

#[test]
fn a_few_blank_lines_are_passed_over_and_endless_ones_are_refused() {
    let export = export("general".into());
    assert_eq!(read_all(b"\r\n\n".chain(&export[..]).chain(&b" \n\n"[..])), Ok(2));
    let refusal = |line| Err(format!("line {line}: blank lines in a row are over the limit of 4 KiB"));
    assert_eq!(read_all(io::repeat(b'\n')), refusal(4_097));
    assert_eq!(read_all(export.chain(io::repeat(b'\n'))), refusal(4_099));
}

#[test]
fn only_a_first_line_that_may_be_a_checkpoint_is_read_past_the_limit_of_a_line() {
    let refusal = |line| Err(format!("cannot read line {line}: it is over the limit of 8 MiB for a line"));
    assert_eq!(read_all(io::repeat(0)), refusal(1));
    assert_eq!(read_all(io::repeat(b' ')), refusal(1));
    assert_eq!(read_all(export("general".into()).chain(io::repeat(b'{'))), refusal(3));
    assert_eq!(read_all(&export("a".repeat(9 << 20))[..]), Ok(2));
}

#[test]
fn a_gzip_bomb_is_refused_after_a_small_part_of_it() {
    let bomb = bomb(b"{\"cluster\":\"", 1_024);
    let mut unread = &bomb[..];
    let refusal = read_all(unread.by_ref()).unwrap_err();
    assert!(refusal.starts_with("cannot read line 1: ") && refusal.contains(TOO_DENSE), "{refusal}");
    assert!(unread.len() > bomb.len() * 9 / 10);
}

#[test]
fn a_bomb_in_a_checkpoint_is_refused() {
    let refusal = read_all(&checkpoint_line(&checkpoint_bomb())[..]).unwrap_err();
    assert!(refusal.starts_with("line 1: the checkpoint is damaged") && refusal.contains(TOO_DENSE), "{refusal}");
}

#[test]
fn gzip_inside_gzip_does_not_multiply_the_limit() {
    // Empty members pad the checkpoint to a hundredth of what it unpacks to, and the outer gzip packs them away.
    let mebibyte = [gzip(&vec![b'a'; 1 << 20]), gzip(b"").repeat(512)].concat();
    let stored = [gzip(&[0x81, 0xdb, 0x40, 0, 0, 0]), mebibyte.repeat(64)].concat();
    let refusal = read_all(&gzip(&checkpoint_line(&stored))[..]).unwrap_err();
    assert!(refusal.starts_with("line 1: the checkpoint is damaged") && refusal.contains(TOO_DENSE), "{refusal}");
}
