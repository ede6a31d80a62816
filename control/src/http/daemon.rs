//! A daemon's server, which speaks TLS.

use std::convert::Infallible;

use crate::inquiry::Tunnel;
use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::response::IntoResponse;
use axum::serve::Listener;
use hyper_util::rt::TokioIo;
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::server::converse;
use super::{SILENCE_LIMIT, bears, unauthorized};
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

    pub async fn serve(mut self, routes: Router) -> Infallible {
        loop {
            let (stream, _) = Listener::accept(&mut self.listener).await;
            tokio::spawn(admit(stream, self.tls.clone(), routes.clone()));
        }
    }
}

async fn admit(stream: TcpStream, tls: TlsAcceptor, routes: Router) -> std::io::Result<()> {
    stream.set_nodelay(true)?;
    let mut first = [0];
    timeout(SILENCE_LIMIT, stream.peek(&mut first)).await??;
    if first != [TLS_HANDSHAKE] && stream.peer_addr()?.ip().is_loopback() {
        converse(stream, routes).await;
    } else {
        converse(timeout(SILENCE_LIMIT, tls.accept(stream)).await??, routes).await;
    }
    Ok(())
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

/// Shuts `routes` to every request that carries none of `tokens`.
pub fn require_token(routes: Router, tokens: &[&str]) -> Router {
    let accepted: Vec<String> = tokens.iter().map(|&token| token.into()).collect();
    routes.route_layer(from_fn(move |request: Request, next: Next| {
        let allowed = accepted.iter().any(|token| bears(&request, token));
        async move { if allowed { Ok(next.run(request).await) } else { Err(unauthorized()) } }
    }))
}
