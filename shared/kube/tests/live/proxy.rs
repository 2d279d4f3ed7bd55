//! A TCP proxy on loopback that can stop forwarding one connection without closing it.

use std::sync::{
    Arc, Mutex,
    atomic::{AtomicBool, Ordering},
};

use tokio::{
    io::{self, AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::oneshot,
};

type Trap = Arc<Mutex<Option<oneshot::Sender<()>>>>;

pub(crate) struct Proxy {
    pub(crate) address: String,
    trap: Trap,
    shut: Arc<AtomicBool>,
}

impl Proxy {
    pub(crate) async fn to(server: &str) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let proxy =
            Self { address: listener.local_addr().unwrap().to_string(), trap: Trap::default(), shut: Arc::default() };
        let (server, trap, shut) = (server.to_owned(), proxy.trap.clone(), proxy.shut.clone());
        tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                if !shut.load(Ordering::SeqCst) {
                    tokio::spawn(forward(client, server.clone(), trap.clone()));
                }
            }
        });
        proxy
    }

    /// While it is shut, it closes new connections.
    pub(crate) fn shut(&self, shut: bool) {
        self.shut.store(shut, Ordering::SeqCst);
    }

    /// Returns once the next connection that carries a request has gone silent for good.
    pub(crate) async fn hang_one(&self) {
        let (sender, sprung) = oneshot::channel();
        *self.trap.lock().unwrap() = Some(sender);
        sprung.await.unwrap();
    }
}

async fn forward(client: TcpStream, server: String, trap: Trap) -> io::Result<()> {
    let (mut from_client, mut to_client) = client.into_split();
    let (mut from_server, mut to_server) = TcpStream::connect(server).await?.into_split();
    let requests = async {
        let mut buffer = [0; 4_096];
        loop {
            let length = from_client.read(&mut buffer).await?;
            if length == 0 {
                return Ok(None);
            }
            // A shorter write is TLS saying goodbye.
            if let Some(sprung) = trap.lock().unwrap().take_if(|_| length > 100) {
                return io::Result::Ok(Some(sprung));
            }
            to_server.write_all(&buffer[..length]).await?;
        }
    };
    let sprung = tokio::select! {
        sprung = requests => sprung?,
        _ = io::copy(&mut from_server, &mut to_client) => None,
    };
    if let Some(sprung) = sprung {
        sprung.send(()).unwrap();
        io::copy(&mut from_client, &mut io::sink()).await?;
    }
    Ok(())
}
