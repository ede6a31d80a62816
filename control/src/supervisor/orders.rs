//! What ZooKeeper wants of this host. A copy on the disk serves when it is away.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::launch::{Duty, Handover};
use crate::nodes::Address;
use crate::store::View;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Orders {
    /// By topology id.
    pub duties: BTreeMap<String, Duty>,
    /// Topologies whose nodes cannot be read.
    pub obscure: BTreeSet<String>,
    /// Who has the artifacts.
    pub nimbuses: Vec<Address>,
}

impl Handover for Orders {
    const FILE: &str = "assignments.json";
}

impl Orders {
    pub fn for_node(node: &str, view: &View) -> Self {
        let here = view
            .assignments
            .iter()
            .filter(|(_, assignment)| assignment.workers.iter().any(|worker| worker.node == node));
        let duties = here.filter_map(|(id, assignment)| {
            let (topology, credentials) =
                (view.topologies.get(id)?.clone(), view.credentials.get(id)?.clone());
            Some((id.clone(), Duty { topology, assignment: assignment.clone(), credentials }))
        });
        let unreadable = view.unreadable.iter().filter_map(|path| path.rsplit('/').next());
        Self {
            duties: duties.collect(),
            obscure: unreadable.filter(|id| view.is_obscure(id)).map(Into::into).collect(),
            nimbuses: view.nimbuses.values().map(|nimbus| nimbus.address.clone()).collect(),
        }
    }
}
