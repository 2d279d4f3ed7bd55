//! A credit service on loopback, by `schemas/credits.proto`. It shares no types with the client.
//!
//! It answers on bare `h2`: tonic's server would be no shorter without generated code, and is a large feature to build.

use std::sync::{Arc, Mutex};

use anyhow::Result;
use axum::{
    body::Bytes,
    http::{HeaderMap, Request, Response},
};
use h2::{RecvStream, server::SendResponse};
use prost::Message;
use tokio::{
    net::{TcpListener, TcpStream},
    task::JoinSet,
};

use crate::{Port, lock};

const METHOD: &str = "/loadline.credits.v1.CreditService/CheckQuota";

#[derive(Clone, PartialEq, Message)]
pub struct CheckQuotaRequest {
    #[prost(string, tag = "1")]
    pub project_id: String,
    #[prost(int32, tag = "2")]
    pub resource_type: i32,
    #[prost(int32, tag = "3")]
    pub quantity: i32,
    #[prost(int64, tag = "4")]
    pub estimated_cost: i64,
    #[prost(string, tag = "5")]
    pub org_id: String,
}

#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub enum Behaviour {
    #[default]
    Allows,
    Refuses,
    /// Never answers for the project `shop`, and allows any other.
    Hangs,
    Errs,
}

#[derive(Default)]
pub struct CreditState {
    pub behaviour: Behaviour,
    pub requests: Vec<CheckQuotaRequest>,
}

/// Dropping it closes every connection.
pub struct CreditServer {
    _tasks: JoinSet<()>,
}

impl CreditServer {
    pub async fn start(port: &Port, credit_state: &Arc<Mutex<CreditState>>) -> Result<Self> {
        let (listener, credit_state) = (TcpListener::bind(port.address()).await?, Arc::clone(credit_state));
        let mut tasks = JoinSet::new();
        tasks.spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((stream, _)) = listener.accept().await {
                connections.spawn(serve(stream, Arc::clone(&credit_state)));
            }
        });
        Ok(Self { _tasks: tasks })
    }
}

async fn serve(stream: TcpStream, credit_state: Arc<Mutex<CreditState>>) -> Option<()> {
    let (mut connection, mut calls) = (h2::server::handshake(stream).await.ok()?, JoinSet::new());
    loop {
        let (request, reply) = connection.accept().await?.ok()?;
        calls.spawn(answer(request, reply, Arc::clone(&credit_state)));
    }
}

async fn answer(
    mut request: Request<RecvStream>,
    mut reply: SendResponse<Bytes>,
    credit_state: Arc<Mutex<CreditState>>,
) -> Option<()> {
    let mut body = Vec::new();
    while let Some(chunk) = request.body_mut().data().await {
        body.extend(chunk.ok()?);
    }
    let check = CheckQuotaRequest::decode(body.get(5..).filter(|_| request.uri().path() == METHOD)?).ok()?;
    let behaviour = {
        let mut credit_state = lock(&credit_state);
        credit_state.requests.push(check.clone());
        credit_state.behaviour
    };
    let head = Response::builder().header("content-type", "application/grpc");
    let framed: &[u8] = match behaviour {
        Behaviour::Hangs if check.project_id == "shop" => std::future::pending().await,
        Behaviour::Errs => {
            return reply.send_response(head.header("grpc-status", "13").body(()).ok()?, true).ok().map(drop);
        }
        // A refusal with no reason is the empty message.
        Behaviour::Refuses => &[0, 0, 0, 0, 0],
        Behaviour::Allows | Behaviour::Hangs => &[0, 0, 0, 0, 2, 0x08, 1],
    };
    let mut stream = reply.send_response(head.body(()).ok()?, false).ok()?;
    stream.send_data(Bytes::from_static(framed), false).ok()?;
    stream.send_trailers(HeaderMap::from_iter([("grpc-status".parse().ok()?, "0".parse().ok()?)])).ok()
}
