//! A streamparse project, as it is, in the terms of a topology's file.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::Stdio;
use std::{env, fs};

use serde::Deserialize;
use serde_json::{Map, Value};
use squall_dataplane::{Context, Result, bail, ensure};

use super::Script;
use crate::suggestion::unknown;

/// Names the environment in `config.json`, as `sparse -e` does.
const ENVIRONMENT: &str = "SQUALL_STREAMPARSE_ENV";

#[derive(Deserialize)]
struct Config {
    serializer: Option<String>,
    virtualenv_specs: Option<PathBuf>,
    #[serde(default)]
    envs: BTreeMap<String, Environment>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Environment {
    serializer: Option<String>,
    use_virtualenv: Option<bool>,
    options: Map<String, Value>,
    log: Map<String, Value>,
}

/// Whether a topology's file is in Python, by its name.
pub fn is_streamparse(file: &Path) -> bool {
    file.extension().is_some_and(|it| it.eq_ignore_ascii_case("py"))
}

/// Runs a project's `topologies/NAME.py` in its virtualenv. Returns the project's folder, and the
/// topology as a file in that folder would have it.
pub fn to_flux(file: &Path) -> Result<(PathBuf, String)> {
    let file = file.canonicalize().with_context(|| format!("cannot read {}", file.display()))?;
    let project = file.ancestors().find(|folder| folder.join("config.json").is_file());
    let project = project.with_context(|| {
        format!("{} is not in a streamparse project: no config.json is above it", file.display())
    })?;
    let path = project.join("config.json");
    let mut config = read_config(&path).with_context(|| path.display().to_string())?;
    let (name, environment) = choose(&mut config.envs)?;

    let specs = config.virtualenv_specs.unwrap_or("virtualenvs".into());
    let requirements = specs.join(file.with_extension("txt").file_name().unwrap_or_default());
    let has_requirements =
        environment.use_virtualenv != Some(false) && project.join(&requirements).is_file();

    let serializer = environment.serializer.as_ref().or(config.serializer.as_ref());
    let describe = include_str!("scripts/describe_streamparse.py");
    let mut script = Script::new(["python3", "-B", "-c", describe]).in_folder(project);
    if has_requirements {
        script = script.requirements(project.join(&requirements));
    }
    let mut command = script.command(BTreeMap::new())?;
    command.arg(&file).args([name.as_str(), serializer.map_or("json", String::as_str)]);
    let output = command.stderr(Stdio::inherit()).output().context("cannot run python3")?;
    ensure!(output.status.success(), "cannot load the topology in {}", file.display());

    let mut flux: Value = serde_json::from_slice(&output.stdout)?;
    let mut settings = settings(environment);
    settings.extend(serde_json::from_value::<Map<_, _>>(flux["config"].take())?);
    if settings.get("topology.debug") == Some(&true.into()) {
        settings.insert("pystorm.log.level".into(), "debug".into());
    }
    flux["config"] = settings.into();
    if has_requirements {
        flux["requirements"] = serde_json::to_value(requirements)?;
    }
    // Python has no placeholders, so whatever looks like one is text.
    Ok((project.into(), serde_json::to_string_pretty(&flux)?.replace("${", "$${")))
}

fn read_config(path: &Path) -> Result<Config> {
    Ok(serde_json::from_str(fs::read_to_string(path)?.trim_start_matches('\u{feff}'))?)
}

fn choose(environments: &mut BTreeMap<String, Environment>) -> Result<(String, Environment)> {
    match env::var(ENVIRONMENT) {
        Ok(name) => {
            let chosen = environments.remove_entry(&name);
            chosen.with_context(|| unknown("environment", &name, environments.keys()))
        }
        Err(_) if environments.len() <= 1 => Ok(environments.pop_first().unwrap_or_default()),
        Err(_) => {
            let names = Vec::from_iter(environments.keys().map(String::as_str)).join(", ");
            bail!("config.json has several environments: set {ENVIRONMENT} to one of {names}")
        }
    }
}

/// An environment's options, with its log settings under the keys that pystorm reads.
fn settings(environment: Environment) -> Map<String, Value> {
    let log = environment.log.into_iter().filter(|(_, value)| value != "").map(|(key, value)| {
        let level = value.as_str().filter(|_| key == "level").map(str::to_lowercase);
        (format!("pystorm.log.{key}"), level.map_or(value, Value::from))
    });
    environment.options.into_iter().chain(log).collect()
}
