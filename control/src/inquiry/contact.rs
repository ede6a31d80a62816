//! The asker's end of an inquiry, on the worker's host.

use std::fs::File;
use std::os::unix::net::UnixStream;
use std::path::PathBuf;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use serde::de::DeserializeOwned;
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt};

use super::answering::{attend, socket};
use super::{Answer, Answerer, Inquiry};
use crate::http::REPLY_BYTES;
use crate::nodes::{decode, encode};

/// A connection to a worker on any host, on which no inquiry has been put yet.
pub(crate) type Tunnel = Box<dyn Duplex>;

pub(crate) trait Duplex: AsyncRead + AsyncWrite + Send + Unpin {}

impl<T: AsyncRead + AsyncWrite + Send + Unpin> Duplex for T {}

/// The way to a worker on this host.
pub enum Contact {
    /// It is in this process.
    Here(Arc<Answerer>),
    /// It [`serve`](super::serve)s this directory.
    Directory(PathBuf),
}

impl Contact {
    pub(crate) async fn ask<T: DeserializeOwned>(&self, inquiry: &Inquiry) -> Result<Answer<T>> {
        decode(&self.relay(encode(inquiry)).await?)
    }

    /// Passes on an inquiry's line, and returns the answer as it came.
    pub(crate) async fn relay(&self, mut inquiry: Vec<u8>) -> Result<Vec<u8>> {
        let mut stream = self.tunnel().await?;
        let mut answer = Vec::new();
        inquiry.push(b'\n');
        stream.write_all(&inquiry).await?;
        let read = stream.take(REPLY_BYTES as u64).read_to_end(&mut answer).await;
        ensure!(read.is_ok_and(|bytes| bytes > 0), "it stopped before it had answered");
        Ok(answer)
    }

    pub(crate) async fn tunnel(&self) -> Result<Tunnel> {
        Ok(Box::new(self.connect().await.ok().context("it is not running")?))
    }

    async fn connect(&self) -> std::io::Result<tokio::net::UnixStream> {
        match self {
            Self::Directory(path) => {
                tokio::net::UnixStream::connect(socket(&File::open(path)?)).await
            }
            Self::Here(answer) => {
                let (near, far) = UnixStream::pair()?;
                attend(far, answer.clone())?;
                near.set_nonblocking(true)?;
                near.try_into()
            }
        }
    }
}
