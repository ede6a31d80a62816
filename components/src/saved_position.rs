use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};
use std::task::{Poll, ready};

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use squall_dataplane::{Context, Result, Task, ensure};

/// Where a source's task keeps how far it has come: in ZooKeeper in a cluster, and otherwise in
/// `FOLDER/TOPOLOGY/COMPONENT.json`.
///
/// Load it once the spout is activated and not in `open`, when a build that this one replaces is
/// still reading. Save about once a second, and when nothing is pending after a deactivation.
pub struct SavedPosition {
    task: Task,
    key: String,
    file: PathBuf,
}

impl SavedPosition {
    /// The usual folder.
    pub const FOLDER: &str = ".squall";

    /// The position of this task.
    pub fn new(task: &Task, folder: impl AsRef<Path>) -> Self {
        let key = match task.index() {
            0 => task.component().into(),
            index => format!("{}/{index}", task.component()),
        };
        let file = folder.as_ref().join(task.topology()).join(format!("{key}.json"));
        Self { task: task.clone(), key, file }
    }

    /// What was saved last, which must have this version. If it is pending, the task will be woken.
    pub fn load<T: DeserializeOwned>(&self, version: u32) -> Poll<Result<Option<T>>> {
        let (saved, name) = match self.task.position_store() {
            Some(store) => (ready!(store.load(&self.key, &self.task.waker())), "ZooKeeper".into()),
            None => (self.read_file(), self.file.display().to_string()),
        };
        let unpack = |saved: Value| {
            let found = &saved["version"];
            ensure!(found == version, "it has version {found}, and this build reads {version}");
            Ok(T::deserialize(&saved["position"])?)
        };
        let position = saved.and_then(|saved| saved.map(unpack).transpose());
        Poll::Ready(position.with_context(|| format!("cannot read the position in {name}")))
    }

    fn read_file(&self) -> Result<Option<Value>> {
        let bytes = match fs::read(&self.file) {
            Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
            bytes => bytes?,
        };
        // A power cut can leave it so. Starting over repeats records and loses none.
        let damaged =
            |error| format!("{} is damaged ({error}); starting over", self.file.display());
        Ok(serde_json::from_slice(&bytes).map_err(|it| self.task.report_error(damaged(it))).ok())
    }

    /// Replaces the position.
    pub fn save(&self, version: u32, position: &impl Serialize) -> Result {
        let saved = json!({"version": version, "position": serde_json::to_value(position)?});
        if let Some(store) = self.task.position_store() {
            store.save(&self.key, saved);
            return Ok(());
        }
        let draft = self.file.with_extension(format!("{}.draft", std::process::id()));
        (self.file.parent().map_or(Ok(()), fs::create_dir_all))
            .and_then(|()| fs::write(&draft, saved.to_string()))
            .and_then(|()| fs::rename(&draft, &self.file))
            .with_context(|| format!("cannot save the position in {}", self.file.display()))
    }
}
