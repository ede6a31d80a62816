use std::fs::{self, Permissions};
use std::io::{self, ErrorKind};
use std::net::SocketAddr;
use std::os::unix::fs::{FileTypeExt, PermissionsExt};
use std::path::Path;

use futures_util::StreamExt;
use futures_util::stream::FuturesUnordered;
use socket2::{Domain, SockAddr, SockRef, Socket, Type};
use squall_dataplane::{Result, Task, Wire, bail};
use tokio::net::{TcpListener, TcpStream, UnixListener, UnixStream};
use tokio::time::sleep;

use crate::socket::MOST_CONNECTIONS;
use crate::socket::listening::{TRY_AGAIN_AFTER, Tries, resolve};

/// Where a ZeroMQ socket meets its peers: `tcp://HOST:PORT` or `ipc://PATH`.
#[derive(Clone)]
pub struct Endpoint {
    address: String,
    pub(super) binds: bool,
    is_network_trusted: bool,
}

enum Address<'a> {
    Tcp(&'a str),
    Ipc(&'a Path),
}

enum Listener {
    Tcp(TcpListener),
    Ipc(UnixListener),
}

/// An endpoint that is ready to give connections.
pub(super) struct Opened {
    endpoint: Endpoint,
    tries: Tries,
    listener: Option<Socket>,
}

impl Endpoint {
    /// Listens. A TCP address must be loopback, and an `ipc://` socket is open to its owner only.
    pub fn bind(address: impl Into<String>) -> Self {
        Self { address: address.into(), binds: true, is_network_trusted: false }
    }

    /// Connects, as soon as the peer is there and again whenever it has gone.
    pub fn connect(address: impl Into<String>) -> Self {
        Self { binds: false, ..Self::bind(address) }
    }

    /// Allows listening where other hosts can reach it. Whoever does can send or take messages.
    pub fn trusted_network(self, is_trusted: bool) -> Self {
        Self { is_network_trusted: is_trusted, ..self }
    }

    pub(crate) fn check(&self) -> Result {
        self.parse().map(drop)
    }

    pub(super) fn name(&self) -> &str {
        &self.address
    }

    fn parse(&self) -> Result<Address<'_>> {
        let has_port = |it: &str| it.rsplit_once(':').is_some_and(|it| it.1.parse::<u16>().is_ok());
        match self.address.split_once("://") {
            Some(("tcp", address)) if has_port(address) => Ok(Address::Tcp(address)),
            Some(("ipc", path)) if !path.is_empty() => Ok(Address::Ipc(path.as_ref())),
            _ => bail!("{:?} is not tcp://HOST:PORT or ipc://PATH", self.address),
        }
    }

    pub(super) fn open(&self, task: &Task) -> Result<Opened> {
        let mut opened = Opened { endpoint: self.clone(), tries: Tries::default(), listener: None };
        if self.binds { opened.listen(task) } else { self.check() }.map(|()| opened)
    }

    async fn dial(&self) -> Result<Box<dyn Wire>> {
        Ok(match self.parse()? {
            Address::Tcp(address) => tuned(TcpStream::connect(address).await?)?,
            Address::Ipc(path) => Box::new(UnixStream::connect(path).await?),
        })
    }
}

impl Opened {
    fn listen(&mut self, task: &Task) -> Result {
        let bound = match self.endpoint.parse()? {
            Address::Tcp(address) => {
                listen_tcp(resolve(address, self.endpoint.is_network_trusted)?)
            }
            Address::Ipc(path) => listen_ipc(path),
        };
        self.listener = self.tries.judge(bound, &self.endpoint.address, task)?;
        Ok(())
    }

    /// Calls `serve` with each connection, for ever.
    pub async fn serve(
        mut self,
        task: &Task,
        serve: impl AsyncFn(Box<dyn Wire>) -> Result,
    ) -> Result {
        let name = self.endpoint.address.clone();
        let serve = async |wire| {
            if let Err(error) = serve(wire).await {
                task.report_error(error.context(format!("a connection at {name} has ended")));
            }
        };
        if !self.endpoint.binds {
            let mut was_away = false;
            loop {
                match self.endpoint.dial().await {
                    Ok(wire) => (was_away, ()) = (false, serve(wire).await),
                    Err(_) if was_away => {}
                    Err(error) => {
                        tracing::warn!("`{}`: waiting for {name}: {error}", task.component());
                        was_away = true;
                    }
                }
                sleep(TRY_AGAIN_AFTER).await;
            }
        }

        let listener = loop {
            match self.listener.take() {
                Some(socket) => break Listener::new(socket)?,
                None => sleep(TRY_AGAIN_AFTER).await,
            }
            self.listen(task)?;
        };
        let mut serving = FuturesUnordered::new();
        loop {
            // Each takes three descriptors.
            let has_room = serving.len() < MOST_CONNECTIONS / 2;
            tokio::select! {
                Some(()) = serving.next() => {}
                accepted = listener.accept(), if has_room => match accepted {
                    Ok(wire) => serving.push(serve(wire)),
                    Err(error) => {
                        task.report_error(format_args!("cannot accept a connection: {error}"));
                        sleep(TRY_AGAIN_AFTER).await;
                    }
                },
            }
        }
    }
}

impl Listener {
    fn new(socket: Socket) -> io::Result<Self> {
        socket.set_nonblocking(true)?;
        Ok(match socket.local_addr()?.is_unix() {
            true => Self::Ipc(UnixListener::from_std(socket.into())?),
            false => Self::Tcp(TcpListener::from_std(socket.into())?),
        })
    }

    async fn accept(&self) -> io::Result<Box<dyn Wire>> {
        match self {
            Self::Tcp(listener) => tuned(listener.accept().await?.0),
            Self::Ipc(listener) => Ok(Box::new(listener.accept().await?.0)),
        }
    }
}

fn tuned(stream: TcpStream) -> io::Result<Box<dyn Wire>> {
    stream.set_nodelay(true)?;
    SockRef::from(&stream).set_keepalive(true)?;
    Ok(Box::new(stream))
}

fn listen_tcp(address: SocketAddr) -> io::Result<Socket> {
    std::net::TcpListener::bind(address).map(Socket::from)
}

fn listen_ipc(path: &Path) -> io::Result<Socket> {
    // An earlier run leaves its socket behind.
    let is_refused = |error: io::Error| error.kind() == ErrorKind::ConnectionRefused;
    if path.symlink_metadata().is_ok_and(|it| it.file_type().is_socket())
        && std::os::unix::net::UnixStream::connect(path).is_err_and(is_refused)
    {
        fs::remove_file(path)?;
    }
    let socket = Socket::new(Domain::UNIX, Type::STREAM, None)?;
    socket.bind(&SockAddr::unix(path)?)?;
    fs::set_permissions(path, Permissions::from_mode(0o600))?;
    socket.listen(128).map(|()| socket)
}
