//! Objects as files. The S3 client could do this too, but every job would then have to compile it.

use std::fs::{self, DirBuilder, File, Permissions};
use std::io::{ErrorKind, Write};
use std::os::unix::fs::{DirBuilderExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::Result;

use crate::bucket::Objects;

pub struct Folder(PathBuf);

impl Folder {
    pub fn open(path: &Path) -> Result<Self> {
        let folder = Self(std::path::absolute(path)?);
        folder.make()?;
        Ok(folder)
    }

    fn make(&self) -> Result<()> {
        if !self.0.is_dir() {
            DirBuilder::new().recursive(true).mode(0o700).create(&self.0)?;
            // The entries by which it is found. A folder that we may not read is not a new one.
            for parent in self.0.ancestors().skip(1) {
                let _ = File::open(parent).and_then(|it| it.sync_all());
            }
        }
        Ok(())
    }
}

impl Objects for Folder {
    fn put(&self, name: &str, bytes: Vec<u8>) -> Result<()> {
        self.make()?;
        // Hosts that share the folder may do so as different users, so the umask decides.
        let mut draft = tempfile::Builder::new()
            .prefix(&format!("{name}#"))
            .permissions(Permissions::from_mode(0o666))
            .tempfile_in(&self.0)?;
        draft.write_all(&bytes)?;
        draft.as_file().sync_all()?;
        draft.persist_noclobber(self.0.join(name)).map_err(|refusal| refusal.error)?;
        Ok(File::open(&self.0)?.sync_all()?)
    }

    fn get(&self, name: &str) -> Result<Vec<u8>> {
        Ok(fs::read(self.0.join(name))?)
    }

    fn list(&self) -> Result<Vec<String>> {
        match fs::read_dir(&self.0) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Vec::new()),
            all => all?.map(|it| Ok(it?.file_name().to_string_lossy().into())).collect(),
        }
    }

    fn remove(&self, names: Vec<String>) -> Result<()> {
        Ok(names.iter().try_for_each(|name| fs::remove_file(self.0.join(name)))?)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::{Bucket, Location};

    #[test]
    fn an_object_is_written_once_and_a_crashs_draft_is_only_there_to_be_deleted() -> Result<()> {
        let scratch = tempfile::tempdir()?;
        let folder = scratch.path().join("a/b");
        let bucket = Bucket::open(Location::Folder(folder.clone()))?;
        bucket.put("1.state", b"first".into())?;
        assert!(bucket.put("1.state", b"second".into()).is_err());
        assert_eq!(bucket.get("1.state")?, b"first");
        assert_eq!(fs::read_dir(&folder)?.count(), 1);

        fs::write(folder.join("2.state#x7Kq0a"), "half")?;
        assert_eq!(bucket.list()?, ["1.state"]);
        bucket.delete(|name| name.ends_with(".state"))?;
        bucket.close();
        assert!(!folder.exists() && bucket.list()?.is_empty());
        Ok(())
    }
}
