use std::collections::VecDeque;
use std::io::ErrorKind;
use std::net::SocketAddr;
use std::time::Duration;

use mio::net::{TcpListener, TcpStream};
use mio::{Events, Interest, Poll, Token};
use slab::Slab;
use squall_dataplane::{Failure, Next, Result, Retry, Spout, SpoutOutput, Task};

use super::listening::{TRY_AGAIN_AFTER, Tries, resolve};
use super::{MOST_CONNECTIONS, retry};
use crate::format::{Decode, Progress, Records, Text};

const LISTENER: Token = Token(usize::MAX);
/// A connection's turn, so that a busy one does not starve the others.
const LINES_IN_TURN: usize = 2000;

/// Listens on a TCP port, and emits each line that any client sends.
///
/// A line is tracked and replayed from when it is emitted. Clients are held back by TCP while the
/// topology is behind, but hear of no acks: what is on its way when the worker stops is lost. Only
/// the first task listens.
pub struct TcpSpout<F = Text> {
    address: String,
    is_network_trusted: bool,
    format: F,
    server: Option<Server<F>>,
}

impl TcpSpout {
    /// Listens on `HOST:PORT`, which must be loopback, or on a bare `PORT` of 127.0.0.1.
    pub fn new(address: impl ToString) -> Self {
        let address = address.to_string();
        Self { address, is_network_trusted: false, format: Text::new(), server: None }
    }
}

impl<F> TcpSpout<F> {
    /// Reads [`Json`](crate::Json), [`Csv`](crate::Csv) or a format of your own.
    pub fn format<G: Decode>(self, format: G) -> TcpSpout<G> {
        let Self { address, is_network_trusted, .. } = self;
        TcpSpout { address, is_network_trusted, format, server: None }
    }

    /// Allows an address that other hosts can reach. Whoever reaches it can send records.
    pub fn trusted_network(self, is_trusted: bool) -> Self {
        Self { is_network_trusted: is_trusted, ..self }
    }
}

impl<F: Decode> Spout for TcpSpout<F> {
    type Out = F::Out;
    /// The client, and the line's number in its connection.
    type Id = (SocketAddr, u64);

    const STAYS_ON_HOST: bool = true;

    fn open(&mut self, task: &Task) -> Result {
        let address = resolve(&self.address, self.is_network_trusted)?;
        if task.index() == 0 {
            self.server.insert(Server::new(address, self.format.clone(), task)?).listen(task)?;
        }
        Ok(())
    }

    #[inline]
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(server) = &mut self.server else { return Ok(Next::End) };
        if server.lines_left == 0 {
            server.poll(out.task())?;
        }
        let Some(&key) = server.ready.front() else {
            let is_stuck = server.listener.is_none() || server.has_callers;
            return Ok(if is_stuck { Next::At(out.now() + TRY_AGAIN_AFTER) } else { Next::Idle });
        };
        let Client { records, address, name, is_ready } = &mut server.clients[key];
        let progress = records.next_before(u64::MAX, name, out, |at| (*address, at.lines + 1));
        server.lines_left -= 1;
        match progress {
            Ok(Progress::Record(_) | Progress::Skipped) if server.lines_left > 0 => {
                return Ok(Next::More);
            }
            Ok(Progress::Record(_) | Progress::Skipped) => server.ready.push_back(key),
            Ok(Progress::Waiting) => *is_ready = false,
            Ok(Progress::Ended) => drop(server.clients.remove(key)),
            Err(error) => {
                out.task().report_error(error);
                server.clients.remove(key);
            }
        }
        server.ready.pop_front();
        server.lines_left = 0;
        Ok(Next::More)
    }

    fn fail(&mut self, _: &Self::Id, why: &Failure) -> Retry {
        retry(why)
    }

    fn origin(&self, (client, line): &Self::Id) -> Option<String> {
        Some(format!("{client}:{line}"))
    }
}

struct Server<F> {
    address: SocketAddr,
    format: F,
    /// Tells which clients have sent something, which the task's own wake-up does not.
    poll: Poll,
    events: Events,
    listener: Option<TcpListener>,
    tries: Tries,
    has_callers: bool,
    clients: Slab<Client<F>>,
    /// The clients that have something to read. The first has its turn.
    ready: VecDeque<usize>,
    lines_left: usize,
}

struct Client<F> {
    records: Records<TcpStream, F>,
    address: SocketAddr,
    name: String,
    is_ready: bool,
}

impl<F: Decode> Server<F> {
    fn new(address: SocketAddr, format: F, task: &Task) -> Result<Self> {
        let poll = Poll::new()?;
        task.watch(poll.registry())?;
        Ok(Self {
            address,
            format,
            poll,
            events: Events::with_capacity(MOST_CONNECTIONS + 1),
            listener: None,
            tries: Tries::default(),
            has_callers: false,
            clients: Slab::new(),
            ready: VecDeque::new(),
            lines_left: 0,
        })
    }

    fn listen(&mut self, task: &Task) -> Result {
        let bound = TcpListener::bind(self.address);
        self.listener = self.tries.judge(bound, &self.address.to_string(), task)?;
        if let Some(listener) = &mut self.listener {
            self.poll.registry().register(listener, LISTENER, Interest::READABLE)?;
        }
        Ok(())
    }

    /// Begins the next turn.
    fn poll(&mut self, task: &Task) -> Result {
        if self.listener.is_none() {
            self.listen(task)?;
        }
        self.poll.poll(&mut self.events, Some(Duration::ZERO))?;
        for Token(key) in self.events.iter().map(|event| event.token()) {
            match self.clients.get_mut(key) {
                Some(client) if !client.is_ready => {
                    client.is_ready = true;
                    self.ready.push_back(key);
                }
                _ => self.has_callers |= Token(key) == LISTENER,
            }
        }
        self.accept(task)?;
        self.lines_left = if self.ready.is_empty() { 0 } else { LINES_IN_TURN };
        Ok(())
    }

    fn accept(&mut self, task: &Task) -> Result {
        while let (Some(listener), true) = (&self.listener, self.has_callers)
            && self.clients.len() < MOST_CONNECTIONS
        {
            match listener.accept() {
                Ok((mut stream, address)) => {
                    let slot = self.clients.vacant_entry();
                    let token = Token(slot.key());
                    self.poll.registry().register(&mut stream, token, Interest::READABLE)?;
                    // Or a client whose host has gone would keep its place for ever.
                    socket2::SockRef::from(&stream).set_keepalive(true)?;
                    let records = Records::new(stream, self.format.clone(), task.max_tuple_bytes());
                    slot.insert(Client {
                        records,
                        address,
                        name: address.to_string(),
                        is_ready: false,
                    });
                }
                Err(error) if error.kind() == ErrorKind::WouldBlock => self.has_callers = false,
                Err(error) => {
                    task.report_error(format_args!("cannot accept a connection: {error}"));
                    break;
                }
            }
        }
        Ok(())
    }
}
