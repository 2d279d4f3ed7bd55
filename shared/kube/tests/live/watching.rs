//! Lists and watches.

use std::time::Duration;

use futures::{StreamExt, stream};
use loadline_kube::{KubeWriter, Kubernetes, Watch, crds, list_all};
use loadline_types::{Kind, Object, Observation};
use serde_json::{Value, json};

use crate::{
    proxy::Proxy,
    support::{World, alone, eventually, log, shared, until},
};

const SECOND: Duration = Duration::from_secs(1);

fn is_alive(observation: &Observation) -> bool {
    *observation == Observation::Alive
}

fn is_list(observation: &Observation) -> bool {
    matches!(observation, Observation::Listed(..))
}

fn shows(name: &str) -> impl Fn(&Observation) -> bool {
    move |observation| match observation {
        Observation::Pod(pod, _) => pod.key.as_str() == name,
        Observation::Seen(object) => object.identity().1 == name,
        _ => false,
    }
}

#[test]
fn every_kind_is_listed_before_the_first_alive() {
    shared(async |world| {
        for kinds in [Kind::OF_PODS, Kind::OF_NODES] {
            let seen = until(&mut world.cluster.observe(kinds, SECOND * 30), is_alive).await;
            for kind in kinds {
                assert!(
                    seen.iter().any(|it| matches!(it, Observation::Listed(listed, _) if listed == kind)),
                    "{kind:?}"
                );
            }
        }
    });
}

#[test]
fn changes_arrive_across_the_ends_of_watches_without_a_new_list() {
    alone(async |world| {
        let mut stream = world.cluster.observe(&[Kind::Pod], SECOND * 2);
        until(&mut stream, is_alive).await;
        let (finished, deleted) = (world.pod("finished", json!({})).await, world.pod("deleted", json!({})).await);
        let mut seen = until(&mut stream, shows("default/deleted")).await;
        seen.extend(until(&mut stream, is_alive).await);

        world.set_status(&finished, json!({ "phase": "Succeeded" })).await;
        world.delete(&deleted.path).await;
        for pod in [finished, deleted] {
            seen.extend(until(&mut stream, |it| *it == Observation::Gone(Kind::Pod, pod.key.to_string())).await);
        }
        assert_eq!(seen.iter().filter(|it| shows("default/finished")(it)).count(), 1);
        assert!(!seen.iter().any(is_list));
    });
}

#[test]
fn a_list_of_several_pages_is_whole() {
    alone(async |world| {
        let classes = "/apis/storage.k8s.io/v1/storageclasses";
        let class =
            |index| world.create(classes, json!({ "metadata": { "name": format!("c{index}") }, "provisioner": "p" }));
        stream::iter(0..510).map(class).buffer_unordered(16).count().await;

        let seen = until(&mut world.cluster.observe(&[Kind::StorageClass], SECOND), is_list).await;
        assert!(matches!(&seen[510..], [Observation::Listed(_, names)] if names.len() == 510));
        assert_eq!(list_all(world.cluster.client()).await.unwrap().storage_classes.len(), 510);
        world.delete(classes).await;
    });
}

#[test]
fn after_the_api_server_restarts_a_new_list_shows_what_was_missed() {
    alone(async |world| {
        let node = world.node("lost-meanwhile").await;
        let (cluster, proxy) = through_proxy(world).await;
        let mut stream = cluster.observe(&[Kind::Node], SECOND);
        until(&mut stream, is_alive).await;

        world.plane.stop_api_server();
        assert!(cluster.nodes().await.is_err());
        eventually(async || log().contains("cannot read nodes: the API server cannot be reached")).await;
        proxy.shut(true);
        world.plane.restart_api_server().await.unwrap();
        world.delete(&node).await;
        world.node("made-meanwhile").await;
        proxy.shut(false);

        let seen = until(&mut stream, is_list).await;
        let Some(Observation::Listed(_, names)) = seen.last() else { unreachable!() };
        assert!(names.contains("made-meanwhile") && !names.contains("lost-meanwhile"));
        assert!(seen.contains(&Observation::Outage));
        assert!(seen.iter().filter(|it| is_alive(it)).count() <= 1);
        until(&mut stream, is_alive).await;
    });
}

#[test]
fn one_hung_watch_stops_alive_until_it_is_opened_again() {
    alone(async |world| {
        let (cluster, proxy) = through_proxy(world).await;
        let mut stream = cluster.observe(Kind::OF_NODES, SECOND);
        until(&mut stream, is_alive).await;

        proxy.hang_one().await;
        world.node("made-while-hung").await;
        // The hang lasts four periods. Only the confirmations from before it may count.
        let mut seen = until(&mut stream, is_list).await;
        assert!(seen.iter().filter(|it| is_alive(it)).count() <= 2, "{seen:?}");
        seen.extend(until(&mut stream, is_alive).await);
        assert!(seen.iter().any(shows("made-while-hung")) && !seen.contains(&Observation::Outage));
        assert!(log().contains("the API server was silent for 4 s"));
    });
}

async fn through_proxy(world: &World) -> (Kubernetes, Proxy) {
    let kubeconfig = kube::config::Kubeconfig::read_from(world.plane.kubeconfig()).unwrap();
    let server = kubeconfig.clusters[0].cluster.as_ref().and_then(|cluster| cluster.server.as_ref()).unwrap();
    let server = server.trim_start_matches("https://");
    let proxy = Proxy::to(server).await;
    (world.connect_with(server, &proxy.address).await, proxy)
}

#[test]
fn a_pod_that_cannot_be_decoded_stops_nothing_keeps_its_node_and_is_not_logged() {
    shared(async |world| {
        let mut stream = world.cluster.observe(&[Kind::Pod], SECOND * 30);
        until(&mut stream, is_alive).await;
        world.node("host-of-odd").await;
        let odd = world.pod("odd", json!({ "nodeName": "host-of-odd" })).await;
        // Kubernetes takes this time, and the client's time library does not.
        world.set_status(&odd, json!({ "startTime": "9999-12-31T23:59:59Z" })).await;
        world.pod("after-odd", json!({})).await;

        let seen = until(&mut stream, shows("default/after-odd")).await;
        let Some(Observation::Pod(pod, shape)) = seen.into_iter().rfind(shows("default/odd")) else {
            panic!("not seen")
        };
        assert_eq!(shape.unsupported.as_deref(), Some("status.startTime cannot be read"));
        assert_eq!(world.cluster.pods_on("host-of-odd").await.unwrap(), [((*pod).clone(), (*shape).clone())]);
        assert!(log().contains("status.startTime") && !log().contains("hunter2"));
    });
}

#[test]
fn a_missing_crd_holds_back_alive_but_not_a_single_read() {
    alone(async |world| {
        let definition = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/sizecatalogs.loadline.dev";
        world.delete(definition).await;
        for path in [definition, "/apis/loadline.dev/v1alpha1/sizecatalogs"] {
            let is_gone = |error| matches!(error, kube::Error::Api(status) if status.code == 404);
            eventually(async || world.call("GET", path, Value::Null).await.is_err_and(is_gone)).await;
        }
        world.custom("CapacityPool", "listed", json!({})).await;
        let pod = world.pod("listed", json!({})).await;
        let cluster = list_all(world.cluster.client()).await.unwrap();
        assert!(cluster.pools.contains_key("listed"));
        assert_eq!(cluster.shape(cluster.pod(&pod.key).unwrap().shape).unwrap().unsupported, None);

        let mut stream = world.cluster.observe(&[Kind::Pool, Kind::Catalog], SECOND);
        let install = async {
            eventually(async || log().contains("no CRD for sizecatalogs; install it with `loadline crds")).await;
            world.plane.install_crds(&crds()).await.unwrap();
        };
        let (seen, ()) = tokio::join!(until(&mut stream, is_alive), install);
        assert!(seen.contains(&Observation::Listed(Kind::Catalog, [].into())));
        assert!(seen.iter().any(|it| matches!(it, Observation::Seen(Object::Pool(_)))));
    });
}

#[test]
fn missing_rbac_permissions_are_named() {
    shared(async |world| {
        let unauthorized = world.unauthorized().await;
        let error = list_all(unauthorized.client()).await.unwrap_err().to_string();
        assert!(error.starts_with("RBAC forbids reading") && error.contains("stranger"), "{error}");

        let mut stream = unauthorized.observe(&[Kind::Claim], SECOND);
        tokio::select! {
            observation = stream.next() => panic!("{observation:?}"),
            () = eventually(async || log().contains("forbids reading persistentvolumeclaims; grant list and watch")) => {}
        }
    });
}

#[tokio::test]
async fn a_broken_kubeconfig_is_named_and_not_quoted() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "users:\n- name: a\n  user: { token: hunter2, as: [ }\n").unwrap();
    let error = format!("{:?}", Kubernetes::connect(Some(file.path())).await.err().unwrap());
    assert!(
        error.contains(file.path().to_str().unwrap()) && error.contains("line 3") && !error.contains("hunter2"),
        "{error}"
    );
}

#[test]
fn a_renewed_kubeconfig_is_used_unless_it_names_another_server() {
    shared(async |world| {
        let good = std::fs::read_to_string(world.plane.kubeconfig()).unwrap();
        let file = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&file, good.replace("token: \"", "token: \"expired-")).unwrap();
        let client = Kubernetes::connect(Some(file.path())).await.unwrap().client();

        std::fs::write(&file, good.replace("https://127.0.0.1:", "https://localhost:")).unwrap();
        for _ in 0..2 {
            assert!(list_all(client.clone()).await.is_err());
        }
        assert!(log().contains("which takes a restart"));

        std::fs::write(&file, good).unwrap();
        eventually(async || list_all(client.clone()).await.is_ok()).await;
    });
}
