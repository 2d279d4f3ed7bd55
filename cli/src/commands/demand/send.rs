//! Sends one message, and follows its answers.

use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use futures::StreamExt;
use loadline_demand::{Answer, Message, Reason};
use loadline_journal::Clock;
use loadline_state::demand::Status;
use loadline_types::{Period, WaitReason, demand::DemandLimits, printable};

use super::common::{Common, Format};
use crate::output::say;

const FIRST_ANSWER: Period = Period::secs(30);

pub(super) async fn run(
    common: &Common,
    namespace: &str,
    message: &Message,
    wait: bool,
    timeout: Option<Period>,
) -> Result<ExitCode> {
    // The message is validated here too, so that a mistake shows at once, even while loadline is down. Only the server
    // knows the limits.
    let (body, now) = (message.to_json(), Clock::System.now());
    let unlimited =
        DemandLimits { max_count: u32::MAX, max_duration: Period::millis(i64::MAX), ..DemandLimits::default() };
    let demand = loadline_demand::read(namespace, &[], &body, now, unlimited).demand.map_err(|why| anyhow!("{why}"))?;

    let (connection, cluster) = common.connect("publisher").await?;
    let mut answers = connection.nats.demand_answers(&cluster, namespace).await?;
    let sequence = connection.nats.send_demand(&cluster, namespace, body).await?;
    let mut answered = false;
    let follow = async {
        while let Some(message) = answers.next().await {
            let Ok(answer) = Answer::from_json(&message.payload) else { continue };
            // After the first answer, answers to later messages with this ID count too, unless they are refusals.
            let own = answer.sequence == sequence || answered && answer.status != Status::Refused;
            if !own || answer.id.as_deref() != Some(demand.key.name()) {
                continue;
            }
            answered = true;
            say(printable(&match common.output {
                Format::Json => String::from_utf8_lossy(&answer.to_json()).into_owned(),
                Format::Text => sentence(&demand.key.to_string(), &answer),
            }));
            if let Some(succeeded) = if wait { outcome(&answer) } else { Some(answer.status != Status::Refused) } {
                return Ok(if succeeded { ExitCode::SUCCESS } else { ExitCode::FAILURE });
            }
        }
        bail!("the connection to NATS has closed")
    };
    let limit = timeout.unwrap_or(if wait { demand.until - now + FIRST_ANSWER } else { FIRST_ANSWER });
    tokio::time::timeout(limit.into(), follow).await.unwrap_or_else(|_| {
        if answered {
            eprintln!("The room is not ready after {limit}. The demand stays until it ends or is withdrawn.");
        } else {
            eprintln!("No answer after {limit}. The message is stored, and counts once pod-observer reads it.");
        }
        Ok(ExitCode::FAILURE)
    })
}

/// Whether `--wait` has succeeded, or `None` if it must go on waiting.
fn outcome(answer: &Answer) -> Option<bool> {
    let hopeless = matches!(answer.reason, Some(Reason::Waits(WaitReason::TooLarge | WaitReason::NoMatchingPool)));
    match answer.status {
        Status::Ready | Status::UsedUp => Some(true),
        Status::Refused | Status::Withdrawn | Status::Expired | Status::OverBudget => Some(false),
        Status::Blocked => hopeless.then_some(false),
        Status::Accepted | Status::Scheduled | Status::Preparing => None,
    }
}

fn sentence(demand: &str, answer: &Answer) -> String {
    let status = format!("{:?}", answer.status);
    let parts = [Some(demand), Some(&status), answer.field.as_deref(), answer.detail.as_deref()];
    parts.into_iter().flatten().collect::<Vec<_>>().join(": ")
}
