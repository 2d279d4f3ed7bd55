//! An API server that makes up its lists and watch events, for clusters too large for a real one on one machine.

use std::{
    collections::HashMap,
    convert::Infallible,
    sync::{
        Arc, Mutex,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
    time::Duration,
};

use axum::{
    Router,
    body::Body,
    extract::{Query, State},
    http::{Method, StatusCode, Uri},
    response::{IntoResponse, Json, Response},
    serve::ListenerExt,
};
use futures::StreamExt;
use loadline_sandbox::Machine;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use crate::{
    objects::{self, PODS_PER_OWNER},
    store::Store,
};

/// How often a kubelet writes its Node's status when nothing has changed.
const NODE_REPORTS: Duration = Duration::from_secs(300);

pub(crate) struct Generated {
    pub(crate) url: String,
    pub(crate) writes: AtomicUsize,
    store: Mutex<Store>,
    /// Each change, as its resource and its line. Its place here, plus 2, is its version.
    changes: watch::Sender<Vec<(&'static str, String)>>,
}

impl Generated {
    pub(crate) async fn start(machines: Vec<Machine>, pool: Value) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let store = Store::new(&machines, pool).into();
        let server = Arc::new(Self { url, writes: 0.into(), store, changes: watch::Sender::default() });
        let routes = Router::new().fallback(answer).with_state(Arc::clone(&server));
        tokio::spawn(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).into_future());
        tokio::spawn(Arc::clone(&server).every(NODE_REPORTS / machines.len() as u32, Store::report_node));
        server
    }

    /// Sends the watchers whatever `edit` changes.
    pub(crate) fn edit<T>(&self, edit: impl FnOnce(&mut Store) -> T) -> T {
        let mut store = self.store.lock().unwrap();
        let result = edit(&mut store);
        for (resource, kind, mut object) in store.changes.drain(..) {
            self.changes.send_modify(|changes| {
                object["metadata"]["resourceVersion"] = (changes.len() + 2).to_string().into();
                changes.push((resource, format!("{}\n", json!({ "type": kind, "object": object }))));
            });
        }
        result
    }

    pub(crate) async fn every(self: Arc<Self>, period: Duration, edit: impl Fn(&mut Store, usize)) {
        let mut ticks = tokio::time::interval(period);
        for turn in 0.. {
            ticks.tick().await;
            self.edit(|store| edit(store, turn));
        }
    }

    fn list(&self, resource: &str, query: &HashMap<String, String>) -> Value {
        let number = |key: &str, usual: usize| query.get(key).and_then(|text| text.parse().ok()).unwrap_or(usual);
        let (from, limit) = (number("continue", 0), number("limit", usize::MAX));
        let selected = |key: &str, prefix: &str| query.get(key)?.split(',').find_map(|it| it.strip_prefix(prefix));
        let store = self.store.lock().unwrap();
        let items: Vec<Value> = match resource {
            "pods" if selected("labelSelector", "loadline.dev/").is_some() => Vec::new(),
            "pods" if let Some(node) = selected("fieldSelector", "spec.nodeName=") => store.pods_on(node),
            "pods" if let Some(app) = selected("labelSelector", "app=") => {
                store.pods_of(objects::owner_number(app).unwrap())
            }
            "pods" => (from..store.pod_count()).take(limit).map(|number| store.pod(number)).collect(),
            "nodes" => store.nodes.values().skip(from).take(limit).cloned().collect(),
            "replicasets" => {
                (from..store.pod_count().div_ceil(PODS_PER_OWNER)).take(limit).map(objects::replica_set).collect()
            }
            "capacitypools" => vec![store.pool.clone()],
            _ => Vec::new(),
        };
        let more = if items.len() == limit { (from + limit).to_string() } else { String::new() };
        let version = (self.changes.borrow().len() + 1).to_string();
        json!({ "metadata": { "resourceVersion": version, "continue": more }, "items": items })
    }

    fn watch(&self, resource: String, after: usize, term: Duration) -> Body {
        let lines =
            futures::stream::unfold((self.changes.subscribe(), after.max(1) - 1), move |(mut changes, read)| {
                let resource = resource.clone();
                async move {
                    let all = changes.wait_for(|all| all.len() > read).await.ok()?;
                    let own = all[read..].iter().filter(|(of, _)| *of == resource).map(|(_, line)| line.as_str());
                    let (lines, read) = (own.collect::<String>(), all.len());
                    drop(all);
                    Some((Ok::<_, Infallible>(lines), (changes, read)))
                }
            });
        Body::from_stream(lines.take_until(tokio::time::sleep(term)))
    }
}

async fn answer(
    State(server): State<Arc<Generated>>,
    method: Method,
    uri: Uri,
    Query(query): Query<HashMap<String, String>>,
    body: String,
) -> Response {
    let (is_write, body) = (method != Method::GET, serde_json::from_str::<Value>(&body).unwrap_or_default());
    server.writes.fetch_add(is_write.into(), Relaxed);
    let object = match uri.path().split('/').collect::<Vec<_>>()[..] {
        [.., "status"] => server.edit(|store| {
            if is_write {
                store.pool["status"] = body["status"].clone();
                store.changes.push(("capacitypools", "MODIFIED", store.pool.clone()));
            }
            Some(store.pool.clone())
        }),
        [.., "nodes", name] => server.edit(|store| {
            if is_write {
                store.patch_node(name, &body);
            }
            store.nodes.get(name).cloned()
        }),
        [.., "pods", name, "eviction"] if !query.contains_key("dryRun") => {
            server.edit(|store| store.replace_pod(objects::pod_number(name).unwrap(), true));
            Some(body)
        }
        [.., "pods", name, "binding"] => {
            server.edit(|store| store.bind(name["waiting-".len()..].parse().unwrap(), &body["target"]["name"]));
            Some(body)
        }
        _ if is_write => Some(body),
        ["", "api", "v1"] => Some(objects::served("v1")),
        ["", "apis", group, version] => Some(objects::served(&format!("{group}/{version}"))),
        [.., "namespaces", name] => Some(json!({ "metadata": { "name": name, "uid": server.url } })),
        [.., "replicasets", name] => objects::owner_number(name).map(objects::replica_set),
        [.., "pods" | "deployments", _] => None,
        [.., resource] if query.contains_key("watch") => {
            let number = |key: &str, usual: usize| query.get(key).and_then(|text| text.parse().ok()).unwrap_or(usual);
            let term = Duration::from_secs(number("timeoutSeconds", 300) as u64);
            return server.watch(resource.to_owned(), number("resourceVersion", 1), term).into_response();
        }
        [.., resource] => Some(server.list(resource, &query)),
        [] => None,
    };
    let missing = || (StatusCode::NOT_FOUND, Json(json!({ "kind": "Status", "code": 404 }))).into_response();
    object.map_or_else(missing, |object| Json(object).into_response())
}
