//! Looks for what rotation has made of a file, among the others in its folder.

use std::collections::{BTreeSet, HashMap};
use std::ffi::OsString;
use std::fs::{self, Metadata};
use std::os::unix::fs::DirEntryExt;
use std::path::{Path, PathBuf};

use super::mark::{Identity, modified};

/// What logrotate adds to a name, with `#` for a number.
const USUAL_ENDINGS: [&str; 3] = [".#", "-#", "-#-#"];

/// The entries of folders. Each folder is listed once.
#[derive(Default)]
pub struct Folders(HashMap<PathBuf, Listing>);

struct Listing {
    by_inode: HashMap<u64, OsString>,
    names: BTreeSet<OsString>,
}

impl Folders {
    fn beside(&mut self, file: &Path) -> &Listing {
        self.0.entry(file.with_file_name("")).or_insert_with_key(|folder| {
            let entries = fs::read_dir(folder).into_iter().flatten().flatten();
            let entries = Vec::from_iter(entries.map(|entry| (entry.ino(), entry.file_name())));
            let names = entries.iter().map(|(_, name)| name.clone()).collect();
            Listing { by_inode: entries.into_iter().collect(), names }
        })
    }

    /// The file that was last seen at `path`.
    pub fn find(&mut self, path: &Path, identity: Identity) -> Option<(PathBuf, Metadata)> {
        let check = |path: &Path| {
            let metadata = path.metadata().ok().filter(|it| Identity::of(it) == identity)?;
            Some((path.to_owned(), metadata))
        };
        check(path).or_else(|| {
            check(&path.with_file_name(self.beside(path).by_inode.get(&identity.inode)?))
        })
    }

    /// The files that are named like rotations of `home`, oldest first: in the usual ways, or as
    /// `example` is.
    pub fn rotations(&mut self, home: &Path, example: &Path) -> Vec<(PathBuf, Metadata)> {
        let own = shape(home, home).unwrap_or_default();
        let mut shapes = Vec::from(USUAL_ENDINGS.map(|ending| format!("{own}{ending}")));
        shapes.extend(shape(home, example).filter(|shape| *shape != own));
        let stem = home.file_stem().unwrap_or_default();
        let alike = (self.beside(home).names.range(stem.to_owned()..))
            .take_while(|name| name.as_encoded_bytes().starts_with(stem.as_encoded_bytes()))
            .map(|name| home.with_file_name(name))
            .filter(|path| shape(home, path).is_some_and(|it| shapes.contains(&it)));
        let mut files = Vec::from_iter(alike.filter_map(|path| {
            path.metadata().ok().filter(Metadata::is_file).map(|metadata| (path, metadata))
        }));
        files.sort_by_key(|(path, metadata)| (modified(metadata), path.clone()));
        files
    }
}

/// What follows the stem of `home` in a name: `.log.#` in `app.log.12`.
fn shape(home: &Path, path: &Path) -> Option<String> {
    let rest = path.file_name()?.to_str()?.strip_prefix(home.file_stem()?.to_str()?)?;
    let mut shape =
        Vec::from_iter(rest.chars().map(|it| if it.is_ascii_digit() { '#' } else { it }));
    shape.dedup_by(|a, b| (*a, *b) == ('#', '#'));
    Some(shape.into_iter().collect())
}
