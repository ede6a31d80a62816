use std::io::{self, Cursor, ErrorKind, Read};
use std::sync::mpsc::{Receiver, TryRecvError, sync_channel};
use std::task::Waker;
use std::thread;

const CHUNK_BYTES: usize = 64 << 10;
const CHUNKS_AHEAD: usize = 4;

/// Reads a pipe or a terminal without waiting. A thread does the waiting, because making standard
/// input non-blocking would change it for every other process that shares it.
pub struct Pipe {
    chunks: Receiver<io::Result<Vec<u8>>>,
    chunk: Cursor<Vec<u8>>,
}

impl Pipe {
    pub fn spawn<R: Read>(
        open: impl FnOnce() -> io::Result<R> + Send + 'static,
        waker: Waker,
    ) -> io::Result<Box<dyn Read + Send>> {
        let (sender, chunks) = sync_channel(CHUNKS_AHEAD);
        thread::Builder::new().name("pipe".into()).spawn(move || {
            let mut forward = Forward(|chunk: &[u8]| {
                sender.send(Ok(chunk.to_vec())).map_err(|_| ErrorKind::BrokenPipe)?;
                waker.wake_by_ref();
                Ok(())
            });
            let buffered = |input| io::BufReader::with_capacity(CHUNK_BYTES, input);
            if let Err(error) =
                open().and_then(|input| io::copy(&mut buffered(input), &mut forward))
            {
                // Nobody listens if the spout has closed.
                let _ = sender.send(Err(error));
            }
            drop(sender);
            waker.wake();
        })?;
        Ok(Box::new(Self { chunks, chunk: Cursor::default() }))
    }
}

impl Read for Pipe {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.chunk.position() == self.chunk.get_ref().len() as u64 {
            self.chunk = match self.chunks.try_recv() {
                Ok(chunk) => Cursor::new(chunk?),
                Err(TryRecvError::Empty) => return Err(ErrorKind::WouldBlock.into()),
                Err(TryRecvError::Disconnected) => return Ok(0),
            };
        }
        self.chunk.read(buffer)
    }
}

struct Forward<F>(F);

impl<F: FnMut(&[u8]) -> io::Result<()>> io::Write for Forward<F> {
    fn write(&mut self, chunk: &[u8]) -> io::Result<usize> {
        self.0(chunk).map(|()| chunk.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
