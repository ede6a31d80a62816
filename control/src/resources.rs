//! A job's folder of resources, which travels as a plain tar archive of files and folders.

use std::fs::File;
use std::path::{Component, Path};

use anyhow::{Context, Result, ensure};

/// Packs `folder`, following links. Equal contents give equal archives, so they are uploaded once.
/// It gives up before it has read more than `limit` bytes.
pub fn pack(folder: &Path, archive: &File, limit: u64) -> Result<()> {
    let mut builder = tar::Builder::new(std::io::BufWriter::new(archive));
    builder.mode(tar::HeaderMode::Deterministic);
    builder.sparse(false);
    append(&mut builder, folder, Path::new(""), &mut 0, limit)?;
    builder.into_inner()?.into_inner().map_err(|error| error.into_error())?;
    Ok(())
}

fn append(
    builder: &mut tar::Builder<impl std::io::Write>,
    folder: &Path,
    within: &Path,
    size: &mut u64,
    limit: u64,
) -> Result<()> {
    let list = || {
        std::fs::read_dir(folder)?
            .map(|entry| Ok(entry?.file_name()))
            .collect::<std::io::Result<Vec<_>>>()
    };
    let mut names =
        list().with_context(|| format!("cannot read the folder {}", folder.display()))?;
    names.sort();
    for name in names.iter().filter(|&name| name != ".git") {
        let (path, packed) = (folder.join(name), within.join(name));
        ensure!(
            path.is_file() || path.is_dir(),
            "{} is neither a file nor a folder",
            path.display()
        );
        *size += path.metadata()?.len();
        crate::artifacts::check_size(*size, limit)
            .with_context(|| format!("at {}", path.display()))?;
        builder
            .append_path_with_name(&path, &packed)
            .with_context(|| format!("cannot pack {}", path.display()))?;
        if path.is_dir() {
            append(builder, &path, &packed, size, limit)?;
        }
    }
    Ok(())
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
    fn a_folder_arrives_whole_without_its_repository() {
        let [source, target] = [(); 2].map(|()| tempfile::tempdir().unwrap());
        std::fs::create_dir_all(source.path().join("a b/.git")).unwrap();
        std::fs::write(source.path().join("a b/ü.txt"), "text").unwrap();
        std::os::unix::fs::symlink("a b/ü.txt", source.path().join("link")).unwrap();
        let archive = tempfile::NamedTempFile::new().unwrap();
        assert!(pack(source.path(), &tempfile::tempfile().unwrap(), 3).is_err());
        pack(source.path(), archive.as_file(), 1 << 20).unwrap();
        unpack(archive.path(), target.path()).unwrap();
        assert_eq!(std::fs::read(target.path().join("a b/ü.txt")).unwrap(), b"text");
        assert_eq!(std::fs::read(target.path().join("link")).unwrap(), b"text");
        assert!(!target.path().join("a b/.git").exists());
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
