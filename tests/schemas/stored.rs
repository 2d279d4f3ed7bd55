//! What a release has stored must open whole in every later one.

use std::{collections::BTreeSet, fs, io::Read};

use flate2::read::GzDecoder;
use loadline_formats::{Checkpoint, RecordEncoder, export};
use loadline_state::{Event, FOLD_VERSION, Record, Role, State};
use loadline_types::Timestamp;
use rmpv::Value;

use super::{SENT, assert_valid, describe, documents, files, is_updating, path, samples, validator};

fn values(mut bytes: &[u8]) -> Vec<Value> {
    std::iter::from_fn(|| (!bytes.is_empty()).then(|| rmpv::decode::read_value(&mut bytes).unwrap())).collect()
}

/// The path to the first thing that `stored` says and `kept` does not. serde skips a renamed field without a word.
fn lost(stored: &Value, kept: &Value) -> Option<String> {
    match (stored, kept) {
        (Value::Map(stored), Value::Map(kept)) => stored.iter().find_map(|(key, value)| {
            let same = kept.iter().find(|(other, _)| other == key);
            same.map_or(Some(String::new()), |(_, kept)| lost(value, kept)).map(|rest| format!("/{key}{rest}"))
        }),
        (Value::Array(stored), Value::Array(kept)) if stored.len() == kept.len() => {
            stored.iter().zip(kept).find_map(|(stored, kept)| lost(stored, kept))
        }
        _ => (stored != kept).then(|| format!(": {stored} has become {kept}")),
    }
}

#[test]
fn every_kind_of_event_has_a_stored_sample_and_every_sample_still_decodes() {
    fs::create_dir_all(path("samples/events")).unwrap();
    let mut unsampled = Vec::new();
    for (kind, sample) in samples::of_each_kind("Event", &describe::definitions::<Event>()) {
        let event: Event = serde_json::from_value(sample).expect(&kind);
        let file = path(&format!("samples/events/{kind}.msgpack"));
        match (file.exists(), is_updating()) {
            (true, _) => {}
            (false, true) => fs::write(file, rmp_serde::to_vec_named(&event).unwrap()).unwrap(),
            (false, false) => unsampled.push(kind),
        }
    }
    assert!(unsampled.is_empty(), "no sample is stored of {}: run schemas/update", unsampled.join(", "));

    let (schema, mut encoder) = (validator(&documents::journal()), RecordEncoder::default());
    for (name, bytes) in files("samples/events") {
        let event: Event =
            rmp_serde::from_slice(&bytes).unwrap_or_else(|why| panic!("{name} no longer decodes: {why}"));
        let record = Record { seq: 1, role: Role::Sizer, now: SENT, basis: None, events: vec![event] };
        let written = encoder.store(&record).unwrap().bytes;
        assert_eq!(lost(&values(&bytes)[0], &values(&written)[0]["events"][0]), None, "in {name}");
        assert_valid(&schema, &rmp_serde::from_slice(&written).expect(&name), &name);
    }
}

#[test]
fn an_export_of_every_kind_of_event_verifies() {
    let (mut writer, mut encoder) = (export::Writer::new(Vec::new(), "shop"), RecordEncoder::default());
    let events = files("samples/events").map(|(_, bytes)| rmp_serde::from_slice(&bytes).unwrap());
    let mut written = 0;
    for event in events {
        written += 1;
        let record = Record { seq: written, role: Role::Sizer, now: SENT, basis: None, events: vec![event] };
        writer.message(encoder.store(&record).unwrap()).unwrap();
    }
    let export = writer.finish().unwrap();
    let mut reader = export::Reader::new(&export[..], true).unwrap();
    assert_eq!(std::iter::from_fn(|| reader.read().unwrap()).count() as u64, written);
    assert_eq!(reader.faults, [""; 0]);
}

/// The head, the state and the restated events.
fn contents(checkpoint: &Checkpoint) -> Vec<Value> {
    let mut bytes = Vec::new();
    GzDecoder::new(&checkpoint.bytes[..]).read_to_end(&mut bytes).unwrap();
    values(&bytes)
}

#[test]
fn stored_checkpoints_open_whole() {
    for (name, bytes) in files("samples/checkpoints") {
        for sample in values(&bytes)[0].as_array().unwrap() {
            // Every number in a sample is 7.
            let stored = Checkpoint { seq: 7, now: Timestamp(7), bytes: sample.as_slice().unwrap().to_vec().into() };
            let state = stored.restore().unwrap_or_else(|why| panic!("{name} no longer opens: {why:#}"));
            let [before, after] = [stored, Checkpoint::of(&state).unwrap()].map(|it| contents(&it)[1..].to_vec());
            assert_eq!(lost(&Value::Array(before), &Value::Array(after)), None, "in {name}");
        }
    }
}

/// The names of `State`'s fields are a checkpoint's format, so the list of them may only grow.
#[test]
fn no_field_of_a_checkpoint_is_renamed_dropped_or_given_another_type() {
    let (definitions, mut fields) = (describe::definitions::<State>(), BTreeSet::new());
    samples::leaves("", &definitions["State"], &definitions, &mut fields);
    let file = path("../tests/schemas/checkpoint-fields.txt");
    let stored: BTreeSet<String> = fs::read_to_string(&file).unwrap().lines().map(String::from).collect();
    assert_eq!(Vec::from_iter(stored.difference(&fields)), [""; 0], "earlier checkpoints would lose these");
    if is_updating() {
        fs::write(file, Vec::from_iter(fields).join("\n") + "\n").unwrap();
    } else {
        assert_eq!(Vec::from_iter(fields.difference(&stored)), [""; 0], "these are new: run schemas/update");
    }
}

#[test]
fn a_change_to_the_fold_raises_its_version() {
    let export = fs::File::open(path("../tests/fixtures/0.1.0.jsonl.gz")).unwrap();
    let (mut reader, mut state, mut hash) = (export::Reader::new(export, false).unwrap(), State::default(), 0);
    while let Some(item) = reader.read().unwrap() {
        match item {
            export::Item::Checkpoint(_, restored) => state = *restored,
            export::Item::Message(stored) => state.apply(&stored.decode().unwrap()),
        }
        hash = loadline_types::digest(&(hash, &state));
    }
    assert_eq!(
        (FOLD_VERSION, hash),
        (2, 8376286396988917289),
        "the same journal folds to another state: raise FOLD_VERSION, and update both"
    );
}

#[test]
fn a_renamed_field_counts_as_lost() {
    let with = |field: &str| Value::Map(vec![("cloud".into(), Value::Map(vec![(field.into(), true.into())]))]);
    assert_eq!(lost(&with("known"), &with("known")), None);
    assert_eq!(lost(&with("known"), &with("is_known")).unwrap(), r#"/"cloud"/"known""#);
}
