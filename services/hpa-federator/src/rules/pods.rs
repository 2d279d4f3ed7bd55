//! Groups a workload's pods as the HPA does, and sums one metric over them.

use loadline_state::replicas::Sums;
use loadline_types::{Period, Timestamp};

/// How long after a pod's start its CPU samples may be unreliable.
const CPU_INITIALIZATION_PERIOD: Period = Period::secs(300);
const INITIAL_READINESS_DELAY: Period = Period::secs(30);

/// A pod, as one metric sees it.
#[derive(Clone, Debug, Default)]
pub struct SampledPod {
    pub phase: String,
    pub deleting: bool,
    pub started: Option<Timestamp>,
    /// The status of its `Ready` condition, and when that last changed.
    pub ready: Option<(String, Timestamp)>,
    /// `None` if a container has none.
    pub request: Option<i64>,
    pub sample: Option<Sample>,
}

#[derive(Clone, Copy, Debug)]
pub struct Sample {
    pub value: i64,
    pub taken: Timestamp,
    pub window: Period,
}

pub fn sum(pods: impl IntoIterator<Item = SampledPod>, is_cpu: bool, now: Timestamp) -> Sums {
    let mut sums = Sums::default();
    for pod in pods {
        let serves = pod.phase == "Running" && pod.ready.as_ref().is_some_and(|(status, _)| status == "True");
        sums.serving += u32::from(serves);
        let tally = match pod.sample {
            _ if pod.deleting || pod.phase == "Failed" => continue,
            _ if pod.phase == "Pending" => &mut sums.unready,
            None => &mut sums.missing,
            Some(sample) if is_cpu && is_warming_up(&pod, sample, now) => &mut sums.unready,
            Some(sample) => {
                sums.value = Some(sums.value.unwrap_or(0).saturating_add(sample.value));
                &mut sums.ready
            }
        };
        tally.pods += 1;
        tally.requests = tally.requests.saturating_add(pod.request.unwrap_or(0));
        sums.lacks_request |= pod.request.is_none();
    }
    sums
}

fn is_warming_up(pod: &SampledPod, sample: Sample, now: Timestamp) -> bool {
    let (Some((status, changed)), Some(started)) = (&pod.ready, pod.started) else { return true };
    if now < started + CPU_INITIALIZATION_PERIOD {
        status == "False" || sample.taken < *changed + sample.window
    } else {
        status == "False" && *changed < started + INITIAL_READINESS_DELAY
    }
}
