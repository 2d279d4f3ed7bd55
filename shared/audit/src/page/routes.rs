//! Serves the page's files and its two API endpoints.

use std::{
    sync::{Arc, PoisonError},
    time::Duration,
};

use anyhow::{Context, Result, anyhow};
use axum::{
    Json, Router,
    extract::{Query, Request, State},
    http::{HeaderValue, StatusCode, header},
    middleware::{self, Next},
    response::{IntoResponse, Response},
    routing::get,
};
use loadline_types::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::sync::Semaphore;

use super::{
    access::Access,
    forecast::{LoadPoint, load_points},
    history::{Entry, FollowedJournal, Mark, Point},
    nodes::Fleet,
    panels::{self, Autoscaler, Blocker},
    search::{Found, search},
};
use crate::{
    explain::{Explanation, explain},
    overview::{Cost, Leases, Overview},
};

const SCRIPT: &str = "text/javascript; charset=utf-8";
const FILES: [(&str, &str, &str); 9] = [
    ("/", "text/html; charset=utf-8", include_str!("assets/index.html")),
    ("/icon.svg", "image/svg+xml", include_str!("assets/icon.svg")),
    ("/style.css", "text/css; charset=utf-8", include_str!("assets/style.css")),
    ("/main.js", SCRIPT, include_str!("assets/main.js")),
    ("/api.js", SCRIPT, include_str!("assets/api.js")),
    ("/chart.js", SCRIPT, include_str!("assets/chart.js")),
    ("/dom.js", SCRIPT, include_str!("assets/dom.js")),
    ("/fleet.js", SCRIPT, include_str!("assets/fleet.js")),
    ("/panels.js", SCRIPT, include_str!("assets/panels.js")),
];
/// The browser itself then refuses any outside request, and any script that is not one of these files.
const POLICY: &str = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; \
                      base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'";
const ENTRIES_SHOWN: usize = 200;
/// A long poll returns at least this often, so that the ages on the page advance.
const LONGEST_WAIT: Duration = Duration::from_secs(5);

struct AppState {
    clusters: Vec<Arc<FollowedJournal>>,
    access: Access,
    /// Limits concurrent queries about the past, since each builds a state of its own.
    history_permits: Semaphore,
}

#[derive(Deserialize)]
struct Params {
    cluster: Option<String>,
    at: Option<Timestamp>,
    /// Wait for a version other than this one.
    after: Option<String>,
    subject: Option<String>,
    near: Option<Timestamp>,
    search: Option<String>,
    /// How many entries of the timeline to give.
    entries: Option<usize>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct View {
    clusters: Vec<String>,
    version: String,
    live: bool,
    caught_up: bool,
    trouble: Option<String>,
    /// When NATS last answered, if it does not now. The view is then of that moment.
    silent_since: Option<Timestamp>,
    /// The end of the chart.
    present: Timestamp,
    overview: Overview,
    fleet: Fleet,
    points: Vec<Point>,
    marks: Vec<Mark>,
    load: Vec<LoadPoint>,
    timeline: Vec<Entry>,
    has_earlier_entries: bool,
    found: Found,
    blockers: Vec<Blocker>,
    autoscalers: Vec<Autoscaler>,
    /// Only for the present of a dry run.
    would: Option<Would>,
}

#[derive(Serialize)]
struct Would {
    remove: usize,
    buy: usize,
    saving: Cost,
}

struct ApiError(anyhow::Error);

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        (StatusCode::UNPROCESSABLE_ENTITY, format!("{:#}", self.0)).into_response()
    }
}

pub(super) fn router(clusters: Vec<Arc<FollowedJournal>>, access: Access) -> Router {
    let app = Arc::new(AppState { clusters, access, history_permits: Semaphore::new(2) });
    let mut router = Router::new()
        .route("/api/view", get(async |State(app), Query(params)| view(app, params).await.map(Json).map_err(ApiError)))
        .route(
            "/api/explain",
            get(async |State(app), Query(params)| why(app, params).await.map(Json).map_err(ApiError)),
        );
    for (path, kind, body) in FILES {
        router = router.route(path, get(async move || ([(header::CONTENT_TYPE, kind)], body)));
    }
    router.layer(middleware::from_fn_with_state(app.clone(), guard)).with_state(app)
}

/// The files hold no data, and must load for the page to ask for the token.
async fn guard(State(app): State<Arc<AppState>>, request: Request, next: Next) -> Response {
    let is_file = FILES.iter().any(|(path, ..)| *path == request.uri().path());
    let mut response = match app.access.check(request.headers()) {
        Err(refusal) if !is_file => refusal.into_response(),
        _ => next.run(request).await,
    };
    let headers = [
        (header::CONTENT_SECURITY_POLICY, POLICY),
        (header::X_CONTENT_TYPE_OPTIONS, "nosniff"),
        (header::REFERRER_POLICY, "no-referrer"),
        (header::CACHE_CONTROL, "no-store"),
    ];
    response.headers_mut().extend(headers.map(|(name, value)| (name, HeaderValue::from_static(value))));
    response
}

impl AppState {
    fn cluster(&self, name: Option<&str>) -> Result<Arc<FollowedJournal>> {
        let found = self.clusters.iter().find(|it| name.is_none_or(|name| it.journal.cluster == name));
        found.cloned().context("there is no such cluster")
    }
}

async fn view(app: Arc<AppState>, params: Params) -> Result<View> {
    let cluster = app.cluster(params.cluster.as_deref())?;
    let mut changed = cluster.changed.subscribe();
    if let Some(after) = params.after {
        // A timeout is the usual end of a long poll.
        let _ = tokio::time::timeout(LONGEST_WAIT, changed.wait_for(|version| version.to_string() != after)).await;
    }
    let version = changed.borrow().to_string();
    let _permit = if params.at.is_some() { Some(app.history_permits.acquire().await?) } else { None };
    let past = if params.at.is_some() { Some(cluster.journal.state(params.at).await?) } else { None };
    let history = cluster.history.clone().read_owned().await;
    let clusters = app.clusters.iter().map(|it| it.journal.cluster.clone()).collect();
    let build = move || {
        let (journal, unknown) = (&cluster.journal, Leases::new());
        let silent_since = history.silent_since().filter(|_| journal.live().is_some());
        let present = match silent_since {
            None if history.caught_up => journal.present(&history.state),
            _ => history.state.now().max(silent_since.unwrap_or_default()),
        };
        let (state, now, leases) = match &past {
            Some((state, now)) => (state, *now, &unknown),
            None => (&history.state, present, &history.leases),
        };
        let mut palette = cluster.palette.lock().unwrap_or_else(PoisonError::into_inner).clone();
        palette.update(state);
        if past.is_none() && history.caught_up {
            cluster.palette.lock().unwrap_or_else(PoisonError::into_inner).clone_from(&palette);
        }
        let mut entries = history.timeline.iter().rev().filter(|entry| entry.now <= now);
        let would = |(remove, buy, saving)| Would { remove, buy, saving: Cost::of(saving, state) };
        View {
            clusters,
            version,
            live: journal.live().is_some(),
            caught_up: history.caught_up,
            trouble: history.trouble.clone(),
            silent_since,
            present,
            overview: Overview::of(&journal.cluster, state, now, leases),
            fleet: Fleet::of(state, now, palette),
            points: history.points.clone(),
            marks: history.marks(present),
            load: load_points(&history.state, history.start().unwrap_or(present), present),
            timeline: entries.by_ref().take(params.entries.unwrap_or(ENTRIES_SHOWN)).cloned().collect(),
            has_earlier_entries: entries.next().is_some(),
            found: search(state, params.search.as_deref().unwrap_or_default()),
            blockers: panels::blockers(state),
            autoscalers: panels::autoscalers(state),
            would: history.dry_run.filter(|_| past.is_none()).map(would),
        }
    };
    Ok(tokio::task::spawn_blocking(build).await?)
}

async fn why(app: Arc<AppState>, params: Params) -> Result<Explanation> {
    let cluster = app.cluster(params.cluster.as_deref())?;
    let subject = params.subject.unwrap_or_default().parse().map_err(|why: String| anyhow!(why))?;
    let _permit = app.history_permits.acquire().await?;
    explain(&cluster.journal, &subject, params.at, params.near).await
}
