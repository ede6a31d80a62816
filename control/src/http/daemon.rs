//! A daemon's server, which speaks TLS.

use std::convert::Infallible;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::response::IntoResponse;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::SILENCE_LIMIT;
use super::server::{accept, converse};
use crate::inquiry::Tunnel;
use crate::nodes::{Address, Identity};

/// The first byte of every TLS connection, and of no HTTP request.
const TLS_HANDSHAKE: u8 = 0x16;

pub struct Server {
    listener: TcpListener,
    tls: TlsAcceptor,
}

impl Server {
    pub async fn bind(address: &Address, identity: &Identity) -> Result<Self> {
        let listener = TcpListener::bind(address.to_bind())
            .await
            .with_context(|| format!("cannot listen on {address}"))?;
        Ok(Self { listener, tls: crate::tls::acceptor(identity, None)? })
    }

    pub async fn serve(self, routes: Router) -> Infallible {
        accept(self.listener, |stream| admit(stream, self.tls.clone(), routes.clone())).await
    }
}

async fn admit(stream: TcpStream, tls: TlsAcceptor, routes: Router) -> std::io::Result<()> {
    let mut first = [0];
    timeout(SILENCE_LIMIT, stream.peek(&mut first)).await??;
    if first != [TLS_HANDSHAKE] && stream.peer_addr()?.ip().is_loopback() {
        converse(stream, routes).await
    } else {
        converse(timeout(SILENCE_LIMIT, tls.accept(stream)).await??, routes).await
    }
}

/// What a tunnel's connection is upgraded to.
pub(super) const TUNNEL_PROTOCOL: &str = "squall-tunnel";

/// Joins the request's connection to a tunnel, until either ends.
pub fn splice(request: Request, mut tunnel: Tunnel) -> impl IntoResponse {
    tokio::spawn(async move {
        let mut asker = TokioIo::new(hyper::upgrade::on(request).await?);
        anyhow::Ok(tokio::io::copy_bidirectional(&mut asker, &mut tunnel).await?)
    });
    (
        StatusCode::SWITCHING_PROTOCOLS,
        [(header::CONNECTION, "upgrade"), (header::UPGRADE, TUNNEL_PROTOCOL)],
    )
}
