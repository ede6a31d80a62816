//! A small file system in memory, to be filled up.

use std::fs::{self, File};
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::Command;

pub struct Disk(PathBuf);

impl Disk {
    /// Nothing, if this process lacks the privilege.
    pub fn mount(folder: &Path, bytes: u64) -> Option<Self> {
        fs::create_dir_all(folder).unwrap();
        let mut mount = Command::new("mount");
        mount.args(["-t", "tmpfs", "-o", &format!("size={bytes}"), "tmpfs"]).arg(folder);
        mount.output().is_ok_and(|output| output.status.success()).then(|| Self(folder.into()))
    }

    pub fn set_full(&self, is_full: bool) {
        let filler = self.0.join("filler");
        if is_full {
            let mut filler = File::options().create(true).append(true).open(filler).unwrap();
            let filled = io::copy(&mut io::repeat(1), &mut filler);
            assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);
        } else {
            File::create(filler).unwrap();
        }
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        let _ = Command::new("umount").arg("--lazy").arg(&self.0).output();
    }
}
