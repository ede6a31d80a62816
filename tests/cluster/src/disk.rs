//! A small file system in memory, to be filled up.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

use crate::until;

/// Only what is written takes memory.
const BYTES: u64 = 1 << 30;

pub struct Disk(PathBuf);

impl Disk {
    /// Nothing, if this process lacks the privilege.
    pub fn mount(folder: &Path) -> Option<Self> {
        fs::create_dir_all(folder).unwrap();
        mount(folder, &format!("size={BYTES}")).then(|| Self(folder.into()))
    }

    pub fn set_full(&self, is_full: bool) {
        let filler = File::options().create(true).append(true).open(self.0.join("filler"));
        let resize = |bytes| mount(&self.0, &format!("remount,size={bytes}"));
        if is_full {
            // Shrinking it leaves little to write. That is refused if it has grown meanwhile.
            until("the disk has shrunk", || resize(self.used() + (64 << 10)));
            let filled = io::copy(&mut io::repeat(1), &mut filler.unwrap());
            assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
        } else {
            assert!(resize(BYTES));
            filler.unwrap().set_len(0).unwrap();
        }
    }

    fn used(&self) -> u64 {
        let disk = rustix::fs::statvfs(&self.0).unwrap();
        (disk.f_blocks - disk.f_bfree) * disk.f_frsize
    }
}

fn mount(folder: &Path, options: &str) -> bool {
    let mut mount = Command::new("mount");
    mount.args(["-t", "tmpfs", "-o", options, "tmpfs"]).arg(folder);
    mount.output().is_ok_and(|output| output.status.success())
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).output();
    }
}
