//! A profiler that runs inside a worker, needs no privilege, and costs nothing until it is started.
//!
//! A [`Profiler`] samples the process and yields a [`Profile`]. Those of several workers are
//! merged, and drawn as a flamegraph.

mod profile;
#[cfg_attr(not(all(target_os = "linux", target_arch = "x86_64")), path = "unsupported.rs")]
mod sampler;
mod svg;

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

pub use profile::Profile;
pub use sampler::Profiler;

/// A file for a flamegraph. It is checked when it is parsed, so that no run is made in vain.
#[derive(Clone)]
pub struct SvgFile(PathBuf);

impl std::str::FromStr for SvgFile {
    type Err = anyhow::Error;

    fn from_str(name: &str) -> Result<Self> {
        let path = Path::new(name);
        // With the name forgotten, the next argument would be overwritten: the job's input.
        let is_svg = path.extension().is_some_and(|end| end.eq_ignore_ascii_case("svg"));
        ensure!(is_svg, "the name of a flamegraph must end in .svg");
        ensure!(!path.is_dir(), "that is a folder");
        let folder = std::path::absolute(path)?.with_file_name("");
        if let Err(error) = tempfile::tempfile_in(&folder) {
            anyhow::bail!("cannot write in {}: {}", folder.display(), error.kind());
        }
        Ok(Self(path.into()))
    }
}

impl SvgFile {
    /// Writes the file, and says so on standard error.
    pub fn write(&self, svg: impl AsRef<[u8]>) -> Result<()> {
        let name = self.0.display();
        std::fs::write(&self.0, svg).with_context(|| format!("cannot write {name}"))?;
        eprintln!("The flamegraph is in {name}; open it in a browser.");
        Ok(())
    }
}
