//! Other systems ask for room through the inbox, and pools through their `headroom`.

use async_nats::{HeaderMap, Subscriber, jetstream};
use futures::StreamExt;
use loadline_state::{Event, Role, demand::DemandEvent};
use loadline_tests::{
    Setup, TIMEOUT, World,
    objects::{filling, pool},
};
use serde_json::{Value, json};

struct Publisher<'a> {
    world: &'a World,
    subject: String,
    answers: Subscriber,
}

impl<'a> Publisher<'a> {
    async fn new(world: &'a World) -> Self {
        let cluster = world.sandbox.clusters()[0].name();
        let answers = world.nats.demand_answers(cluster, "default").await.unwrap();
        Self { world, subject: format!("loadline.inbox.{cluster}.default"), answers }
    }

    async fn send(&self, headers: &[(&'static str, &str)], body: impl Into<Vec<u8>>) -> u64 {
        let mut map = HeaderMap::new();
        headers.iter().for_each(|(name, value)| map.insert(*name, *value));
        let (jetstream, body) = (jetstream::new(self.world.nats.client().clone()), body.into());
        let store = async || {
            let sent = jetstream.publish_with_headers(self.subject.clone(), map.clone(), body.clone().into()).await;
            Some(sent.ok()?.await.ok()?.sequence)
        };
        self.world.eventually("the inbox takes a message", store).await
    }

    async fn hears(&mut self, sequence: u64, status: &str) -> Value {
        loop {
            let message = tokio::time::timeout(TIMEOUT, self.answers.next()).await;
            let message =
                message.unwrap_or_else(|_| panic!("{}\nno {status} for {sequence}", self.world.diagnostics()));
            let answer: Value = serde_json::from_slice(&message.unwrap().payload).unwrap();
            if answer["sequence"] == sequence && answer["status"] == status {
                return answer;
            }
        }
    }
}

fn demand(id: &str, count: u32, ttl: &str) -> Value {
    json!({ "id": id, "count": count, "requests": { "cpu": 1.5, "memory": "2Gi" }, "selector": { "app": id }, "ttl": ttl })
}

#[tokio::test]
async fn demands_in_every_format_count_once_and_their_publishers_hear_back() {
    let world = World::start(Setup::default()).await;
    world.kube.create(pool("general", json!({ "sizes": [world.cloud.small], "scaleDown": { "after": "1s" } }))).await;
    world.pool_condition("general", "Ready").await;
    let mut publisher = Publisher::new(&world).await;
    let junk = publisher.send(&[], r#"{"id":"web","count":1,"requests":{"memory":"4GB"},"ttl":"1h"}"#).await;
    assert_eq!(publisher.hears(junk, "Refused").await["field"], "requests.memory");

    world.services.kill(Role::PodObserver);
    let binary =
        [("ce-specversion", "1.0"), ("ce-type", loadline_demand::EVENT_TYPE), ("ce-source", "ci"), ("ce-id", "1")];
    let first = rmp_serde::to_vec(&demand("web", 9, "1h")).unwrap();
    let mut event = json!({ "specversion": "1.0", "type": loadline_demand::EVENT_TYPE, "source": "ci", "id": "2" });
    event["data"] = demand("web", 2, "1h");
    publisher.send(&binary, first.clone()).await;
    let web = publisher.send(&[("Content-Type", "application/cloudevents+json")], event.to_string()).await;
    world.services.start(Role::PodObserver);
    assert_eq!(publisher.hears(web, "Accepted").await["eventId"], "2");
    publisher.hears(web, "Ready").await;

    world.services.stop(Role::PodObserver).await;
    let repeat = publisher.send(&binary, first).await;
    world.services.start(Role::PodObserver);
    assert_eq!(publisher.hears(repeat, "Refused").await["reason"], "Repeat");
    world.kube.create(filling("web", 2)).await;
    publisher.hears(web, "UsedUp").await;
    world.runs("web", 2).await;
    assert_eq!(world.cloud.ever_made(), [world.cloud.small; 2], "{}", world.diagnostics());

    // It replaces the first, and is used up from the start.
    let brief = publisher.send(&[], format!("\u{feff}{}", demand("web", 1, "2s"))).await;
    publisher.hears(brief, "Expired").await;
    let events = world.journal.events_since(0);
    assert_eq!(events.iter().filter(|event| matches!(event, Event::Demand(DemandEvent::Accepted { .. }))).count(), 3);

    commands_and_headroom(&world).await;
    drop(publisher);
    world.finish().await;
}

async fn commands_and_headroom(world: &World) {
    let run = async |line: &str| {
        let ended = world.services.command(&format!("demand {line}").split(' ').collect::<Vec<_>>()).await;
        (ended.code.unwrap(), ended.output)
    };
    let said = "shop/ci: Accepted\nshop/ci: Preparing\nshop/ci: Ready\n";
    let add = "add ci -n shop --count 1 --requests cpu=1500m,memory=2Gi -l app=ci --revision 2 --ttl 1h --wait";
    assert_eq!(run(add).await, (0, said.to_owned()));
    for (line, code, said) in [
        ("add big --count 1 --requests cpu=999 --ttl 1h --wait", 1, "default/big: Blocked: no room for 1 pod"),
        ("add many --count 99999 --requests cpu=1 --ttl 1h", 1, "Refused: count: it is 99999, and the limit is 10000"),
        ("add slip --count 1 --requests cpu=1 --until soon", 2, "invalid value 'soon' for '--until"),
        ("withdraw ci -n shop", 1, "Refused: revision: this demand has had revision 2"),
        ("withdraw bgi", 1, "default/bgi: Refused: id: no demand of this ID is open in namespace default"),
        ("withdraw big -o json", 0, r#"{"id":"big","status":"Withdrawn""#),
    ] {
        let ended = run(line).await;
        assert!(ended.0 == code && ended.1.contains(said), "{line}: {ended:?}");
    }

    world.kube.create(json!({ "kind": "Namespace", "metadata": { "name": "thrifty" } })).await;
    let spec =
        json!({ "org": "acme", "project": "thrifty", "namespaces": ["thrifty"], "budget": { "hourly": "0.001" } });
    let tenant = loadline_kube::crd::Tenant::new("thrifty", serde_json::from_value(spec).unwrap());
    kube::Api::all(world.kube.client.clone()).create(&Default::default(), &tenant).await.unwrap();
    world.eventually("the tenant is known", async || !world.journal.state().cluster.tenants.is_empty()).await;
    let (code, said) = run("add dear -n thrifty --count 2 --requests cpu=1500m --ttl 1h --wait").await;
    assert!(code == 1 && said.contains("thrifty/dear: OverBudget"), "{said}\n{}", world.diagnostics());
    assert_eq!(run("withdraw dear -n thrifty").await.0, 0);

    let headroom = json!([{ "count": 1, "requests": { "cpu": "1500m" } }]);
    world.kube.patch("CapacityPool", "general", json!({ "spec": { "headroom": headroom } })).await;
    let all_ready = async || {
        let rows: Vec<Value> = serde_json::from_str(&run("list -o json").await.1).unwrap();
        rows.len() == 2 && rows.iter().all(|row| row["status"] == "Ready")
    };
    world.eventually("the demand and the headroom are ready", all_ready).await;
    let table = run("list").await.1;
    assert!(table.contains("headroom[0] of pool general") && table.contains("1.5 CPUs, 2Gi of memory"), "{table}");
    assert_eq!(world.cloud.ever_made().len(), 4, "{}", world.diagnostics());

    let direct = format!("--nats {} --cluster {}", world.sandbox.nats().url(), world.sandbox.clusters()[0].name());
    assert_eq!(
        run(&format!("withdraw ci -n shop --revision 3 {direct}")).await,
        (0, "shop/ci: Withdrawn\n".to_owned())
    );
    world.recorded(0, "a node is given back", |event| matches!(event, Event::Deleted(_))).await;
}
