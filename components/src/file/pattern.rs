//! A path that may be a glob.

use std::path::{Path, PathBuf};

use glob::MatchOptions;
use squall_dataplane::{Context, Result, ensure};

const AS_IN_A_SHELL: MatchOptions = MatchOptions {
    case_sensitive: true,
    require_literal_separator: true,
    require_literal_leading_dot: true,
};

pub struct Pattern {
    pub path: PathBuf,
    /// The longest start of the path that exists, whose brackets and stars are only themselves.
    pub base: PathBuf,
    glob: Option<glob::Pattern>,
}

impl Pattern {
    pub fn new(path: &Path) -> Result<Self> {
        let base = path.ancestors().find(|start| start.exists()).unwrap_or("".as_ref());
        let glob = match (base.to_str(), path.strip_prefix(base)?.to_str()) {
            (Some(base), Some(rest)) if rest.contains(['*', '?', '[']) => {
                let glob = Path::new(&glob::Pattern::escape(base)).join(rest);
                let glob = glob::Pattern::new(&glob.to_string_lossy());
                Some(glob.with_context(|| format!("{} is not a valid glob", path.display()))?)
            }
            _ => None,
        };
        let inside = path.join("*");
        ensure!(
            !path.is_dir(),
            "{} is a folder; its files are {}",
            path.display(),
            inside.display()
        );
        Ok(Self { path: path.into(), base: base.into(), glob })
    }

    pub fn matches(&self, path: &Path) -> bool {
        let matches = |glob: &glob::Pattern| glob.matches_path_with(path, AS_IN_A_SHELL);
        self.glob.as_ref().map_or(path == self.path, matches)
    }

    /// The files that there are now, by name.
    pub fn files(&self) -> Result<Vec<PathBuf>> {
        let Some(glob) = &self.glob else {
            return Ok(Vec::from_iter(self.path.is_file().then(|| self.path.clone())));
        };
        let paths = glob::glob_with(glob.as_str(), AS_IN_A_SHELL)?;
        Ok(paths
            .filter(|it| it.as_ref().map_or(true, |it| it.is_file()))
            .collect::<Result<_, _>>()?)
    }

    /// The same, for a reader that will not look again: there must be one.
    pub fn some_files(&self) -> Result<Vec<PathBuf>> {
        let name = self.path.display();
        if self.glob.is_none() {
            self.path.metadata().with_context(|| format!("cannot read {name}"))?;
        }
        let files = self.files()?;
        ensure!(!files.is_empty(), "no file matches {name}");
        Ok(files)
    }
}
