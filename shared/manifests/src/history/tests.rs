//! Histories as people, spreadsheets and Prometheus save them.

use serde_json::json;

use super::*;
use crate::Reader;

const CLEAN: &str = "time,namespace,name,replicas
2027-02-01T00:00:00Z,shop,web,4
2027-02-13T14:30:00Z,shop,web,12
";

fn read(text: &str) -> Result<LoadHistory, String> {
    let template = json!({ "spec": { "containers": [{ "name": "c" }] } });
    let metadata = json!({ "name": "web", "namespace": "shop" });
    let spec = json!({ "replicas": 0, "selector": {}, "template": template });
    let web = json!({ "apiVersion": "apps/v1", "kind": "Deployment", "metadata": metadata, "spec": spec });
    let mut reader = Reader::default();
    reader.read("app.json", web.to_string().as_bytes()).unwrap();
    LoadHistory::read("load", text.as_bytes(), &reader.finish().unwrap().templates).map_err(|error| error.to_string())
}

fn with_times(first: &str, second: &str) -> String {
    format!("time;namespace;name;replicas\n{first};shop;web;4\n{second};shop;web;12\n")
}

#[test]
fn a_clean_file_gives_its_changes() {
    let history = read(CLEAN).unwrap();
    let changes: Vec<_> = history.changes.iter().map(|change| (change.at.to_string(), change.replicas)).collect();
    assert_eq!(changes, [("2027-02-01T00:00:00Z".to_owned(), 4), ("2027-02-13T14:30:00Z".to_owned(), 12)]);
    assert_eq!((history.ended - history.began).to_string(), "12d14h30m");
}

#[test]
fn a_file_as_people_save_it_reads_like_a_clean_one() {
    for text in [
        format!("\u{feff}{}", CLEAN.replace('\n', "\r\n")),
        CLEAN.replace('\n', "\r"),
        format!("sep=;\nReplicas in February;;;\n;;;\n{}\n;;;\n", CLEAN.replace(',', ";")),
        CLEAN.replace(',', "\t").replace("12\n", "1.2E+01\n"),
        CLEAN.replace(',', " , ").replace("time", "Time").replace("12\n", "12.0\n"),
        CLEAN.replace('\n', ",\n").replace("web", "\"web\""),
        format!("# exported\n{CLEAN}{CLEAN}"),
        "replicas,name,note,namespace,time\n12,web,\"a, b\",shop,2027-02-13T14:30:00Z\n4,web,,shop,2027-02-01\n"
            .to_owned(),
    ] {
        assert_eq!(read(&text), read(CLEAN), "{text}");
    }
}

#[test]
fn times_may_be_written_in_the_usual_ways() {
    for (first, second) in [
        ("2027-02-01 01:00:00+01:00", "2027-02-13 14:30"),
        ("2027-02-01 00:00:00 UTC", "2027/02/13 14:30:00"),
        ("2027-02-01T01:00:00[Europe/Berlin]", "2027-02-13T09:30:00 -05:00"),
        ("01.02.2027 00:00", "13.02.27 14:30"),
        ("2/1/2027 12:00 AM", "2/13/2027 2:30:00 PM"),
        ("01/02/27 0:00", "13/02/27 14:30"),
        ("1-Feb-2027", "Feb 13, 2027 14:30"),
        ("1801440000", "1802529000000"),
        ("46419", "46431,6041666667"),
    ] {
        assert_eq!(read(&with_times(first, second)), read(CLEAN), "{first}, {second}");
    }
}

#[test]
fn bad_input_names_its_line() {
    let with_row = |row: &str| format!("{CLEAN}\n# note\n{row}\n");
    for (text, wanted) in [
        (with_row("2027-02-14,shop,web,-1"), "load:6: replicas: \"-1\" is not a number of replicas"),
        (with_row("2027-02-14,shop,web,1.000"), "load:6: replicas: \"1.000\" is not"),
        (with_row("2027-02-14,shop,web,1,200"), "load:6: it has 5 fields, and the header has 4"),
        (with_row("2027-02-14,shop,web").replace('\n', "\r\n"), "load:6: replicas: it is empty"),
        (with_row("#N/A,shop,web,1"), "load:6: time: \"#N/A\" is not a time"),
        (CLEAN.replace("replicas\n", "replicas,note\n").replace("4\n", "4,\"sale\n"), "load:2: a quote is not closed"),
        (with_row("2027-02-30,shop,web,1"), "load:6: time: \"2027-02-30\" is not a time"),
        (
            with_row("2027-02-14,default,web,1"),
            "load:6: the manifests have no workload default/web, but they have shop/web",
        ),
        (with_row("2027-02-01,shop,web,5"), "load:6: shop/web has 5 replicas here, and 4 at the same time on line 2"),
        (with_row("2028-02-01,shop,web,5"), "load:6: 2028-02-01T00:00:00Z is over the limit of 92 days"),
        (with_row("2027-02-14,shop,web,100000"), "load:6: this brings the pods to 100000, over the limit of 20000"),
        (with_times("1/2/2027", "3/2/2027"), "load:2: time: \"1/2/2027\" is ambiguous"),
        (
            CLEAN.replace("replicas", "pods"),
            "load:1: the header must be time,namespace,name,replicas, and this line lacks",
        ),
        ("time,namespace,name,replicas\n".to_owned(), "load: it has no replica counts"),
    ] {
        let error = read(&text).unwrap_err();
        assert!(error.starts_with(wanted), "{error}");
    }
}

#[test]
fn a_prometheus_answer_reads_like_the_csv() {
    let series = |last: &str| {
        let metric = json!({ "namespace": "monitoring", "exported_namespace": "shop", "deployment": "web" });
        json!({ "metric": metric, "values": [[1_801_440_000.0, "4"], [1_801_440_300, "4"], [1_802_529_000, last]] })
    };
    let answer =
        |series| format!("{:#}", json!({ "status": "success", "data": { "resultType": "matrix", "result": series } }));
    assert_eq!(read(&answer(json!([series("12"), series("11")]))), read(CLEAN));

    let bad = answer(json!([series("NaN")]));
    let line = bad.lines().position(|line| line.contains("1802529000")).unwrap();
    assert!(read(&bad).unwrap_err().starts_with(&format!("load:{line}: data.result[0]: \"NaN\" is not a number")));
    let instant = answer(json!([{ "metric": { "namespace": "shop", "deployment": "web" }, "value": [1, "4"] }]));
    assert!(read(&instant).unwrap_err().contains("ask /api/v1/query_range"));
    assert_eq!(read(r#"{"status":"error","error":"timeout"}"#).unwrap_err(), "load:1: the query failed: timeout");
}
