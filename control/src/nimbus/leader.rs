//! A term of leadership: carries decisions to ZooKeeper, fenced.

use std::collections::BTreeSet;
use std::sync::{Arc, Weak};

use anyhow::{Context, Result};
use tracing::{info, warn};
use zookeeper_client::{Acls, CreateMode, MultiWriteError, MultiWriter};

use super::reconcile::{Decision, Reconciler, Write};
use crate::nodes::{Login, Topology, WorkerCredentials, encode, unix_now};
use crate::stopwatch::Stopwatch;
use crate::store::{
    ASSIGNMENTS, BEATS, CHECKPOINTS, CREDENTIALS, ERRORS, POSITIONS, STORMS, Store, View, acl,
};

/// Their nodes outlive a topology, so that one of the same name can go on from them.
const BY_NAME: [&str; 2] = [POSITIONS, CHECKPOINTS];

/// One connection of a nimbus, and what it has read on it.
pub struct Session {
    /// Weak, so that the connection and the candidacy end when the driver gives them up.
    pub store: Weak<Store>,
    pub view: View,
    /// This nimbus's node in the election.
    pub candidacy: String,
    /// Whose access every new node must allow for.
    pub supervisor: Login,
    pub reconciler: Reconciler,
    pub stopwatch: Stopwatch,
    pub leads: bool,
    /// Whether beats or errors of removed topologies may be lying around.
    pub untidy: bool,
}

impl Session {
    /// The connection, while it stands.
    pub fn store(&self) -> Result<Arc<Store>> {
        self.store
            .upgrade()
            .filter(|store| store.is_connected())
            .context("lost the connection to ZooKeeper")
    }

    /// Decides and acts, if this nimbus is first in the election.
    pub async fn lead(&mut self) -> Result<()> {
        let store = self.store()?;
        let own = self.candidacy.rsplit('/').next().unwrap_or_default();
        anyhow::ensure!(
            self.view.nimbuses.contains_key(own),
            "this nimbus's node in the election was removed"
        );
        // A candidate of a later release, whose node this one cannot read, still has its place in
        // line.
        let unreadable_ahead = self
            .view
            .unreadable
            .iter()
            .any(|path| path.starts_with(crate::store::NIMBUSES) && *path < self.candidacy);
        if unreadable_ahead || self.view.nimbuses.keys().next().is_some_and(|first| first != own) {
            self.reconciler.stand_by(&self.view, self.stopwatch.look());
            return Ok(());
        }
        if !std::mem::replace(&mut self.leads, true) {
            info!("this nimbus leads");
        }
        let decisions = self.reconciler.step(&self.view, self.stopwatch.look(), unix_now());
        if std::mem::take(&mut self.untidy)
            && let Err(error) = tidy(&store).await.and(self.tidy_named(&store).await)
        {
            // A worker on its way out can still add a node.
            warn!("{error:#}; trying again");
            self.untidy = true;
        }
        for decision in decisions {
            match self.commit(decision).await {
                // The fence held, and one topology's nodes are amiss. That must not hold up the
                // others.
                Err(error)
                    if matches!(
                        error.downcast_ref(),
                        Some(MultiWriteError::OperationFailed { index: 1.., .. })
                    ) =>
                {
                    warn!("{error:#}")
                }
                outcome => outcome?,
            }
        }
        Ok(())
    }

    /// A transaction that fails unless this nimbus still leads. Candidates only ever join behind,
    /// so the first stays first for as long as its node exists.
    fn fenced<'a>(&self, store: &'a Store) -> Result<MultiWriter<'a>> {
        let mut transaction = store.client.new_multi_writer();
        transaction.add_check_version(&self.candidacy, 0)?;
        Ok(transaction)
    }

    fn add_create(
        &self,
        transaction: &mut MultiWriter,
        directory: &str,
        id: &str,
        bytes: &[u8],
        worker: Option<&Login>,
    ) -> Result<()> {
        let acl = acl::of(directory, &self.supervisor, worker);
        Ok(transaction.add_create(
            &format!("{directory}/{id}"),
            bytes,
            &CreateMode::Persistent.with_acls(Acls::new(&acl)),
        )?)
    }

    /// An id in Storm's form: the name, a count of submissions, and the time.
    pub async fn new_id(&self, topology: &Topology) -> Result<String> {
        let storms = self
            .store()?
            .client
            .check_stat(STORMS)
            .await?
            .context("the cluster's tree is missing")?;
        // Each creation and each deletion counts once in `cversion`.
        let submitted = (storms.cversion + storms.num_children) / 2;
        Ok(format!("{}-{}-{}", topology.name, submitted + 1, topology.launched_at))
    }

    pub async fn create(
        &mut self,
        id: &str,
        topology: &Topology,
        credentials: &WorkerCredentials,
    ) -> Result<()> {
        let store = self.store()?;
        for directory in BY_NAME {
            self.open_named(&store, directory, &topology.name, Some(&credentials.login)).await?;
        }
        let mut transaction = self.fenced(&store)?;
        let nodes = [
            (CREDENTIALS, encode(credentials)),
            (BEATS, Vec::new()),
            (ERRORS, Vec::new()),
            (STORMS, encode(topology)),
        ];
        for (directory, bytes) in nodes {
            self.add_create(&mut transaction, directory, id, &bytes, Some(&credentials.login))?;
        }
        transaction.commit().await.context("writing to ZooKeeper")?;
        info!("{id}: submitted");
        self.view
            .refresh(&store, [STORMS, CREDENTIALS].map(|directory| format!("{directory}/{id}")))
            .await
    }

    /// Lets the workers of the topologies with this name at its node in `directory`, and no others.
    async fn open_named(
        &self,
        store: &Store,
        directory: &str,
        name: &str,
        also: Option<&Login>,
    ) -> Result<()> {
        // An id is the name and two numbers.
        let is_named = |id: &str| id.rsplitn(3, '-').nth(2) == Some(name);
        let named = self.view.credentials.iter().filter(|(id, _)| is_named(id));
        let workers: Vec<_> =
            named.map(|(_, credentials)| &credentials.login).chain(also).collect();
        let path = format!("{directory}/{name}");
        let acl = acl::of(directory, &self.supervisor, workers.iter().copied());
        match store.client.check_stat(&path).await? {
            Some(stat) if stat.data_length == 0 && workers.is_empty() => {
                store.delete(&path).await?
            }
            Some(_) => _ = store.client.set_acl(&path, &acl, None).await?,
            None => {
                let mode = CreateMode::Persistent.with_acls(Acls::new(&acl));
                store.client.create(&path, &[], &mode).await?;
            }
        }
        Ok(())
    }

    async fn tidy_named(&self, store: &Store) -> Result<()> {
        for directory in BY_NAME {
            for name in store.children(directory).await? {
                self.open_named(store, directory, &name, None).await?;
            }
        }
        Ok(())
    }

    pub async fn commit(&mut self, decision: Decision) -> Result<()> {
        let store = self.store()?;
        let mut transaction = self.fenced(&store)?;
        let (mut changed, mut deleted) = (Vec::new(), Vec::new());
        for write in &decision.writes {
            match write {
                Write::Topology(id, topology) => {
                    transaction.add_set_data(&format!("{STORMS}/{id}"), &encode(topology), None)?;
                    changed.push(format!("{STORMS}/{id}"));
                }
                Write::Assignment(id, assignment) => {
                    if self.view.assignments.contains_key(id) {
                        transaction.add_set_data(
                            &format!("{ASSIGNMENTS}/{id}"),
                            &encode(assignment),
                            None,
                        )?;
                    } else {
                        let worker =
                            self.view.credentials.get(id).map(|credentials| &credentials.login);
                        self.add_create(
                            &mut transaction,
                            ASSIGNMENTS,
                            id,
                            &encode(assignment),
                            worker,
                        )?;
                    }
                    changed.push(format!("{ASSIGNMENTS}/{id}"));
                }
                Write::Unassign(id) => deleted.push(format!("{ASSIGNMENTS}/{id}")),
                Write::Remove(id) => {
                    deleted.extend(
                        self.view
                            .assignments
                            .contains_key(id)
                            .then(|| format!("{ASSIGNMENTS}/{id}")),
                    );
                    deleted.extend(
                        self.view
                            .credentials
                            .contains_key(id)
                            .then(|| format!("{CREDENTIALS}/{id}")),
                    );
                    deleted.push(format!("{STORMS}/{id}"));
                    self.untidy = true;
                }
                Write::ForgetBeat(key) => deleted.push(format!("{BEATS}/{key}")),
            }
        }
        for path in &deleted {
            transaction.add_delete(path, None)?;
        }
        transaction
            .commit()
            .await
            .with_context(|| format!("writing to ZooKeeper ({})", decision.reason))?;
        info!("{}", decision.reason);
        // The next decision must not wait for the watch to bring news of this one.
        self.view.refresh(&store, changed.into_iter().chain(deleted)).await
    }
}

/// Removes the beats and errors of topologies that are gone. It needs no fence: ids are never used
/// again, and these directories are made together with their topology.
async fn tidy(store: &Store) -> Result<()> {
    for directory in [BEATS, ERRORS] {
        let ids = store.children(directory).await?;
        let living: BTreeSet<_> = store.children(STORMS).await?.into_iter().collect();
        for id in ids.iter().filter(|id| !living.contains(*id)) {
            let mut paths = vec![format!("{directory}/{id}")];
            let mut visited = 0;
            while let Some(path) = paths.get(visited).cloned() {
                paths.extend(
                    store.children(&path).await?.iter().map(|name| format!("{path}/{name}")),
                );
                visited += 1;
            }
            for path in paths.iter().rev() {
                store.delete(path).await?;
            }
        }
    }
    Ok(())
}
