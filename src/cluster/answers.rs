//! What a worker in a cluster answers when nimbus asks.

use serde_json::Value;
use squall_control::inquiry::{Asker, Inquiry};
use squall_profiler::Profiler;

use crate::{Plan, Result};

pub fn answer(plan: &Plan, inquiry: Inquiry, asker: &Asker) -> Result<Value> {
    match inquiry {
        Inquiry::Profile { duration } => {
            let profiler = Profiler::start(plan)?;
            asker.wait(duration)?;
            Ok(serde_json::to_value(profiler.finish()?)?)
        }
    }
}
