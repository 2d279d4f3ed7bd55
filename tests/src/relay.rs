//! A proxy to the API server that can hang: connections stay open, and nothing comes back.

use std::path::{Path, PathBuf};

use tokio::{
    io::{AsyncReadExt, AsyncWriteExt},
    net::{TcpListener, TcpStream},
    sync::watch,
    task::JoinHandle,
};

pub struct Relay {
    /// The same credentials, with the relay as the server.
    pub kubeconfig: PathBuf,
    hung: watch::Sender<bool>,
    listener: JoinHandle<()>,
}

impl Relay {
    pub async fn to_api_server(direct: &Path) -> Self {
        let text = std::fs::read_to_string(direct).unwrap();
        let (_, after_scheme) = text.split_once("https://").unwrap();
        let server: String = after_scheme.chars().take_while(|c| c.is_ascii_digit() || ".:".contains(*c)).collect();
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let kubeconfig = direct.with_extension("relayed");
        std::fs::write(&kubeconfig, text.replace(&server, &listener.local_addr().unwrap().to_string())).unwrap();

        let (hung, watching) = watch::channel(false);
        let listener = tokio::spawn(async move {
            while let Ok((client, _)) = listener.accept().await {
                tokio::spawn(relay(client, server.clone(), watching.clone()));
            }
        });
        Self { kubeconfig, hung, listener }
    }

    pub fn hang(&self, hung: bool) {
        self.hung.send_replace(hung);
    }
}

impl Drop for Relay {
    fn drop(&mut self) {
        self.listener.abort();
    }
}

async fn relay(mut client: TcpStream, server: String, mut hung: watch::Receiver<bool>) -> anyhow::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    let ((mut from_client, mut to_client), (mut from_server, mut to_server)) = (client.split(), server.split());
    let replies = async {
        let mut buffer = vec![0; 16 << 10];
        while let length @ 1.. = from_server.read(&mut buffer).await? {
            hung.wait_for(|hung| !hung).await?;
            to_client.write_all(&buffer[..length]).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = replies => ended,
        ended = tokio::io::copy(&mut from_client, &mut to_server) => Ok(ended.map(drop)?),
    }
}
