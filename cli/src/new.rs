//! `squall new`.

use std::fs;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};

use crate::output::print;

/// Stands for the project's name in the templates.
const NAME: &str = "new-job";

const RUST: &[(&str, &str)] = &[
    ("Cargo.toml", include_str!("../templates/rust/manifest.toml")),
    ("src/main.rs", include_str!("../templates/rust/main.rs")),
    (".gitignore", "/target\n/.squall\n"),
];

const PYTHON: &[(&str, &str)] = &[
    ("topology.yaml", include_str!("../templates/python/topology.yaml")),
    ("split.py", include_str!("../templates/python/split.py")),
    ("input.txt", include_str!("../templates/python/input.txt")),
    (".gitignore", "__pycache__\n/.squall\n"),
];

#[derive(clap::Args)]
pub struct Options {
    /// The folder to make, whose name is the topology's too
    name: PathBuf,
    /// A topology in YAML with a Python bolt, instead of a Rust job
    #[arg(long)]
    python: bool,
}

pub fn run(Options { name: folder, python }: Options) -> Result<()> {
    let absolute = std::path::absolute(&folder)?;
    let name = absolute.file_name().unwrap_or_default().to_string_lossy();
    let is_plain = |c: char| c.is_ascii_alphanumeric() || c == '-' || c == '_';
    ensure!(
        name.starts_with(|c: char| c.is_ascii_alphabetic()) && name.chars().all(is_plain),
        "{name:?} cannot name a project; start with a letter, and go on with letters, digits, - or _"
    );
    let is_cargos = ["squall", "build", "deps", "examples", "incremental"].contains(&&*name);
    ensure!(python || !is_cargos, "Cargo has another use for the name `{name}`; choose another");
    let is_free = fs::read_dir(&folder).map_or(true, |mut entries| entries.next().is_none());
    ensure!(is_free, "{} exists and is not empty", folder.display());

    for (file, template) in if python { PYTHON } else { RUST } {
        let path = folder.join(file);
        let text = template.replace(NAME, &name).replace("version = \"*\"", &dependency());
        fs::create_dir_all(path.with_file_name(""))
            .and_then(|()| fs::write(&path, text))
            .with_context(|| format!("cannot write {}", path.display()))?;
    }
    let next =
        if python { "squall run topology.yaml" } else { "cargo test\n  cargo run --release" };
    print(format!("Made {0}. Next:\n  cd {0}\n  {next}\n", folder.display()))
}

/// The checkout that this `squall` was built from, while it is there, or else its version.
fn dependency() -> String {
    let checkout = Path::new(env!("CARGO_MANIFEST_DIR")).parent();
    match checkout.filter(|folder| folder.join("dataplane/Cargo.toml").exists()) {
        Some(folder) => format!("path = {}", serde_json::json!(folder.to_string_lossy())),
        None => format!("version = \"{}\"", env!("CARGO_PKG_VERSION")),
    }
}
