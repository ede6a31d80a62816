//! Makes the API's replies. All is pure, and what may quote a record takes the reader's [`Access`].

mod component;
mod figures;
mod topology;

use serde_json::{Value, json};

pub use self::component::component;
pub use self::topology::{diagnosis, summary, topology, workers};
use super::{RecordedError, Standing};
use crate::RELEASE;
use crate::api::{ComponentError, SupervisorSummary, cpu_points};
use crate::http::Access;
use crate::nodes::unix_now;

pub fn cluster(supervisors: &[SupervisorSummary], topologies: &[Standing]) -> Value {
    let sum = |part: fn(&SupervisorSummary) -> usize| supervisors.iter().map(part).sum::<usize>();
    let (cores, used) = (sum(|it| it.cores_total), sum(|it| it.cores_used));
    let tasks: usize = topologies.iter().map(Standing::tasks).sum();
    json!({
        "stormVersion": RELEASE,
        "supervisors": supervisors.len(),
        "topologies": topologies.len(),
        "slotsTotal": sum(|it| it.slots_total),
        "slotsUsed": sum(|it| it.slots_used),
        "slotsFree": sum(|it| it.slots_free),
        "executorsTotal": tasks,
        "tasksTotal": tasks,
        "totalCpu": cpu_points(cores),
        "availCpu": cpu_points(cores.saturating_sub(used)),
        "totalMem": 0.0,
        "availMem": 0.0,
        "coresTotal": cores,
        "coresUsed": used,
    })
}

pub fn error(RecordedError { text, at, worker }: &RecordedError, access: Access) -> ComponentError {
    ComponentError {
        error: text.shown_to(access).into(),
        error_time: *at,
        error_host: worker.host.clone(),
        error_port: worker.port,
        error_lapsed_secs: unix_now().saturating_sub(*at),
    }
}
