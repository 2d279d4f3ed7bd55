//! Tests of the cost report and its formats.

use std::sync::Arc;

use loadline_state::{Event, Record, Role, State, tenancy::DAY};
use loadline_types::{Machine, NodePool, Period, ProviderCapabilities, Size, Timestamp};
use serde_json::json;

use super::{
    compare,
    days::days,
    render,
    report::{By, Report, Section},
};

/// One empty machine at 1.00 an hour, on record for the whole of these days of January 2027.
fn cluster(recorded: &[&str]) -> (State, Timestamp) {
    let capabilities = ProviderCapabilities { bills_by_hour: true, ..ProviderCapabilities::default() };
    let sizes = vec![Size { name: "s".into(), price: "1".parse().ok(), ..Size::default() }];
    let pool =
        NodePool { name: "=cmd".into(), size: "s".into(), machines: vec![Machine::default()], ..NodePool::default() };
    let mut events = vec![
        Event::Sizes { capabilities, sizes },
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
        Section::of(name, &state, now, range, &by, &Default::default())
    };
    let sections = clusters.iter().zip(["east", "west"]).map(section).collect();
    Report::new(by, range, sections)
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
    assert_eq!(render::csv(&[&report]), "cluster,pool,direct,idle,total,forecast,missing_hours,from,to,currency");
    assert!(render::json(&report)["sum"]["total"].is_null());
}

#[test]
fn names_stay_text_in_a_spreadsheet() {
    assert!(
        render::csv(&[&report(By::Pool, "2027-01-01", &[&["01", "02"]])])
            .ends_with("\neast,'=cmd,0.00,24.00,24.00,,0,2027-01-01,2027-01-01,USD")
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
    assert_eq!(days("2027-01-05T23:00:00-02:00"), days("2027-01-06"));
    for bad in ["", "2027", "2027-13", "2027-02-30", "2027-éé"] {
        assert!(days(bad).is_err(), "{bad}");
    }
}

#[test]
fn each_day_can_have_a_row_and_two_periods_can_be_compared() {
    let recorded: [&[&str]; 1] = [&["01", "02", "04"]];
    let by_day = render::csv(&[&report(By::Day, "2027-01", &recorded)]);
    assert!(by_day.ends_with("\neast,2027-01-04,0.00,24.00,24.00,,0,2027-01-04,2027-01-04,USD"), "{by_day}");

    let [day, month, gap] = ["2027-01-01", "2027-01", "2027-01-03"].map(|range| report(By::Tenant, range, &recorded));
    let change = json!([{ "name": "(platform)", "before": "24.00", "after": "72.00", "change": "48.00" }]);
    assert_eq!(compare::json(&day, &month)["changes"], change);
    assert!(compare::table(&day, &month).contains("+48.00"));
    assert!(compare::json(&gap, &month)["changes"][0]["change"].is_null(), "no record is not zero");
    assert_eq!(days("2027-01-08").unwrap().earlier(None), days("2027-01-07").unwrap());
}

#[test]
fn a_comparison_leaves_out_today_or_says_that_it_is_not_over() {
    let month = days("2027-02").unwrap().without_last();
    assert_eq!(month.end, days("2027-02-28").unwrap().start);
    assert_eq!(days("2027-02-01").unwrap().without_last(), days("2027-02-01").unwrap());
    let [day, month] = ["2027-01-01", "2027-01"].map(|range| report(By::Tenant, range, &[&["01", "02"]]));
    assert!(
        compare::table(&day, &month).contains("is not over") && !compare::table(&day, &day).contains("is not over")
    );
}
