use std::sync::{Arc, Weak};

use anyhow::Context;

use super::{Lives, Peek, Phase, RecentError};
use crate::{Metrics, Plan, Result};

/// A handle by which other threads watch a [`Worker`](super::Worker). It does not keep that alive.
#[derive(Clone)]
pub struct Remote(pub(super) Weak<Lives>);

impl Remote {
    fn lives(&self) -> Result<Arc<Lives>> {
        self.0.upgrade().context("it has stopped")
    }

    /// The topology that it runs.
    pub fn plan(&self) -> Result<Arc<Plan>> {
        Ok(self.lives()?.plan.clone())
    }

    /// The metrics of its tasks.
    pub fn metrics(&self) -> Result<Metrics> {
        Ok(self.lives()?.current().shared.metrics())
    }

    /// Whether all its tasks have opened.
    pub fn is_ready(&self) -> Result<bool> {
        Ok(self.lives()?.fate.is_ready())
    }

    /// The last ten errors of each component, oldest first.
    pub fn errors(&self) -> Result<Vec<RecentError>> {
        Ok(self.lives()?.fate.errors())
    }

    /// Activates its spouts, or deactivates them.
    pub fn set_active(&self, active: bool) -> Result {
        self.lives()?.set_phase(if active { Phase::Active } else { Phase::Inactive });
        Ok(())
    }

    /// Starts to catch the next tuples that a component's tasks here emit on a stream.
    pub fn peek(&self, component: &str, stream: &str, count: usize) -> Result<Peek> {
        Peek::open(&self.lives()?.current().shared, component, stream, count)
    }
}
