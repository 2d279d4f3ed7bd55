//! Derives a process's liveness and readiness from the status of its service loops.

use std::time::Duration;

/// One service's loop for one cluster.
#[derive(Clone, Debug)]
pub struct Check {
    pub service: &'static str,
    pub cluster: String,
    /// Its leader election status, or why it cannot use the journal.
    pub leader_status: Result<&'static str, String>,
    /// NATS is reachable, but the login fails.
    pub login_fails: bool,
    /// How long ago the loop last ran, and how long that may be before it counts as stuck.
    pub idle_for: Duration,
    pub stuck_after: Duration,
}

impl Check {
    pub fn is_stuck(&self) -> bool {
        self.idle_for > self.stuck_after
    }

    fn is_usable(&self) -> bool {
        self.leader_status.is_ok() && !self.is_stuck()
    }

    fn line(&self) -> String {
        let how = match &self.leader_status {
            _ if self.is_stuck() => format!("Stuck: its loop has not turned for {} s", self.idle_for.as_secs()),
            Ok(leader_status) => (*leader_status).to_owned(),
            Err(why) => format!("Cut: {}", why.replace(char::is_control, " ")),
        };
        format!("{} {}: {how}\n", self.service, self.cluster)
    }
}

/// A stuck loop keeps its lease, so only a restart lets another replica become the leader. An outage elsewhere is no
/// reason to restart. A failing login is this process's own problem, and waiting does not fix it.
pub(crate) fn is_healthy(checks: &[Check]) -> bool {
    !checks.iter().any(|check| check.is_stuck() || check.login_fails)
}

/// Each service needs one cluster that it can serve.
pub(crate) fn is_ready(checks: &[Check]) -> bool {
    let serves = |service| checks.iter().any(|check| check.service == service && check.is_usable());
    !checks.is_empty() && checks.iter().all(|check| serves(check.service))
}

pub(crate) fn report(checks: &[Check]) -> String {
    checks.iter().map(Check::line).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn check(service: &'static str, cluster: &str, leader_status: Result<&'static str, &str>) -> Check {
        let (cluster, leader_status) = (cluster.to_owned(), leader_status.map_err(str::to_owned));
        let (idle_for, stuck_after) = (Duration::from_secs(1), Duration::from_secs(120));
        Check { service, cluster, leader_status, login_fails: false, idle_for, stuck_after }
    }

    #[test]
    fn one_stuck_loop_makes_the_process_unhealthy() {
        let stuck = Check { idle_for: Duration::from_secs(121), ..check("sizer", "prod", Ok("Active")) };
        let checks = [stuck, check("sizer", "test", Ok("Active"))];
        assert!(!is_healthy(&checks) && is_ready(&checks) && !is_ready(&checks[..1]));
        assert_eq!(report(&checks), "sizer prod: Stuck: its loop has not turned for 121 s\nsizer test: Active\n");
    }

    #[test]
    fn each_service_needs_one_cluster_to_be_ready_and_none_to_be_healthy() {
        let checks = [
            check("sizer", "test", Ok("Standby")),
            check("sizer", "prod", Err("no\nstream\u{1b}")),
            check("quota-gate", "prod", Err("no stream")),
        ];
        assert!(is_ready(&checks[..2]));
        assert!(!is_ready(&checks) && !is_ready(&[]));
        assert!(is_healthy(&checks));
        assert_eq!(report(&checks[1..2]), "sizer prod: Cut: no stream \n");
    }
}
