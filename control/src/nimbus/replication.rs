//! Every nimbus keeps a copy of each artifact, so that any of them can take over.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::time::Duration;

use tracing::warn;

use super::leader::Session;
use super::{Nimbus, commands};
use crate::http::Peer;
use crate::store::View;

/// How long an artifact that no topology uses is kept. A new upload is one, until it is submitted.
const ARTIFACT_GRACE: Duration = Duration::from_secs(600);
const REPLICATION_INTERVAL: Duration = Duration::from_secs(1);

impl Nimbus {
    /// Keeps a copy of every artifact in use, and drops the rest.
    pub(super) async fn replicate(&self) -> Infallible {
        let mut complaints = BTreeSet::new();
        loop {
            let mut needs = Vec::new();
            if let Some(Session { view, .. }) = &*self.session.lock().await {
                for (id, topology) in commands::living(view) {
                    needs.extend(
                        topology
                            .job
                            .artifacts()
                            .map(|digest| (digest.clone(), self.holders(view, id))),
                    );
                }
                if view.unreadable.is_empty() {
                    self.artifacts
                        .prune(&needs.iter().map(|(digest, _)| digest).collect(), ARTIFACT_GRACE);
                }
            }
            let earlier = std::mem::take(&mut complaints);
            for (digest, holders) in needs {
                if let Err(error) = self.artifacts.ensure(&digest, &self.client, &holders).await {
                    if !earlier.contains(&digest) {
                        warn!("{error:#}");
                    }
                    complaints.insert(digest);
                }
            }
            tokio::time::sleep(REPLICATION_INTERVAL).await;
        }
    }

    /// The other nimbuses, and the supervisors that run the topology.
    fn holders(&self, view: &View, id: &str) -> Vec<Peer> {
        let nimbuses = view.nimbuses.values().filter(|other| other.address != self.address);
        let workers =
            view.assignments.get(id).into_iter().flat_map(|assignment| &assignment.workers);
        let nodes: BTreeSet<_> = workers.map(|worker| &worker.node).collect();
        let supervisors = nodes.into_iter().filter_map(|node| view.supervisors.get(node));
        nimbuses
            .map(|other| Peer::nimbus(&other.address))
            .chain(supervisors.map(|host| Peer::supervisor(&host.address)))
            .collect()
    }
}
