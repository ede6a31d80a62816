//! Which parts of which files a task reads, and how what is left of them is shared after a restore.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, ErrorKind};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use squall_dataplane::{Context, Result, Task, Tuple, bail};
use xxhash_rust::xxh3::{Xxh3, xxh3_64};

use super::pattern::Pattern;

/// Tasks take a file's blocks in turn. Their size is fixed, so that tasks agree on them even if
/// the file grows.
const BLOCK_BYTES: u64 = 1_000_000;
/// A file is known again by so many samples of this size, spread evenly over it.
const SAMPLES: u64 = 64;
const SAMPLE_BYTES: u64 = 4 << 10;

#[derive(Clone, Default, Tuple)]
pub struct Parts {
    pub files: Vec<Input>,
    pub list: Vec<Part>,
}

/// A file as it was found.
#[derive(Clone, Default, Tuple)]
pub struct Input {
    /// From the pattern's base, which in a cluster differs from one build to the next.
    name: Vec<u8>,
    length: u64,
    /// 0 unless the topology takes checkpoints.
    checksum: u64,
}

/// The lines of a file that start in a range of bytes.
#[derive(Clone, Copy, Tuple)]
pub struct Part {
    pub file: usize,
    pub start: u64,
    pub end: u64,
}

/// Deals out parts. Only files that are read line by line can be split.
pub struct Dealer {
    pub index: u64,
    pub tasks: u64,
    block: u64,
}

impl Dealer {
    pub fn new(task: &Task, is_line_by_line: bool) -> Self {
        let (index, tasks) = (task.index() as u64, task.peers().len() as u64);
        Self {
            index,
            tasks,
            block: if tasks > 1 && is_line_by_line { BLOCK_BYTES } else { u64::MAX },
        }
    }

    /// This task's parts of the files that there are now.
    pub fn find(&self, pattern: &Pattern, is_checkpointed: bool) -> Result<Parts> {
        let mut parts = Parts::default();
        for path in pattern.some_files()? {
            let cannot_read = || format!("cannot read {}", path.display());
            let length = path.metadata().with_context(cannot_read)?.len();
            let name = path.strip_prefix(&pattern.base)?.as_os_str().as_bytes().into();
            let mut input = Input { name, length, checksum: 0 };
            let end = (length / self.block + 1) * self.block;
            if self.deal(&mut parts, &input, [(0, end)]) {
                if is_checkpointed {
                    input.checksum = checksum(&path, length).with_context(cannot_read)?;
                }
                parts.files.push(input);
            }
        }
        Ok(parts)
    }

    /// This task's share of what the tasks of another count had left.
    pub fn deal_again(&self, left: Vec<Parts>) -> Parts {
        let mut by_name = BTreeMap::new();
        for Parts { files, list } in &left {
            for input in files {
                by_name.entry(&input.name).or_insert((input, Vec::new()));
            }
            for part in list {
                let entry = by_name.entry(&files[part.file].name);
                entry.and_modify(|(_, ranges)| ranges.push((part.start, part.end)));
            }
        }
        let mut parts = Parts::default();
        for (input, mut ranges) in by_name.into_values() {
            ranges.sort();
            // The first task remembers the files that are done, to notice if they change.
            if self.deal(&mut parts, input, ranges) || self.index == 0 {
                parts.files.push(input.clone());
            }
        }
        parts
    }

    /// Adds this task's blocks of the file that comes next in `parts`. Returns whether it has any.
    fn deal(
        &self,
        parts: &mut Parts,
        input: &Input,
        ranges: impl IntoIterator<Item = (u64, u64)>,
    ) -> bool {
        // By its name and not its number, in case the tasks have found different files.
        let first_task = if input.name.is_empty() { 0 } else { xxh3_64(&input.name) % self.tasks };
        let (file, before) = (parts.files.len(), parts.list.len());
        for (start, end) in ranges.into_iter().filter(|(start, end)| start < end) {
            let (first, last) =
                (start / self.block, input.length.min(end - 1).max(start) / self.block);
            let own = (first..=last).filter(|it| (first_task + it) % self.tasks == self.index);
            parts.list.extend(own.map(|it| Part {
                file,
                start: start.max(it * self.block),
                end: end.min((it + 1) * self.block),
            }));
        }
        parts.list.len() > before
    }
}

impl Input {
    pub fn path(&self, base: &Path) -> PathBuf {
        match &self.name[..] {
            [] => base.into(),
            name => base.join(std::ffi::OsStr::from_bytes(name)),
        }
    }

    /// It may have grown. If it is gone, that is an error only once it is to be read.
    pub fn check_is_unchanged(&self, base: &Path) -> Result {
        let path = self.path(base);
        match checksum(&path, self.length) {
            Ok(checksum) if checksum == self.checksum => Ok(()),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(()),
            Err(error) if error.kind() != ErrorKind::UnexpectedEof => {
                bail!("cannot read {}: {error}", path.display())
            }
            _ => bail!(
                "{} has changed since the checkpoint; put it back as it was, or start afresh",
                path.display()
            ),
        }
    }
}

fn checksum(path: &Path, length: u64) -> io::Result<u64> {
    let (file, mut hasher) = (File::open(path)?, Xxh3::new());
    let sample = &mut [0; SAMPLE_BYTES as usize][..length.min(SAMPLE_BYTES) as usize];
    let last = length - sample.len() as u64;
    let step = (last / SAMPLES).max(SAMPLE_BYTES) as usize;
    for offset in (0..last).step_by(step).chain([last]) {
        file.read_exact_at(sample, offset)?;
        hasher.update(sample);
    }
    Ok(hasher.digest())
}
