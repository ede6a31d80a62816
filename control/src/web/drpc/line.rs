//! A connection to one spout task, which carries many calls at once.

use std::collections::HashMap;
use std::mem;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use axum::body::Bytes;
use axum::http::StatusCode;
use squall_dataplane::call::{Frame, QUEUE_SIZE, Status, Terms};
use tokio::io::{AsyncBufReadExt, AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader};
use tokio::sync::{Notify, OwnedSemaphorePermit, Semaphore, oneshot};
use tokio::task::AbortHandle;
use tokio::time::timeout;

use super::unavailable;
use crate::http::Refusal;
use crate::inquiry::{Answer, Inquiry, Tunnel};
use crate::nodes::{decode, encode};
use crate::web::Outcome;

/// What the arguments of a line's open calls may take. Each counts as at least its share of this.
const BUDGET_BYTES: usize = 64 << 20;
const READ_BYTES: usize = 16 << 10;
/// A task that is this late with its own timeout has frozen, or is cut off.
const GRACE: Duration = Duration::from_secs(2);

pub struct Line {
    terms: Terms,
    budget: Arc<Semaphore>,
    exchange: Arc<Exchange>,
    carrier: AbortHandle,
}

#[derive(Default)]
struct Exchange {
    calls: Mutex<Calls>,
    has_unsent: Notify,
}

#[derive(Default)]
struct Calls {
    /// A call keeps its place until the task has answered, even if its caller has hung up.
    open: HashMap<u64, (oneshot::Sender<Outcome<String>>, OwnedSemaphorePermit)>,
    count: u64,
    unsent: Vec<u8>,
}

impl Line {
    /// Asks the worker at the tunnel's end for the `nth` of its tasks of a spout.
    pub async fn open(tunnel: Tunnel, spout: String, nth: usize) -> Result<Self> {
        let (mut tunnel, mut answer) = (BufReader::new(tunnel), Vec::new());
        tunnel.write_all(&[encode(&Inquiry::Calls { spout, nth }), b"\n".into()].concat()).await?;
        tunnel.flush().await?;
        ensure!(tunnel.read_until(b'\n', &mut answer).await? > 0, "its worker has stopped");
        let terms = decode::<Answer<Terms>>(&answer)?.outcome.map_err(|why| anyhow!(why))?;

        let (budget, exchange) =
            (Arc::new(Semaphore::new(BUDGET_BYTES)), Arc::<Exchange>::default());
        let (places, shared) = (budget.clone(), exchange.clone());
        let carrier = tokio::spawn(async move {
            let (reader, writer) = tokio::io::split(tunnel.into_inner());
            let _ = tokio::try_join!(shared.receive(reader), shared.send(writer));
            places.close();
            shared.calls().open.clear();
        });
        Ok(Self { terms, budget, exchange, carrier: carrier.abort_handle() })
    }

    pub fn is_open(&self) -> bool {
        !self.budget.is_closed()
    }

    pub fn room(&self) -> usize {
        self.budget.available_permits()
    }

    /// Takes a place for a call with so many bytes of arguments.
    pub fn reserve(&self, bytes: usize) -> Outcome<OwnedSemaphorePermit> {
        let (size, mib) = (self.terms.queue_size, BUDGET_BYTES >> 20);
        let weight = bytes.max(BUDGET_BYTES / size) as u32;
        self.budget.clone().try_acquire_many_owned(weight).map_err(|_| {
            let message = format!(
                "the function is busy: each of its tasks takes {size} calls at once ({QUEUE_SIZE}), or {mib} MiB"
            );
            Refusal::new(StatusCode::TOO_MANY_REQUESTS, message)
        })
    }

    pub async fn call(&self, place: OwnedSemaphorePermit, arguments: Bytes) -> Outcome<String> {
        let (sender, answer) = oneshot::channel();
        {
            let mut calls = self.exchange.calls();
            if !self.is_open() {
                return Err(lost());
            }
            calls.count += 1;
            let number = calls.count;
            Frame { number, status: Status::Ok, body: &arguments }.write(&mut calls.unsent);
            calls.open.insert(number, (sender, place));
        }
        drop(arguments);
        self.exchange.has_unsent.notify_one();
        match timeout(self.terms.timeout + GRACE, answer).await {
            Ok(answer) => answer.unwrap_or_else(|_| Err(lost())),
            Err(_) => {
                self.budget.close();
                Err(Refusal::new(
                    StatusCode::GATEWAY_TIMEOUT,
                    "the function's worker does not answer",
                ))
            }
        }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.carrier.abort();
    }
}

fn lost() -> Refusal {
    unavailable("the function's task stopped or rolled back before it had answered")
}

impl Exchange {
    fn calls(&self) -> MutexGuard<'_, Calls> {
        self.calls.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// The calls that have come since the last write leave in one.
    async fn send(&self, mut writer: impl AsyncWrite + Unpin) -> Result<()> {
        loop {
            self.has_unsent.notified().await;
            let bytes = mem::take(&mut self.calls().unsent);
            writer.write_all(&bytes).await?;
            writer.flush().await?;
        }
    }

    async fn receive(&self, mut reader: impl AsyncRead + Unpin) -> Result<()> {
        let mut unread = Vec::new();
        loop {
            unread.reserve(READ_BYTES);
            ensure!(reader.read_buf(&mut unread).await? > 0, "the task has hung up");
            let mut calls = self.calls();
            Frame::drain(&mut unread, |answer| {
                if let Some((caller, _)) = calls.open.remove(&answer.number) {
                    let _ = caller.send(outcome(answer));
                }
            })?;
        }
    }
}

fn outcome(Frame { status, body, .. }: Frame) -> Outcome<String> {
    let text = String::from_utf8_lossy(body).into_owned();
    match status {
        Status::Ok => Ok(text),
        Status::Failed => Err(Refusal::invalid(text)),
        Status::TimedOut => Err(Refusal::new(StatusCode::GATEWAY_TIMEOUT, text)),
        Status::Unavailable => Err(unavailable(text)),
    }
}
