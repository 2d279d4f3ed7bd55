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
    http::{Method, Uri},
    response::{IntoResponse, Json, Response},
    serve::ListenerExt,
};
use futures::StreamExt;
use loadline_sandbox::Machine;
use serde_json::{Value, json};
use tokio::{net::TcpListener, sync::watch};

use crate::objects::{self, PODS_PER_NODE, PODS_PER_OWNER};

/// How often a kubelet writes its Node's status when nothing has changed.
const NODE_REPORTS: Duration = Duration::from_secs(300);

pub(crate) struct Generated {
    pub(crate) url: String,
    pub(crate) writes: AtomicUsize,
    machines: Vec<Machine>,
    pool: Mutex<Value>,
    /// Each change, as its resource and its line. Its place here, plus 2, is its version.
    changes: watch::Sender<Vec<(&'static str, String)>>,
}

impl Generated {
    pub(crate) async fn start(machines: Vec<Machine>, pool: Value) -> Arc<Self> {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        let server =
            Arc::new(Self { url, writes: 0.into(), machines, pool: pool.into(), changes: watch::Sender::default() });
        let routes = Router::new().fallback(answer).with_state(Arc::clone(&server));
        tokio::spawn(axum::serve(listener.tap_io(|stream| drop(stream.set_nodelay(true))), routes).into_future());
        tokio::spawn(Arc::clone(&server).report_nodes());
        server
    }

    pub(crate) fn change(&self, resource: &'static str, mut object: Value) {
        self.changes.send_modify(|changes| {
            object["metadata"]["resourceVersion"] = (changes.len() + 2).to_string().into();
            changes.push((resource, format!("{}\n", json!({ "type": "MODIFIED", "object": object }))));
        });
    }

    async fn report_nodes(self: Arc<Self>) {
        let mut reports = tokio::time::interval(NODE_REPORTS / self.machines.len() as u32);
        for machine in self.machines.iter().cycle() {
            reports.tick().await;
            self.change("nodes", objects::node(machine));
        }
    }

    fn list(&self, resource: &str, from: usize, limit: usize) -> Value {
        let (nodes, pods) = (self.machines.len(), self.machines.len() * PODS_PER_NODE);
        let (count, make): (usize, &dyn Fn(usize) -> Value) = match resource {
            "nodes" => (nodes, &|at| objects::node(&self.machines[at])),
            "pods" => (pods, &|at| objects::running_pod(at, &self.machines[at % nodes].name)),
            "replicasets" => (pods.div_ceil(PODS_PER_OWNER), &objects::replica_set),
            "capacitypools" => (1, &|_| self.pool.lock().unwrap().clone()),
            _ => (0, &|_| Value::Null),
        };
        let end = count.min(from.saturating_add(limit));
        let more = if end < count { end.to_string() } else { String::new() };
        let version = (self.changes.borrow().len() + 1).to_string();
        json!({ "metadata": { "resourceVersion": version, "continue": more }, "items": (from..end).map(make).collect::<Vec<_>>() })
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
    let resource = uri.path().rsplit('/').next().unwrap_or_default();
    let number = |key: &str, usual: usize| query.get(key).and_then(|text| text.parse().ok()).unwrap_or(usual);
    if method != Method::GET {
        server.writes.fetch_add(1, Relaxed);
    }
    if resource == "status" {
        let mut pool = server.pool.lock().unwrap();
        if method != Method::GET {
            pool["status"] = serde_json::from_str::<Value>(&body).unwrap()["status"].take();
            server.change("capacitypools", pool.clone());
        }
        Json(pool.clone()).into_response()
    } else if method != Method::GET {
        body.into_response()
    } else if query.contains_key("watch") {
        let term = Duration::from_secs(number("timeoutSeconds", 300) as u64);
        server.watch(resource.to_owned(), number("resourceVersion", 1), term).into_response()
    } else {
        Json(server.list(resource, number("continue", 0), number("limit", usize::MAX))).into_response()
    }
}
