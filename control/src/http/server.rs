//! Taking connections, and speaking HTTP on them.

use std::convert::Infallible;
use std::io;
use std::sync::Arc;

use axum::Router;
use axum::serve::Listener;
use hyper_util::rt::{TokioIo, TokioTimer};
use hyper_util::service::TowerToHyperService;
use rustix::process::{Resource, getrlimit};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::Semaphore;

use super::SILENCE_LIMIT;

const MOST_CONNECTIONS: u64 = 10_000;

/// Serves without TLS, as a local run does.
pub async fn serve_plainly(listener: TcpListener, routes: Router) -> Infallible {
    accept(listener, |stream| converse(stream, routes.clone())).await
}

/// Gives each connection a task. Beyond a limit they wait in the kernel's queue, since anyone can
/// open them, and the process needs descriptors for its own work.
pub(super) async fn accept<F: Future<Output = io::Result<()>> + Send + 'static>(
    mut listener: TcpListener,
    attend: impl Fn(TcpStream) -> F,
) -> Infallible {
    // A local run may have two servers.
    let share = getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX) / 3;
    let places = Arc::new(Semaphore::new(share.min(MOST_CONNECTIONS) as usize));
    loop {
        let place = places.clone().acquire_owned().await;
        let (stream, _) = Listener::accept(&mut listener).await;
        if stream.set_nodelay(true).is_ok() {
            let conversation = attend(stream);
            tokio::spawn(async move {
                // A client that hangs up or talks nonsense is its own problem.
                let _ = conversation.await;
                drop(place);
            });
        }
    }
}

pub(super) async fn converse(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    routes: Router,
) -> io::Result<()> {
    hyper::server::conn::http1::Builder::new()
        .timer(TokioTimer::new())
        .header_read_timeout(SILENCE_LIMIT)
        .serve_connection(TokioIo::new(stream), TowerToHyperService::new(routes))
        .with_upgrades()
        .await
        .map_err(io::Error::other)
}
