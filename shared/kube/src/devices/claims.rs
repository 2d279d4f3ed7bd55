//! Reads ResourceClaims and their templates.

use loadline_types::Resources;
use serde_json::Value;

use super::{classes::Classes, items, name};

/// Kubernetes allocates no more to one claim.
const MAX_DEVICES: i64 = 32;

#[derive(Clone, PartialEq)]
pub(super) struct Claim {
    /// A class and a count for each request. The error names the part that asks for more than that.
    wanted: Result<Vec<(String, i64)>, String>,
    /// Once it is allocated: the driver of each device that it has to itself.
    pub(super) allocated: Option<Vec<String>>,
}

impl Claim {
    pub(super) fn of(claim: &Value) -> Self {
        let results = claim["status"].get("allocation").map(|allocation| items(&allocation["devices"]["results"]));
        let drivers = |results: &[Value]| {
            results.iter().filter(|result| result["adminAccess"] != true).map(|it| name(&it["driver"])).collect()
        };
        Self { wanted: wanted(&claim["spec"]["devices"]), allocated: results.map(drivers) }
    }

    pub(super) fn requests(&self, classes: &Classes) -> Result<Resources, String> {
        let mut sum = Resources::default();
        for (class, count) in self.wanted.as_ref().map_err(|part| format!("{part} is not modelled"))? {
            sum.add(&classes.requests(class, *count)?);
        }
        Ok(sum)
    }

    /// The most that it can have taken, for a claim that cannot be modelled.
    pub(super) fn in_use(&self, classes: &Classes) -> Resources {
        let mut sum = Resources::default();
        self.allocated.iter().flatten().for_each(|driver| sum.add(&classes.one_of_driver(driver)));
        sum
    }
}

fn wanted(devices: &Value) -> Result<Vec<(String, i64)>, String> {
    if !items(&devices["constraints"]).is_empty() {
        return Err("devices.constraints".to_owned());
    }
    let mut total = 0_i64;
    let read = |(index, request): (usize, &Value)| {
        let exactly = &request["exactly"];
        let count = exactly["count"].as_i64().unwrap_or(1).max(1);
        total = total.saturating_add(count);
        let parts = [
            (!items(&request["firstAvailable"]).is_empty(), "firstAvailable".to_owned()),
            (!exactly.is_object(), "deviceClassName, outside `exactly`,".to_owned()),
            (exactly["allocationMode"] == "All", "exactly.allocationMode: All".to_owned()),
            (!items(&exactly["selectors"]).is_empty(), "exactly.selectors".to_owned()),
            (exactly["adminAccess"] == true, "exactly.adminAccess".to_owned()),
            (exactly["capacity"].is_object(), "exactly.capacity".to_owned()),
            (
                !exactly["count"].is_null() && !exactly["count"].is_i64(),
                "exactly.count, which is no number,".to_owned(),
            ),
            (total > MAX_DEVICES, format!("exactly.count, above {MAX_DEVICES} devices in all,")),
        ];
        match parts.into_iter().find(|(is_used, _)| *is_used) {
            Some((_, part)) => Err(format!("devices.requests[{index}].{part}")),
            None => Ok((name(&exactly["deviceClassName"]), count)),
        }
    };
    items(&devices["requests"]).iter().enumerate().map(read).collect()
}
