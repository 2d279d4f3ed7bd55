//! A rise, as a demand event.

use loadline_demand::Message;
use loadline_state::replicas::UpcomingIncrease;
use loadline_types::demand::Room;

use super::selector;

pub(crate) fn demand(autoscaler: &str, rise: &UpcomingIncrease) -> Vec<u8> {
    let (id, template) = (format!("workload-{autoscaler}"), rise.template.clone());
    if rise.count == 0 {
        return Message::withdrawal(&id).to_json();
    }
    let room = Room {
        count: rise.count,
        requests: template.requests,
        selector: Some(selector::of(&template.selector, &[])),
        node_selector: template.node_selector,
        tolerations: template.tolerations,
    };
    Message::new(&id, &room, rise.from, rise.until).to_json()
}
