//! What is submitted: an executable or a topology in YAML, and its files.

use std::io::Write;
use std::path::PathBuf;

use anyhow::{Result, ensure};
use squall::Registry;
use squall_control::launch::{Description, Question};
use squall_control::resources::Packer;
use tempfile::NamedTempFile;

use super::{Options, executable};

/// Where the workers of a topology in YAML find all that was read for it.
const SOURCES: &str = ".squall/topology.json";

pub struct Program {
    /// `None` for `squall` itself.
    pub executable: Option<PathBuf>,
    folder: Option<PathBuf>,
    /// The serialized [`squall::Sources`] of a topology in YAML.
    sources: Option<Vec<u8>>,
}

impl Program {
    pub fn of(Options { job, properties, resources, args, .. }: &Options) -> Result<Self> {
        let extension = job.extension().unwrap_or_default().to_ascii_lowercase();
        if !["yaml", "yml", "json", "py"].iter().any(|it| extension == *it) {
            ensure!(properties.is_empty(), "a job's own arguments, such as -D, go after `--`");
            let executable = Some(job.clone());
            return Ok(Self { executable, folder: resources.clone(), sources: None });
        }
        ensure!(
            resources.is_none() && args.is_empty(),
            "--resources and `--` are for executables; {} is shipped with its folder",
            job.display()
        );
        let (_, sources) = properties.load(job, &Registry::stock(), false)?;
        let folder = Some(sources.folder().into());
        Ok(Self { executable: None, folder, sources: Some(serde_json::to_vec(&sources)?) })
    }

    pub fn pack(&self, limit: u64, private: &[PathBuf]) -> Result<Option<NamedTempFile>> {
        let Some(folder) = &self.folder else { return Ok(None) };
        let archive = NamedTempFile::new()?;
        let mut packer = Packer::new(archive.as_file(), limit, private);
        packer.folder(folder)?;
        self.sources.iter().try_for_each(|sources| packer.file(SOURCES, sources))?;
        packer.finish().map(|()| Some(archive))
    }

    pub async fn describe(&self, question: &mut Question) -> Result<Description> {
        let folder = self.folder.as_deref();
        if let Some(executable) = &self.executable {
            return executable::describe(executable, question, folder).await;
        }
        let mut sources = NamedTempFile::new()?;
        sources.write_all(self.sources.as_deref().unwrap_or_default())?;
        question.args = vec!["--sources".into(), sources.path().to_string_lossy().into()];
        let description = executable::describe(&std::env::current_exe()?, question, folder).await;
        question.args[1] = SOURCES.into();
        description
    }
}
