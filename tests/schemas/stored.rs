//! What a release has stored must open whole in every later one.

use std::{fs, io::Read};

use flate2::read::GzDecoder;
use loadline_journal::{Checkpoint, Scribe};
use loadline_model::{Event, Record, Role, State, Timestamp};
use rmpv::Value;

use super::{SENT, assert_valid, documents, files, is_updating, path, trace::Trace, validator};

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
    let mut trace = Trace::default();
    trace.learn::<Event>();
    fs::create_dir_all(path("samples/events")).unwrap();
    let mut unsampled = Vec::new();
    for kind in trace.kinds("Event") {
        let file = path(&format!("samples/events/{}.msgpack", kind.join(".")));
        match (file.exists(), is_updating()) {
            (true, _) => {}
            (false, true) => fs::write(file, rmp_serde::to_vec_named(&trace.sample::<Event>(&kind)).unwrap()).unwrap(),
            (false, false) => unsampled.push(kind.join(".")),
        }
    }
    assert!(unsampled.is_empty(), "no sample is stored of {}: run schemas/update", unsampled.join(", "));

    let (schema, mut scribe) = (validator(&documents::journal()), Scribe::default());
    for (name, bytes) in files("samples/events") {
        let event: Event =
            rmp_serde::from_slice(&bytes).unwrap_or_else(|why| panic!("{name} no longer decodes: {why}"));
        let record = Record { seq: 1, role: Role::Sizer, now: SENT, basis: None, events: vec![event] };
        let written = scribe.store(&record).unwrap().bytes;
        assert_eq!(lost(&values(&bytes)[0], &values(&written)[0]["events"][0]), None, "in {name}");
        assert_valid(&schema, &rmp_serde::from_slice(&written).expect(&name), &name);
    }
}

/// Between them they hold every variant of every enum, and each has every field filled in.
fn full_checkpoints() -> Vec<Checkpoint> {
    let mut trace = Trace::default();
    trace.learn::<Event>();
    let kinds = trace.kinds("Event");
    let restated: Vec<Event> = kinds.iter().map(|kind| trace.sample(kind)).collect();
    let checkpoint = |mut state: State| {
        restated.iter().for_each(|event| state.restore(event.clone()));
        Checkpoint::of(&state).unwrap()
    };
    Trace::default().every_variant::<State>().into_iter().map(checkpoint).collect()
}

/// The head, the state and the restated events.
fn contents(checkpoint: &Checkpoint) -> Vec<Value> {
    let mut bytes = Vec::new();
    GzDecoder::new(&checkpoint.bytes[..]).read_to_end(&mut bytes).unwrap();
    values(&bytes)
}

#[test]
fn the_checkpoints_of_every_release_open_whole() {
    let own = path(&format!("samples/checkpoints/{}.msgpack", env!("CARGO_PKG_VERSION")));
    if is_updating() && !own.exists() {
        let all = full_checkpoints().into_iter().map(|checkpoint| Value::Binary(checkpoint.bytes.to_vec()));
        fs::create_dir_all(own.parent().unwrap()).unwrap();
        rmpv::encode::write_value(&mut fs::File::create(&own).unwrap(), &Value::Array(all.collect())).unwrap();
    }
    assert!(own.exists(), "no checkpoint of this version is stored: run schemas/update");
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

#[test]
fn a_renamed_field_counts_as_lost() {
    let with = |field: &str| Value::Map(vec![("cloud".into(), Value::Map(vec![(field.into(), true.into())]))]);
    assert_eq!(lost(&with("known"), &with("known")), None);
    assert_eq!(lost(&with("known"), &with("is_known")).unwrap(), r#"/"cloud"/"known""#);
}
