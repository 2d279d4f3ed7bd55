//! The commands that ask the journal: on exports of simulated runs, on the fixtures, and live.

mod exports;

mod fixture;
mod live;

use std::{path::Path, sync::Arc};

use loadline_formats::{Checkpoint, RecordEncoder, export::Writer};
use loadline_state::{Event, Record, Role, State};
use loadline_tests::services::loadline;
use serde_json::Value;

struct Answer {
    code: Option<i32>,
    out: String,
    err: String,
}

impl Answer {
    #[track_caller]
    fn text(self) -> String {
        assert_eq!((self.code, self.err.as_str()), (Some(0), ""), "{}", self.out);
        self.out
    }

    #[track_caller]
    fn json(self) -> Value {
        serde_json::from_str(&self.text()).unwrap()
    }
}

fn ask(file: &Path, args: &[&str]) -> Answer {
    let output = loadline(args).arg("--from-file").arg(file).env("TZ", "UTC").output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    Answer { code: output.status.code(), out: text(output.stdout), err: text(output.stderr) }
}

/// As `loadline export` would print these records, with a checkpoint in place of the first so many.
fn export(records: &[Arc<Record>], expired: usize) -> Vec<u8> {
    let (mut encoder, mut writer, mut state) =
        (RecordEncoder::default(), Writer::new(Vec::new(), "shop"), State::default());
    for record in &records[..expired] {
        encoder.store(record).unwrap();
        state.apply(record);
    }
    let checkpoint = (expired > 0).then(|| Checkpoint::of(&state).unwrap());
    let recorded = checkpoint.map(|checkpoint| {
        writer.checkpoint(&checkpoint, &state).unwrap();
        let events = vec![Event::Checkpoint { seq: checkpoint.seq, sha256: checkpoint.sha256(), after_gap: false }];
        let last = records.last().unwrap();
        Arc::new(Record { seq: last.seq + 1, role: Role::QuotaGate, now: last.now, basis: None, events })
    });
    for record in records[expired..].iter().chain(&recorded) {
        writer.message(encoder.store(record).unwrap()).unwrap();
    }
    writer.finish().unwrap()
}
