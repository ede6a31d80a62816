//! The serving side.

use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::middleware::{Next, from_fn};
use axum::serve::Listener;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::time::timeout;
use tokio_rustls::TlsAcceptor;

use super::{PREFIX, Refusal, SILENCE_LIMIT};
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
        let routes = Router::new().nest(PREFIX, routes);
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

async fn converse(stream: impl AsyncRead + AsyncWrite + Unpin, routes: Router) {
    // A client that hangs up or talks nonsense is its own problem.
    let _ = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(SILENCE_LIMIT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
        .await;
}

/// Shuts `routes` to every request that carries none of `tokens`.
pub fn require_token(routes: Router, tokens: &[&str]) -> Router {
    let accepted: Arc<[String]> = tokens.iter().map(|token| format!("Bearer {token}")).collect();
    routes.route_layer(from_fn(move |request: Request, next: Next| {
        let offered =
            request.headers().get(header::AUTHORIZATION).map_or(&[][..], |value| value.as_bytes());
        let allowed = accepted.iter().any(|token| token.as_bytes().ct_eq(offered).into());
        async move {
            if !allowed {
                let message = "this needs the cluster's token, as `Authorization: Bearer TOKEN`";
                return Err(Refusal::new(StatusCode::UNAUTHORIZED, message));
            }
            Ok(next.run(request).await)
        }
    }))
}
