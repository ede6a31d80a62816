//! TLS to ZooKeeper.
//!
//! The client library's own TLS would make every job compile a second cryptography library, in C.
//! So the client talks to a loopback port instead, one for each server, and the bytes go on from
//! there in TLS. The relay adds no credentials: another local user gains nothing by connecting to
//! it.

use std::sync::{Arc, Once};

use anyhow::Result;
use tokio::net::{TcpListener, TcpStream};
use tokio::task::JoinSet;
use tracing::warn;

use crate::nodes::Address;
use crate::tls::Connector;

pub struct Relay {
    /// What the client connects to in place of the servers.
    pub entrances: Vec<Address>,
    _listeners: JoinSet<()>,
}

impl Relay {
    pub async fn open(servers: &[Address], authority: &str) -> Result<Self> {
        let connector = Connector::trusting(authority)?;
        let mut listeners = JoinSet::new();
        let mut entrances = Vec::new();
        for server in servers {
            let listener = TcpListener::bind("127.0.0.1:0").await?;
            entrances
                .push(Address { host: "127.0.0.1".into(), port: listener.local_addr()?.port() });
            let (connector, server) = (connector.clone(), server.clone());
            let complaint = Arc::new(Once::new());
            listeners.spawn(async move {
                while let Ok((client, _)) = listener.accept().await {
                    // Not tied to the relay's life: a dropped client still has its session to
                    // close.
                    tokio::spawn(forward(
                        client,
                        connector.clone(),
                        server.clone(),
                        complaint.clone(),
                    ));
                }
            });
        }
        Ok(Self { entrances, _listeners: listeners })
    }
}

async fn forward(
    mut client: TcpStream,
    connector: Connector,
    server: Address,
    complaint: Arc<Once>,
) {
    const PATIENCE: std::time::Duration = std::time::Duration::from_secs(5);
    let _ = client.set_nodelay(true);
    match tokio::time::timeout(PATIENCE, connector.connect(&server, &server.host)).await {
        Ok(Ok(stream)) => {
            let (mut from_client, mut to_client) = client.split();
            let (mut from_server, mut to_server) = tokio::io::split(stream);
            // Either side's end ends both: a server that is cut off would never answer a half
            // close.
            tokio::select! {
                _ = tokio::io::copy(&mut from_client, &mut to_server) => {}
                _ = tokio::io::copy(&mut from_server, &mut to_client) => {}
            }
        }
        Ok(Err(error)) => {
            complaint.call_once(|| warn!("no TLS connection to ZooKeeper at {server}: {error:#}"))
        }
        Err(_) => complaint.call_once(|| warn!("no answer from ZooKeeper at {server}")),
    }
}
