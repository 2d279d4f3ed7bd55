//! Encodes an upcoming increase as a demand event.

use loadline_demand::Message;
use loadline_state::replicas::UpcomingIncrease;
use loadline_types::demand::Room;

use super::selector;

pub(crate) fn demand(autoscaler: &str, increase: &UpcomingIncrease) -> Vec<u8> {
    let (id, template) = (format!("workload-{autoscaler}"), increase.template.clone());
    if increase.count == 0 {
        return Message::withdrawal(&id).to_json();
    }
    let room = Room {
        count: increase.count,
        requests: template.requests,
        selector: Some(selector::of(&template.selector, &[])),
        node_selector: template.node_selector,
        tolerations: template.tolerations,
    };
    Message::new(&id, &room, increase.from, increase.until).to_json()
}
