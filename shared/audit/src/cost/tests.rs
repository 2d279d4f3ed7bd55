//! Tests of the cost report and its formats.

use std::sync::Arc;

use loadline_state::{Event, Record, Role, State, tenancy::DAY};
use loadline_types::{Machine, NodePool, Period, ProviderTraits, Size, Timestamp};
use serde_json::json;

use super::{
    days::days,
    render,
    report::{By, Report, Section},
};

/// One empty machine at 1.00 an hour, on record for the whole of these days of January 2027.
fn cluster(recorded: &[&str]) -> (State, Timestamp) {
    let conventions = ProviderTraits { bills_by_hour: true, ..ProviderTraits::default() };
    let sizes = vec![Size { name: "s".into(), price: "1".parse().ok(), ..Size::default() }];
    let pool =
        NodePool { name: "=cmd".into(), size: "s".into(), machines: vec![Machine::default()], ..NodePool::default() };
    let mut events = vec![
        Event::Sizes { conventions, sizes },
        Event::NodePoolSeen(Arc::new(pool)),
        Event::CloudListed { upgrading: false },
    ];
    let mut state = State::default();
    for day in recorded.iter().map(|day| days(&format!("2027-01-{day}")).unwrap()) {
        for now in (0..=288).map(|step| day.start + Period::mins(5 * step)) {
            let events = std::mem::take(&mut events);
            state.apply(&Record { seq: state.seq + 1, role: Role::ScalerExecutor, now, basis: None, events });
        }
    }
    let now = state.tenancy().now();
    (state, now)
}

fn report(by: By, range: &str, clusters: &[&[&str]]) -> Report {
    let range = days(range).unwrap();
    let section = |(recorded, name): (&&[&str], &str)| {
        let (state, now) = cluster(recorded);
        Section::of(name, &state, now, range, by)
    };
    Report::new(by, range, clusters.iter().zip(["east", "west"]).map(section).collect())
}

#[test]
fn clusters_add_up_with_idle_apart_the_forecast_and_each_gap() {
    let report = report(By::Tenant, "2027-01", &[&["01", "04"], &["01", "02", "03", "04"]]);
    let json = render::json(&report);
    assert_eq!(json["sum"], json!({ "direct": "0.00", "idle": "144.00", "total": "144.00", "forecast": "1440.00" }));
    assert_eq!((&json["rows"][0]["name"], &json["covers"]), (&json!("(platform)"), &json!("nodes")));
    assert_eq!(
        json["clusters"][0]["gaps"],
        json!([{ "from": "2027-01-02", "to": "2027-01-03", "missingHours": 48.0 }])
    );
    assert_eq!(json["clusters"][1]["gaps"], json!([]));
    let table = render::table(&report);
    for part in ["(all), 2027-01-01 to 2027-01-31", "east has no record of 48 h from 2027-01-02", "nodes only"] {
        assert!(table.contains(part), "{table}");
    }
}

#[test]
fn a_day_with_no_record_has_no_amount() {
    let report = report(By::Pool, "2027-01-02", &[&["01", "04"]]);
    assert_eq!(render::csv(&report), "cluster,pool,direct,idle,total,forecast,missing_hours\neast,(total),,,,,24");
    assert!(render::json(&report)["sum"]["total"].is_null());
}

#[test]
fn names_stay_text_in_a_spreadsheet() {
    assert!(
        render::csv(&report(By::Pool, "2027-01-01", &[&["01", "02"]])).contains("\neast,'=cmd,0.00,24.00,24.00,,0\n")
    );
    for name in ["=1+1", "+1", "-1", "@a", "007", "1e5", "2027-01", "mar-1", "true", "(1)"] {
        assert_eq!(render::cell(name), format!("'{name}"));
    }
    assert_eq!(
        ["acme/shop", "marketing", "a,\"b\"\n"].map(render::cell),
        ["acme/shop", "marketing", "\"a,\"\"b\"\"\\n\""]
    );
}

#[test]
fn a_range_is_given_in_days_or_months() {
    assert_eq!(days("2028-02").map(|month| month.end - month.start), Ok(DAY.times(29)));
    for bad in ["", "2027", "2027-13", "2027-02-30", "yesterday", "2027-01-05T10:00:00Z", "2027-éé"] {
        assert!(days(bad).is_err(), "{bad}");
    }
}
