//! The tenant scheduler, with a credit service.

use std::{
    collections::BTreeMap,
    sync::{Arc, Mutex},
};

use loadline_sandbox::{
    Port,
    credits::{Behaviour, CreditServer, CreditState},
};
use loadline_state::{
    Event, Role,
    tenancy::{Answer, TenancyEvent},
};
use loadline_tests::{
    Setup, World,
    kube::text,
    objects::{Workload, filling, pool, workload},
};
use loadline_types::keys;
use serde_json::json;

use super::{add_tenant, kube_event, pods, runs, within};

fn scheduled(workload: Workload) -> Workload {
    workload.with("schedulerName", keys::SCHEDULER.into())
}

async fn answered(world: &World, since: u64, project: &str, wanted: impl Fn(&Answer) -> bool) {
    let answers = |event: &Event| matches!(event, Event::Tenancy(TenancyEvent::Answered { tenant, answer, .. }) if tenant.project() == project && wanted(answer));
    world.recorded(since, "the credit service's answer is journalled", answers).await;
}

#[tokio::test]
async fn the_tenant_scheduler_spreads_100_pods_over_10_nodes_whatever_the_credit_service_does() {
    let (world, port) = (World::without_services(Setup::default()).await, Port::reserve().unwrap());
    let credit_state = Arc::new(Mutex::new(CreditState::default()));
    let behaviour = |behaviour| credit_state.lock().unwrap().behaviour = behaviour;
    world.services.set_env(Role::QuotaGate, "CREDITSERVICE_ENDPOINT", format!("http://{}", port.address()));
    world.services.configure(|config| {
        config["clusters"][0]["tenants"] = json!({ "credits": { "timeout": "5s", "retry": "1s" } })
    });
    add_tenant(&world, "shop", json!({})).await;
    add_tenant(&world, "lab", json!({})).await;
    let small = world.cloud.small;
    world.kube.create(pool("own", json!({ "sizes": [small], "tenant": "shop", "minNodes": 10 }))).await;
    world.kube.create(pool("general", json!({ "sizes": [small], "minNodes": 1 }))).await;
    world.start_services().await;
    world.eventually("the nodes are bought", async || world.journal.buys_since(0).len() == 11).await;
    world.settles().await;
    let burst = async |name: &str| {
        let mark = world.journal.last_seq();
        world.kube.create(within("shop", scheduled(workload(name, 20, "100m", "128Mi")))).await;
        mark
    };
    let failed =
        |cause: &'static str| move |answer: &Answer| matches!(answer, Answer::FailedOpen(why) if why.contains(cause));

    // It is not there at the start, which must not turn checks off for good.
    answered(&world, burst("early").await, "shop", failed("cannot be reached")).await;
    runs(&world, "shop", "early", 20).await;
    let server = CreditServer::start(&port, &credit_state).await.unwrap();
    behaviour(Behaviour::Refuses);
    burst("refused").await;
    assert!(kube_event(&world, "shop", "CreditsRefused").await.ends_with("Quota exceeded"));
    let marked = async || {
        pods(&world, "shop", "refused")
            .await
            .iter()
            .filter(|pod| pod["status"]["conditions"][0]["reason"] == "CreditsRefused")
            .count()
            == 20
    };
    world.eventually("every refused pod says so", marked).await;
    let check = credit_state.lock().unwrap().requests[0].clone();
    assert_eq!((check.org_id.as_str(), check.project_id.as_str()), ("acme", "shop"));
    assert_eq!((check.resource_type, check.quantity, check.estimated_cost % 26), (1, 1, 0));
    behaviour(Behaviour::Allows);
    runs(&world, "shop", "refused", 20).await;

    behaviour(Behaviour::Hangs);
    let mark = burst("hung").await;
    world.kube.create(within("lab", scheduled(workload("other", 1, "100m", "128Mi")))).await;
    answered(&world, mark, "lab", |answer| *answer == Answer::Allowed).await;
    answered(&world, mark, "shop", failed("silent for 5s")).await;
    runs(&world, "shop", "hung", 20).await;
    behaviour(Behaviour::Errs);
    answered(&world, burst("erring").await, "shop", failed("gRPC status 13")).await;
    runs(&world, "shop", "erring", 20).await;
    drop(server);
    answered(&world, burst("gone").await, "shop", failed("cannot be reached")).await;
    runs(&world, "shop", "gone", 20).await;

    let mut loads = BTreeMap::<String, usize>::new();
    for app in ["early", "refused", "hung", "erring", "gone"] {
        pods(&world, "shop", app)
            .await
            .iter()
            .for_each(|pod| *loads.entry(text(&pod["spec"]["nodeName"])).or_default() += 1);
    }
    assert_eq!(loads.values().collect::<Vec<_>>(), [&10; 10], "{loads:?}");
    let labels = world.kube.get("Node", loads.keys().next().unwrap()).await["metadata"]["labels"].take();
    assert_eq!([&labels[keys::ORG], &labels[keys::PROJECT]], ["acme", "shop"]);

    // This one fits on none of them. The shared node would hold it, and is not its tenant's.
    behaviour(Behaviour::Allows);
    let (_server, mark) = (CreditServer::start(&port, &credit_state).await.unwrap(), world.journal.last_seq());
    world.kube.create(within("shop", scheduled(filling("large", 1)))).await;
    runs(&world, "shop", "large", 1).await;
    answered(&world, mark, "shop", |answer| *answer == Answer::Allowed).await;
    assert_eq!(world.journal.buys_since(mark).iter().map(|buy| buy.pool.as_str()).collect::<Vec<_>>(), ["own"]);
    world.finish().await;
}
