//! Which checkpoints a local run starts from, and what it leaves of its own.

use std::path::PathBuf;
use std::sync::Arc;

use xxhash_rust::xxh3::xxh3_64;

use crate::{
    CheckpointStore, Context, DurableStore, Location, Plan, Result, Start, anyhow, ensure, keys,
};

pub struct Keeping {
    pub store: Arc<DurableStore>,
    start: Start,
}

impl Keeping {
    /// `arguments` tell this job from others of the same name in the same directory.
    pub fn open(plan: &Plan, arguments: &str) -> Result<Self> {
        let settings = plan.description().settings;
        let start = settings.get(keys::STATE_START)?.unwrap_or_default();
        let named: Option<Location> =
            settings.get::<String>(keys::STATE_STORE)?.map(|it| it.parse()).transpose()?;
        let identity = format!("{:?} {arguments}", std::env::current_dir()?);
        let (name, job) = (plan.name(), format!("{:016x}", xxh3_64(identity.as_bytes())));
        let location = match (start, &named) {
            (Start::Scratch, _) => (named.clone())
                .unwrap_or(Location::Folder(std::env::temp_dir()))
                .join(&format!("squall-{name}-{:016x}", fastrand::u64(..))),
            (_, Some(named)) => named.join(name),
            (_, None) => Location::Folder(home()?).join(&format!("{name}-{job}")),
        };
        let store = DurableStore::open(location.clone()).map_err(|error| {
            anyhow!(
                "{error:#}\nName another place with -c {}=FOLDER, or run without keeping \
                 checkpoints with -c {}=scratch.",
                keys::STATE_STORE,
                keys::STATE_START
            )
        })?;
        if start == Start::Fresh {
            store.clear()?;
        }
        let resumes = store.is_resumable()?;
        let this = Self { store: Arc::new(store), start };
        ensure!(resumes || start != Start::Resume, "{location} has no checkpoint to resume");
        if named.is_some() {
            ensure!(
                start == Start::Resume || this.store.owner()?.is_none_or(|owner| owner == job),
                "the checkpoints in {location} are of a run with other arguments or in another \
                 directory; --resume takes them over, and --fresh deletes them"
            );
            this.store.set_owner(&job)?;
        }
        if resumes {
            tracing::info!("resuming the interrupted run in {location}; --fresh starts over");
        }
        Ok(this)
    }

    /// Call it once the workers are closed.
    pub fn close(&self, has_input_ended: bool) -> Result {
        if has_input_ended {
            return self.store.retire().context("cannot delete the checkpoints of the run");
        }
        if self.can_be_resumed() {
            let location = self.store.location();
            tracing::info!("the same command resumes from {location}; --fresh starts over");
        }
        Ok(())
    }

    fn can_be_resumed(&self) -> bool {
        // In doubt they stay.
        self.start != Start::Scratch && self.store.is_resumable().unwrap_or(true)
    }
}

impl Drop for Keeping {
    fn drop(&mut self) {
        if !self.can_be_resumed() {
            // They may be gone already.
            let _ = self.store.retire();
        }
    }
}

fn home() -> Result<PathBuf> {
    let named = std::env::var_os("XDG_STATE_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let home = named.or_else(|| Some(std::env::home_dir()?.join(".local/state")));
    let advice = || format!("there is no home folder for checkpoints; set {}", keys::STATE_STORE);
    Ok(home.with_context(advice)?.join("squall"))
}
