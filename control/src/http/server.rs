//! The serving side, and its tokens.

use std::convert::Infallible;

use anyhow::{Context, Result};
use axum::Router;
use axum::extract::Request;
use axum::http::{StatusCode, header};
use axum::serve::Listener;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use subtle::ConstantTimeEq;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpListener;

use super::{Refusal, SILENCE_LIMIT};

/// Serves without TLS, as a local run does.
pub async fn serve_plainly(mut listener: TcpListener, routes: Router) -> Infallible {
    loop {
        let (stream, _) = Listener::accept(&mut listener).await;
        if stream.set_nodelay(true).is_ok() {
            tokio::spawn(converse(stream, routes.clone()));
        }
    }
}

pub(super) async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    routes: Router,
) {
    // A client that hangs up or talks nonsense is its own problem.
    let _ = hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(SILENCE_LIMIT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
        .with_upgrades()
        .await;
}

/// 256 random bits, in hexadecimal.
pub fn secret() -> Result<String> {
    let bytes = ring::rand::generate::<[u8; 32]>(&ring::rand::SystemRandom::new());
    let bytes = bytes.ok().context("the system gives no random numbers")?.expose();
    Ok(bytes.map(|byte| format!("{byte:02x}")).concat())
}

pub fn bears(request: &Request, token: &str) -> bool {
    let header = request.headers().get(header::AUTHORIZATION);
    let offered = header.and_then(|value| value.as_bytes().strip_prefix(b"Bearer "));
    offered.is_some_and(|offered| offered.ct_eq(token.as_bytes()).into())
}

pub fn unauthorized() -> Refusal {
    let message = "this needs the cluster's token, as `Authorization: Bearer TOKEN`";
    Refusal::new(StatusCode::UNAUTHORIZED, message)
}
