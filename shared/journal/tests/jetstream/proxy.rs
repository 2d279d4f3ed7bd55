//! A proxy between a client and NATS that drops acks on demand.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::SeqCst},
};

use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader},
    net::{
        TcpListener, TcpStream,
        tcp::{OwnedReadHalf, OwnedWriteHalf},
    },
};

use crate::support::JOURNAL;

pub(crate) struct Proxy {
    pub url: String,
    /// How many of the journal's next acks are to be lost.
    pub to_lose: Arc<AtomicUsize>,
}

impl Proxy {
    pub(crate) async fn start(urls: Vec<String>) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy = Self { url: format!("nats://{}", listener.local_addr().unwrap()), to_lose: Arc::default() };
        let to_lose = proxy.to_lose.clone();
        tokio::spawn(async move {
            for url in urls.iter().cycle() {
                let (client, _) = listener.accept().await.unwrap();
                if let Ok(server) = TcpStream::connect(url.trim_start_matches("nats://")).await {
                    tokio::spawn(relay(client, server, to_lose.clone()));
                }
            }
        });
        proxy
    }
}

async fn relay(client: TcpStream, server: TcpStream, to_lose: Arc<AtomicUsize>) -> std::io::Result<()> {
    client.set_nodelay(true)?;
    server.set_nodelay(true)?;
    let ((mut from_client, to_client), (from_server, mut to_server)) = (client.into_split(), server.into_split());
    tokio::select! {
        copied = tokio::io::copy(&mut from_client, &mut to_server) => copied.map(drop),
        filtered = filter(from_server, to_client, &to_lose) => filtered,
    }
}

async fn filter(server: OwnedReadHalf, mut client: OwnedWriteHalf, to_lose: &AtomicUsize) -> std::io::Result<()> {
    let mut server = BufReader::new(server);
    let ack = format!("{{\"stream\":\"{JOURNAL}\"");
    loop {
        let mut line = String::new();
        if server.read_line(&mut line).await? == 0 {
            return Ok(());
        }
        let mut body = Vec::new();
        if line.starts_with("MSG") || line.starts_with("HMSG") {
            body.resize(line.split_whitespace().last().unwrap().parse::<usize>().unwrap() + 2, 0);
            server.read_exact(&mut body).await?;
        }
        if body.starts_with(ack.as_bytes()) && to_lose.try_update(SeqCst, SeqCst, |left| left.checked_sub(1)).is_ok() {
            continue;
        }
        // The client must not learn the servers' own addresses, or it would bypass the proxy.
        let line = line.replace("connect_urls", "hidden_urls");
        client.write_all(&[line.as_bytes(), &body].concat()).await?;
    }
}
