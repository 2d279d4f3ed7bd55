//! Makes `schemas/` from the code, and fails where the two differ. `schemas/update` rewrites the files.

mod describe;
mod documents;
mod samples;
mod stored;

use std::{collections::BTreeSet, fs, path::PathBuf};

use loadline_demand::{Answer, Refusal};
use loadline_state::demand::{RefusalReason, Status};
use loadline_tests::manual;
use loadline_types::{KeepReason, RemoveReason, Timestamp, WaitReason, demand::DemandLimits};
use serde_json::{Value, json};

/// When the stored demands were sent: 2027-01-08, at midnight UTC.
const SENT: Timestamp = Timestamp(1_799_366_400_000);

fn path(name: &str) -> PathBuf {
    PathBuf::from(std::env::var("CARGO_MANIFEST_DIR").unwrap()).join("../schemas").join(name)
}

fn is_updating() -> bool {
    std::env::var_os("LOADLINE_UPDATE_SCHEMAS").is_some()
}

fn assert_valid(schema: &jsonschema::Validator, value: &Value, what: &str) {
    let faults: Vec<String> =
        schema.iter_errors(value).map(|fault| format!("{}: {fault}", fault.instance_path())).collect();
    assert!(faults.is_empty(), "{what} does not meet its schema: {faults:?}");
}

fn validator(schema: &Value) -> jsonschema::Validator {
    jsonschema::draft7::meta::validate(schema).unwrap();
    jsonschema::draft7::new(schema).unwrap()
}

fn files(folder: &str) -> impl Iterator<Item = (String, Vec<u8>)> {
    let read = |entry: fs::DirEntry| (entry.file_name().into_string().unwrap(), fs::read(entry.path()).unwrap());
    fs::read_dir(path(folder)).unwrap().map(Result::unwrap).map(read)
}

#[test]
fn every_document_is_what_the_code_makes() {
    let documents = [
        ("answer.schema.json", documents::answer()),
        ("asyncapi.json", documents::async_api()),
        ("demand-cloudevent.schema.json", documents::cloud_event()),
        ("demand.schema.json", documents::demand()),
        ("journal.schema.json", documents::journal()),
        ("loadline.schema.json", documents::configuration()),
    ];
    for (name, mut made) in documents {
        made.sort_all_objects();
        let made = format!("{made:#}\n");
        if is_updating() {
            fs::write(path(name), &made).unwrap();
        }
        assert!(
            fs::read_to_string(path(name)).is_ok_and(|stored| stored == made),
            "{name} has drifted: run schemas/update"
        );
    }
}

#[test]
fn the_decoder_and_the_schemas_agree_on_demands() {
    let (demand, event) = (validator(&documents::demand()), validator(&documents::cloud_event()));
    let accepts = |body: &[u8]| loadline_demand::read("shop", &[], body, SENT, DemandLimits::default()).demand;
    let mut fields = BTreeSet::new();
    for (name, bytes) in files("samples/demands") {
        accepts(&bytes).unwrap_or_else(|why| panic!("{name} is refused: {why}"));
        let value: Value = serde_json::from_slice(&bytes).or_else(|_| rmp_serde::from_slice(&bytes)).unwrap();
        assert_valid(if value["specversion"].is_null() { &demand } else { &event }, &value, &name);
        fields.extend(value.as_object().unwrap().keys().cloned());
    }
    assert!(loadline_demand::FIELDS.iter().all(|field| fields.contains(*field)), "a field is in no sample");
    for refused in [
        json!({ "id": "a", "count": 1, "ttl": "1h" }),
        json!({ "id": "a", "count": 1, "requests": {} }),
        json!({ "id": "a", "count": 1, "requests": {}, "ttl": 60, "until": "2027-01-09T00:00:00Z" }),
        json!({ "id": "a", "count": 1, "requests": { "cpu": -1 }, "ttl": 60 }),
        json!({ "id": "a", "count": 0, "form": "" }),
    ] {
        assert!(accepts(refused.to_string().as_bytes()).is_err() && !demand.is_valid(&refused), "{refused}");
    }
}

#[test]
fn an_answer_has_the_fields_of_its_schema() {
    let answer =
        Answer { revision: Some(2), event_id: Some("7".into()), ..Answer::new(Some("a".into()), Status::Accepted, 1) };
    let answer = json!(answer.refusing(Refusal::new(RefusalReason::Invalid, "why").at("count")));
    let schema = documents::answer();
    assert_valid(&validator(&schema), &answer, "an answer");
    let keys = |object: &Value| object.as_object().unwrap().keys().cloned().collect::<BTreeSet<_>>();
    assert_eq!(keys(&answer), keys(&schema["properties"]));
}

#[test]
fn the_manuals_configuration_meets_its_schema_and_a_misspelt_key_does_not() {
    let schema = validator(&documents::configuration());
    let least = &manual::blocks_of("docs/reference/configuration.md", "yaml config")[0];
    let mut example: Value = serde_saphyr::from_str(least).unwrap();
    for (page, block) in manual::blocks("yaml config") {
        let mut whole = example.clone();
        whole.as_object_mut().unwrap().extend(serde_saphyr::from_str::<serde_json::Map<_, _>>(&block).unwrap());
        assert_valid(&schema, &whole, &page);
        loadline_runtime::config::Config::parse(&whole.to_string()).unwrap_or_else(|error| panic!("{page}: {error:#}"));
    }
    example["periods"] = json!({ "leese": "5s" });
    assert!(!schema.is_valid(&example));
}

#[test]
fn the_manual_lists_every_reason() {
    use schemars::schema_for;
    let page = manual::page("docs/reference/reasons.md");
    let of_state = [schema_for!(loadline_state::FailureKind), schema_for!(RefusalReason)];
    for schema in
        [schema_for!(WaitReason), schema_for!(KeepReason), schema_for!(RemoveReason)].into_iter().chain(of_state)
    {
        let schema = schema.to_value();
        let variants = schema["oneOf"].as_array().cloned().unwrap_or_else(|| vec![schema.clone()]);
        let names = |variant: &Value| {
            let listed = ["enum", "required"].into_iter().filter_map(|key| variant[key].as_array()).flatten();
            listed.chain(variant.get("const")).cloned().collect::<Vec<_>>()
        };
        let reasons: Vec<Value> = variants.iter().flat_map(names).collect();
        let missing: Vec<_> =
            reasons.iter().filter(|it| !page.contains(&format!("`{}`", it.as_str().unwrap()))).collect();
        assert!(reasons.len() > 3 && missing.is_empty(), "{}: {missing:?}", schema["title"]);
    }
}
