//! The command line of a job whose topology is in YAML.

use std::path::{Path, PathBuf};

use squall_components::streamparse;

use crate::cluster::Request;
use crate::{Context, Registry, Result, Sources, Topology};

/// A topology's file and its properties, as the arguments of [`main`](crate::main).
///
/// ```no_run
/// # use squall::{Registry, YamlArgs};
/// squall::main(|args: YamlArgs| args.load(&Registry::stock()));
/// ```
#[derive(clap::Args)]
#[command(about = "Run a topology on this machine", long_about = None)]
pub struct YamlArgs {
    /// The topology: a YAML file, or a streamparse project's topologies/NAME.py
    #[arg(required_unless_present = "sources")]
    file: Option<PathBuf>,
    #[command(flatten)]
    properties: Properties,
    /// What `squall submit` has read, in place of the file
    #[arg(long, hide = true)]
    sources: Option<PathBuf>,
}

/// The flags that give values to `${placeholders}`.
#[derive(clap::Args)]
#[command(about = None, long_about = None)]
pub struct Properties {
    /// Give a value to ${NAME} in the file
    #[arg(short = 'D', value_name = "NAME=VALUE", value_parser = definition)]
    definitions: Vec<(String, String)>,
    /// Take such values from a properties file; -D overrides it
    #[arg(short, long, visible_alias = "properties", value_name = "FILE")]
    filter: Vec<PathBuf>,
    /// Flux needs this for ${ENV-NAME}, which here always works
    #[arg(short, long, hide = true)]
    env_filter: bool,
}

impl YamlArgs {
    /// Builds the topology from these components.
    pub fn load(self, registry: &Registry) -> Result<Topology> {
        match self.sources {
            Some(path) => registry.load(&mut serde_json::from_slice(&std::fs::read(path)?)?),
            None => {
                let runs_here = Request::of(&Vec::from_iter(std::env::args_os())).is_none();
                Ok(self.properties.load(&self.file.unwrap_or_default(), registry, runs_here)?.0)
            }
        }
    }
}

impl Properties {
    /// Whether none were given.
    pub fn is_empty(&self) -> bool {
        self.definitions.is_empty() && self.filter.is_empty()
    }

    /// Builds the topology in `file`, and returns it with all that was read for it. See
    /// [`Sources::runs_here`].
    pub fn load(
        &self,
        file: &Path,
        registry: &Registry,
        runs_here: bool,
    ) -> Result<(Topology, Sources)> {
        let mut sources = if streamparse::is_streamparse(file) {
            let (project, flux) = streamparse::to_flux(file)?;
            Sources::text(project.join(file.file_name().unwrap_or_default()), flux)
        } else {
            Sources::file(file)?
        };
        for path in &self.filter {
            sources.define_from(path)?;
        }
        for (name, value) in &self.definitions {
            sources.define(name, value);
        }
        let topology = registry.load(sources.runs_here(runs_here))?;
        sources.refuse_unused(self.definitions.iter().map(|(name, _)| name.as_str()))?;
        Ok((topology, sources))
    }
}

fn definition(text: &str) -> Result<(String, String)> {
    let (name, value) = text.split_once('=').context("expected NAME=VALUE")?;
    Ok((name.into(), value.into()))
}
