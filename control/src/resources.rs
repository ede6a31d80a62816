//! A job's folder of resources, which travels as a plain tar archive of files and folders.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Component, Path, PathBuf};

use anyhow::{Context, Result, ensure};

/// An archive in the making. Equal contents give equal archives, so they are uploaded once.
pub struct Packer<'a> {
    builder: tar::Builder<BufWriter<&'a File>>,
    size: u64,
    limit: u64,
    private: Vec<PathBuf>,
}

impl<'a> Packer<'a> {
    /// It gives up before it has read more than `limit` bytes, and leaves out what is `private`.
    pub fn new(archive: &'a File, limit: u64, private: &[PathBuf]) -> Self {
        let mut builder = tar::Builder::new(BufWriter::new(archive));
        builder.mode(tar::HeaderMode::Deterministic);
        builder.sparse(false);
        let private = private.iter().filter_map(|path| path.canonicalize().ok()).collect();
        Self { builder, size: 0, limit, private }
    }

    /// Adds what is in `folder`, following links, without repositories, virtualenvs and caches.
    pub fn folder(&mut self, folder: &Path) -> Result<()> {
        self.append(folder, Path::new(""))
    }

    /// Adds a file that is not on the disk.
    pub fn file(&mut self, name: &str, content: &[u8]) -> Result<()> {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o600);
        Ok(self.builder.append_data(&mut header, name, content)?)
    }

    /// Ends the archive.
    pub fn finish(self) -> Result<()> {
        Ok(self.builder.into_inner()?.flush()?)
    }

    fn append(&mut self, folder: &Path, within: &Path) -> Result<()> {
        let list = || {
            std::fs::read_dir(folder)?
                .map(|entry| Ok(entry?.file_name()))
                .collect::<std::io::Result<Vec<_>>>()
        };
        let mut names =
            list().with_context(|| format!("cannot read the folder {}", folder.display()))?;
        names.sort();
        for name in names {
            let (path, packed) = (folder.join(&name), within.join(&name));
            if self.leaves_out(&path) {
                continue;
            }
            ensure!(
                path.is_file() || path.is_dir(),
                "{} is neither a file nor a folder",
                path.display()
            );
            self.size += path.metadata()?.len();
            crate::artifacts::check_size(self.size, self.limit)
                .with_context(|| format!("at {}", path.display()))?;
            self.builder
                .append_path_with_name(&path, &packed)
                .with_context(|| format!("cannot pack {}", path.display()))?;
            if path.is_dir() {
                self.append(&path, &packed)?;
            }
        }
        Ok(())
    }

    fn leaves_out(&self, path: &Path) -> bool {
        [".git", "__pycache__", ".squall"].iter().any(|name| path.ends_with(name))
            || ["pyvenv.cfg", "CACHEDIR.TAG"].iter().any(|mark| path.join(mark).exists())
            || path.canonicalize().is_ok_and(|path| self.private.contains(&path))
    }
}

/// Refuses an archive with anything in it that could reach outside its folder.
pub(crate) fn check(archive: &Path) -> Result<()> {
    for entry in tar::Archive::new(File::open(archive)?).entries_with_seek()? {
        let entry = entry.context("the resources are not a tar archive")?;
        let (path, kind) = (entry.path()?, entry.header().entry_type());
        let inside =
            path.components().all(|part| matches!(part, Component::Normal(_) | Component::CurDir));
        ensure!(inside, "the resource {path:?} would lie outside the job's folder");
        ensure!(
            kind.is_file() || kind.is_dir(),
            "the resource {path:?} is neither a file nor a folder"
        );
    }
    Ok(())
}

pub(crate) fn unpack(archive: &Path, folder: &Path) -> Result<()> {
    check(archive)?;
    tar::Archive::new(File::open(archive)?).unpack(folder)?;
    Ok(sync(folder)?)
}

/// Nothing checks unpacked files again, so a power cut must not leave them half written.
fn sync(path: &Path) -> std::io::Result<()> {
    crate::disk::entries(path).try_for_each(|(_, inner)| sync(&inner))?;
    File::open(path)?.sync_all()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_folder_arrives_whole_without_what_belongs_to_its_host() {
        let [source, target] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        let left_out = ["a b/.git/HEAD", "env/pyvenv.cfg", "target/CACHEDIR.TAG", "keys/token"];
        for name in left_out.iter().chain(&["a b/ü.txt"]) {
            let path = source.path().join(name);
            std::fs::create_dir_all(path.parent().unwrap()).unwrap();
            std::fs::write(path, "text").unwrap();
        }
        std::os::unix::fs::symlink("a b/ü.txt", source.path().join("link")).unwrap();
        assert!(Packer::new(&tempfile::tempfile().unwrap(), 3, &[]).folder(source.path()).is_err());

        let archive = tempfile::NamedTempFile::new().unwrap();
        let mut packer = Packer::new(archive.as_file(), 1 << 20, &[source.path().join("keys")]);
        packer.folder(source.path()).unwrap();
        packer.file("new/file", b"text").unwrap();
        packer.finish().unwrap();
        unpack(archive.path(), target.path()).unwrap();
        for name in ["a b/ü.txt", "link", "new/file"] {
            assert_eq!(std::fs::read(target.path().join(name)).unwrap(), b"text");
        }
        for name in left_out {
            assert!(!target.path().join(name).parent().unwrap().exists(), "{name}");
        }
    }

    #[test]
    fn nothing_may_point_outside() {
        use tar::EntryType::{Link, Regular, Symlink};
        for (name, kind) in
            [("../up", Regular), ("/absolute", Regular), ("soft", Symlink), ("hard", Link)]
        {
            let mut header = tar::Header::new_gnu();
            header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
            header.set_entry_type(kind);
            header.set_size(0);
            header.set_cksum();
            let archive = tempfile::NamedTempFile::new().unwrap();
            tar::Builder::new(archive.as_file()).append(&header, std::io::empty()).unwrap();
            assert!(check(archive.path()).unwrap_err().to_string().contains(name));
        }
    }
}
