//! How a server's connection gets to a spout task, and what the task does with it.

use std::io::{ErrorKind, Read, Write};
use std::os::unix::net::UnixStream;
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError, Weak};

use slab::Slab;
use squall_dataplane::call::{Frame, Status, Terms};
use squall_dataplane::{Context, Result, Task};

const READ_BYTES: usize = 16 << 10;

/// Those of this process's spout tasks.
static BELLS: Mutex<Vec<Weak<Bell>>> = Mutex::new(Vec::new());

struct Bell {
    task: Task,
    terms: Terms,
    arrivals: Sender<UnixStream>,
}

/// Hands a server's connection to the `nth` task of a spout in this process.
pub fn admit(spout: &str, nth: usize, stream: UnixStream) -> Result<Terms> {
    let bells = BELLS.lock().unwrap_or_else(PoisonError::into_inner);
    let open = bells.iter().filter_map(Weak::upgrade);
    let mut open: Vec<_> = open.filter(|it| it.task.component() == spout).collect();
    open.sort_by_key(|it| it.task.id());
    let bell = open.get(nth).with_context(|| format!("`{spout}` is not running"))?;
    stream.set_nonblocking(true)?;
    bell.arrivals.send(stream)?;
    bell.task.waker().wake();
    Ok(bell.terms)
}

/// Where an answer goes.
#[derive(Clone, Copy)]
pub struct Caller {
    server: usize,
    /// Tells the server from a later one in its place.
    generation: u64,
    number: u64,
}

/// A task's connections. Their servers bound what is open, so it reads all that comes.
pub struct Door {
    bell: Arc<Bell>,
    arrivals: Receiver<UnixStream>,
    servers: Slab<Server>,
    admitted: u64,
    scratch: Vec<u8>,
}

struct Server {
    stream: UnixStream,
    generation: u64,
    unread: Vec<u8>,
    unwritten: Vec<u8>,
    written: usize,
    /// A second descriptor of the stream, since each can be watched for one thing only.
    for_room: Option<UnixStream>,
}

impl Door {
    pub fn open(task: &Task, terms: Terms) -> Self {
        let (sender, arrivals) = channel();
        let bell = Arc::new(Bell { task: task.clone(), terms, arrivals: sender });
        let mut bells = BELLS.lock().unwrap_or_else(PoisonError::into_inner);
        bells.retain(|it| it.strong_count() > 0);
        bells.push(Arc::downgrade(&bell));
        Self { bell, arrivals, servers: Slab::new(), admitted: 0, scratch: vec![0; READ_BYTES] }
    }

    /// Passes on the calls that have come.
    pub fn read(&mut self, mut each: impl FnMut(Caller, &[u8])) {
        for stream in self.arrivals.try_iter().filter(|it| self.bell.task.watch(it).is_ok()) {
            self.admitted += 1;
            let (generation, unread, unwritten) = (self.admitted, Vec::new(), Vec::new());
            self.servers.insert(Server {
                stream,
                generation,
                unread,
                unwritten,
                written: 0,
                for_room: None,
            });
        }
        self.servers.retain(|server, Server { stream, generation, unread, .. }| {
            let mut pass = |Frame { number, body, .. }: Frame| {
                each(Caller { server, generation: *generation, number }, body);
            };
            loop {
                match stream.read(&mut self.scratch) {
                    Ok(count @ 1..) => unread.extend(&self.scratch[..count]),
                    Err(error) if error.kind() == ErrorKind::WouldBlock => return true,
                    _ => return false,
                }
                if Frame::drain(unread, &mut pass).is_err() {
                    return false;
                }
            }
        });
    }

    pub fn answer(
        &mut self,
        Caller { server, generation, number }: Caller,
        status: Status,
        body: &[u8],
    ) {
        if let Some(server) = self.servers.get_mut(server).filter(|it| it.generation == generation)
        {
            Frame { number, status, body }.write(&mut server.unwritten);
        }
    }

    /// Sends what it can of the answers. Returns whether that was all.
    pub fn flush(&mut self) -> bool {
        self.servers.retain(|_, server| server.flush(&self.bell.task).is_ok());
        self.servers.iter().all(|(_, server)| server.unwritten.is_empty())
    }
}

impl Server {
    fn flush(&mut self, task: &Task) -> Result {
        while self.written < self.unwritten.len() {
            match self.stream.write(&self.unwritten[self.written..]) {
                Err(error) if error.kind() == ErrorKind::WouldBlock => {
                    if self.for_room.is_none() {
                        task.watch_for_room(&*self.for_room.insert(self.stream.try_clone()?))?;
                    }
                    break;
                }
                count => self.written += count?,
            }
        }
        if self.written >= self.unwritten.len() / 2 {
            self.unwritten.drain(..std::mem::take(&mut self.written));
        }
        Ok(())
    }
}
