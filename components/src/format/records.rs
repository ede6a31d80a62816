//! Reads an input in a format, one record at a time, into a spout's output.

use std::io::{ErrorKind, Read};

use squall_dataplane::{Context, Result, Spout, SpoutOutput, anyhow, bail, keys};

use super::lines::{Flaw, Line};
use super::{Decode, Lines, Place};

#[derive(Clone, Copy, PartialEq)]
pub enum Progress {
    /// A record that starts here was emitted or rejected, and its ack will come.
    Record(Place),
    /// A line that is no record.
    Skipped,
    /// There is nothing to read now.
    Waiting,
    Ended,
}

pub struct Records<R, F> {
    pub lines: Lines<R>,
    pub format: F,
}

impl<R: Read, F: Decode> Records<R, F> {
    pub fn new(input: R, format: F, longest: usize) -> Self {
        Self { lines: Lines::new(input, longest), format }
    }

    /// Takes the next line, if it starts before the offset `limit`. An error is about the whole
    /// input, which it calls `name`.
    #[inline]
    pub fn next_before<S: Spout<Out = F::Out>>(
        &mut self,
        limit: u64,
        name: &str,
        out: &mut SpoutOutput<S>,
        id: impl Fn(Place) -> S::Id,
    ) -> Result<Progress> {
        let format = &mut self.format;
        let line = self.lines.next_before(limit, |piece, more| format.goes_on(piece, more));
        let Line { start, bytes, flaw } = match line {
            Ok(Some(line)) => line,
            Ok(None) => return format.end().context(name.to_owned()).map(|()| Progress::Ended),
            Err(error) if error.kind() == ErrorKind::WouldBlock => return Ok(Progress::Waiting),
            Err(error) => bail!("cannot read {name}: {error}"),
        };
        match (start.offset, bytes) {
            // Some of their lines could pass for UTF-8.
            (0, [0xff, 0xfe, ..] | [0xfe, 0xff, ..]) => {
                bail!("{name}:1: the file is UTF-16; save it as UTF-8")
            }
            (0, [0x1f, 0x8b, ..]) => {
                bail!("{name}:1: the file is compressed; pipe it through zcat")
            }
            _ => {}
        }

        let (is_header, mut progress) = (format.awaits_header(), Progress::Skipped);
        let decoded = match flaw {
            None => format.decode(bytes, |tuple| {
                out.emit(id(start), tuple);
                progress = Progress::Record(start);
            }),
            Some(Flaw::Unfinished) => Err(anyhow!("a quote is never closed")),
            Some(Flaw::TooLong) => {
                let (limit, key) = (out.task().max_tuple_bytes(), keys::MAX_TUPLE_BYTES);
                Err(anyhow!("the line is over the limit of {limit} bytes ({key})"))
            }
        };
        match decoded {
            Ok(()) => Ok(progress),
            Err(error) if is_header => Err(error.context(format!("{name}:{}", start.lines + 1))),
            Err(error) => {
                out.reject(id(start), bytes, error);
                Ok(Progress::Record(start))
            }
        }
    }

    /// Learns the header again, of an input whose records before `limit` are done with.
    pub fn reread_header(&mut self, limit: u64) -> Result {
        let format = &mut self.format;
        while format.awaits_header() {
            let goes_on = |piece: &[u8], more| format.goes_on(piece, more);
            let Some(line) = self.lines.next_before(limit, goes_on)? else { break };
            format.decode(line.bytes, |_| {})?;
        }
        Ok(())
    }
}
