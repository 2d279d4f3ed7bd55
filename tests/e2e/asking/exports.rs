//! Exports of simulated runs: tampering, bad input, dry runs and what-ifs.

use std::{fs, io::Write, process::Stdio};

use flate2::{Compression, write::GzEncoder};
use loadline_sim::{
    Simulation, shape,
    week::{open, play},
};
use loadline_state::Settings;
use loadline_types::{NodePool, Period};
use serde_json::{Value, json};
use tempfile::NamedTempFile;

use super::{ask, export, fixture::fresh_story, loadline};

fn file(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

fn lines(expired: usize) -> Vec<Value> {
    let text = String::from_utf8(export(&fresh_story().0, expired)).unwrap();
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

fn file_of(lines: &[Value]) -> NamedTempFile {
    file(lines.iter().map(|line| format!("{line}\n")).collect::<String>())
}

fn number(value: &Value) -> f64 {
    value.as_str().unwrap().parse().unwrap()
}

#[test]
fn a_replay_from_a_checkpoint_ends_as_one_from_the_start_and_a_range_checks_less() {
    let (whole, later) = (file_of(&lines(0)), file_of(&lines(fresh_story().0.len() / 2)));
    let decisions = |file: &NamedTempFile, range: &[&str]| {
        ask(file.path(), &[&["replay", "-o", "json"], range].concat()).json()["decisions"].as_u64().unwrap()
    };
    let (all, middle) = (decisions(&whole, &[]), "2027-01-04 00:20:00.5");
    assert!((1..all).contains(&decisions(&later, &[])));
    let parts = [decisions(&whole, &["--until", middle]), decisions(&whole, &["--since", middle])];
    assert!(parts[0] > 0 && parts[1] > 0 && parts[0] + parts[1] == all, "{parts:?} of {all}");

    let [whole, later] = [whole, later].map(|file| ask(file.path(), &["status", "-o", "json"]).json());
    for part in ["pools", "waiting", "pods", "hourlyCost", "hourlyLeft", "underWay", "tenants"] {
        assert_eq!(whole[part], later[part], "{part}");
    }
}

#[test]
fn a_changed_missing_or_reordered_record_is_named() {
    let intact = lines(fresh_story().1);
    let at = intact.iter().position(|line| line["events"][0]["Buy"].is_object()).unwrap();
    let (seq, first) = (&intact[at]["seq"], &intact[0]["seq"]);
    let other = |service: &str| intact.iter().rfind(|line| line["service"] == service).unwrap().clone();
    let tampered = |complaint: String, tamper: &dyn Fn(&mut Vec<Value>)| {
        let mut lines = intact.clone();
        tamper(&mut lines);
        let answer = ask(file_of(&lines).path(), &["replay"]);
        assert!(
            answer.code == Some(1) && answer.out.contains(&complaint),
            "{complaint}:\n{}{}",
            answer.out,
            answer.err
        );
        assert!(answer.out.ends_with("the record is damaged\n"), "{complaint}:\n{}", answer.out);
    };
    let changed = format!("message {seq} (line {}) was changed", at + 1);
    tampered(format!("{changed}: it shows other"), &|lines| lines[at]["events"][0]["Buy"]["price"] = 1.into());
    tampered(format!("{changed}: it shows other"), &|lines| lines[at]["time"] = "2020-01-01T00:00:00Z".into());
    tampered(format!("{changed}: its bytes"), &|lines| lines[at]["stored"] = other("sizer")["stored"].clone());
    tampered(format!("message {seq} is damaged: it is missing"), &|lines| drop(lines.remove(at)));
    tampered(format!("message {seq} is damaged: it is out of order"), &|lines| lines.swap(at, at + 1));
    tampered(format!("message {first} (line 1) was changed"), &|lines| lines[0]["events"] = json!([]));
    tampered("the first messages are missing".to_owned(), &|lines| drop(lines.remove(0)));
    tampered("was cut short".to_owned(), &|lines| lines.truncate(at));

    // A checkpoint that is sound in itself, of another state.
    let mut records = fresh_story().0.clone();
    std::sync::Arc::make_mut(&mut records[0]).events.clear();
    let forged = String::from_utf8(export(&records, fresh_story().1)).unwrap();
    let forged: Value = serde_json::from_str(forged.lines().next().unwrap()).unwrap();
    tampered(format!("the checkpoint of message {first} was changed"), &|lines| lines[0] = forged.clone());
}

#[test]
fn bad_input_is_refused_with_its_cause_and_place() {
    let intact = lines(fresh_story().1);
    let (good, cut) = (file_of(&intact), file(format!("{}\n{{\"seq\": 3", intact[0])));
    let (empty, joined) = (file(""), file_of(&[&intact[..], &intact[..]].concat()));
    for (file, args, complaint) in [
        (&empty, &["status"][..], "it is empty"),
        (&cut, &["replay"], "line 2: it is not a line of `loadline export`"),
        (&joined, &["events"], "exports cannot be joined"),
        (&good, &["status", "--cluster", "prod"], "is an export of cluster shop"),
        (&good, &["status", "--at", "2020-01-01"], "the journal begins at 2027-01-04"),
        (&good, &["status", "--at", "soon"], "write a length (90m"),
        (&good, &["events", "--since", "1h", "--until", "2h"], "is after --until"),
        (&good, &["explain", "pod/web"], "write pod/NAMESPACE/NAME"),
        (&good, &["explain", "pod/shop/tra"], "; it has pod/shop/train-"),
        (&good, &["explain", "node/\u{1b}[2J"], "nothing on node/\\u{1b}[2J"),
    ] {
        let answer = ask(file.path(), args);
        assert!(answer.code == Some(2) && answer.err.contains(complaint), "{args:?}: {}", answer.err);
    }
}

#[test]
fn a_small_gzip_that_unpacks_to_a_gibibyte_is_refused_at_its_limit() {
    for (filling, complaint) in [(b'{', "unpacks to over 32 MiB plus 200 times its size"), (b'\n', "limit of 4 KiB")] {
        let mut mebibyte = GzEncoder::new(Vec::new(), Compression::default());
        mebibyte.write_all(&vec![filling; 1 << 20]).unwrap();
        let answer = ask(file(mebibyte.finish().unwrap().repeat(1_024)).path(), &["status"]);
        assert!(answer.code == Some(2) && answer.err.contains(complaint), "{}", answer.err);
    }
}

#[test]
fn a_pipe_gives_an_export_and_anything_else_is_not_read_to_its_end() {
    let piped = |bytes: &[u8]| {
        let mut command = loadline(&["replay", "--from-file", "-"]);
        let mut child = command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        let is_read_whole = child.stdin.take().unwrap().write_all(bytes).is_ok();
        (is_read_whole, child.wait().unwrap().code())
    };
    assert_eq!(piped(&export(&fresh_story().0, fresh_story().1)), (true, Some(0)));
    assert_eq!(piped(&vec![b'\n'; 4 << 20]), (false, Some(2)));
}

#[test]
fn an_export_of_an_export_is_the_same() {
    let bytes = export(&fresh_story().0, fresh_story().1);
    assert!(ask(file(&bytes).path(), &["export"]).text().as_bytes() == bytes);
}

#[tokio::test(start_paused = true)]
async fn a_dry_run_shows_what_it_would_have_saved() {
    let sim = Simulation::start(Settings { dry_run: true, ..Settings::default() });
    let workers = NodePool { name: "workers".into(), size: "s-8vcpu-16gb".into(), target: 1, ..NodePool::default() };
    sim.world().create_pool(workers);
    sim.world().deploy("web", 1, shape(1_000, 1_024));
    sim.run_for(Period::mins(3)).await;
    sim.pool("general", |pool| {
        (pool.adopt, pool.sizes) = (vec!["workers".into()], vec!["s-8vcpu-16gb".into(), "s-2vcpu-4gb".into()])
    });
    sim.run_for(Period::mins(130)).await;

    let export = file(export(&sim.records(), 0));
    let savings = &ask(export.path(), &["status", "-o", "json"]).json()["rehearsal"];
    // 0.14286 less 0.03571, for the two hours after `scaleDown.after`.
    assert_eq!((&savings["hourlySaving"], &savings["saved"]), (&json!("0.10715"), &json!("0.21")), "{savings}");
    assert!(ask(export.path(), &["status"]).text().contains("would remove 1 node and add 1, saving $0.10715 an hour"));

    let limited = ask(export.path(), &["replay", "--max-hourly-cost", "9", "-o", "json"]).json();
    assert!(number(&limited["whatIf"]["cost"]) < number(&limited["recorded"]["cost"]) / 2.0, "{limited}");
}

#[tokio::test(start_paused = true)]
async fn a_what_if_reproduces_the_recorded_cost_and_shows_what_other_prices_pools_and_limits_would_do() {
    let sim = open();
    play(&sim, 3).await;
    let export = file(export(&sim.records(), 0));
    let what_if = |yaml: &str, more: &[&str]| {
        let yaml = file(format!("apiVersion: loadline.dev/v1alpha1\n{yaml}"));
        ask(export.path(), &[&["replay", "-o", "json", "--what-if", yaml.path().to_str().unwrap()], more].concat())
            .json()
    };
    let pool = "kind: CapacityPool\nmetadata: {name: general}\nspec: {sizes: [c-8], scaleDown: {policy: Never}}";
    let dearer = what_if(pool, &[]);
    let [recorded, unchanged, changed] =
        ["recorded", "unchanged", "whatIf"].map(|column| number(&dearer[column]["cost"]));
    assert!((unchanged / recorded - 1.0).abs() < 0.02 && changed > recorded * 1.2, "{dearer}");
    assert!(dearer["recorded"]["evictions"] != 0 && dearer["whatIf"]["evictions"] == 0, "{dearer}");

    // From the middle, with the nodes and pods that were there.
    let prices = "kind: SizeCatalog\nmetadata: {name: deal}\nspec: {sizes: [{name: c-8, hourlyPrice: '0.01'}]}";
    let cheaper = what_if(prices, &["--since", "2027-01-04 02:00"]);
    assert!(number(&cheaper["whatIf"]["cost"]) < number(&cheaper["unchanged"]["cost"]), "{cheaper}");
    assert!(
        (number(&cheaper["unchanged"]["cost"]) / number(&cheaper["recorded"]["cost"]) - 1.0).abs() < 0.1,
        "{cheaper}"
    );

    let limited = ask(export.path(), &["replay", "--max-hourly-cost", "0.2", "--until", "2027-01-04 00:20"]).text();
    let left = limited.lines().find(|line| line.starts_with("pods left pending")).unwrap();
    assert!(matches!(left.split_whitespace().collect::<Vec<_>>()[3..], ["0", "0", count] if count != "0"), "{limited}");
    assert!(limited.contains("A node takes 1m30s to start (the recorded median)"), "{limited}");
}
