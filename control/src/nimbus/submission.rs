//! Takes a submission into the tree. From there the reconciler assigns its workers.

use super::{Nimbus, commands, inheritance};
use crate::api::Submission;
use crate::http::Refusal;
use crate::nodes::{Commits, Job, unix_now};
use crate::resources;
use crate::store::CHECKPOINTS;

impl Nimbus {
    /// Returns the new topology's id.
    pub(super) async fn submit(&self, submission: Submission) -> Result<String, Refusal> {
        // A nimbus that does not lead must say that, and not that it lacks the uploads.
        drop(self.leading().await?);
        self.check_uploads(&submission.job).await?;

        let mut session = self.leading().await?;
        let lineage = submission.state.clone();
        let mut topology = commands::admit(&session.view, submission, unix_now())?;
        let id = session.new_id(&topology).await?;
        let commits = session.store()?.read(&format!("{CHECKPOINTS}/{}", topology.name)).await?;
        let commits = Commits::of(&commits.unwrap_or_default())?;
        let usual = self.settings.state_store.as_ref();
        topology.checkpoints =
            inheritance::locate(&session.view, (&id, &topology), &lineage, &commits, usual)?;
        let credentials = self.credentials.for_workers(&id, self.settings.links_tls)?;
        session.create(&id, &topology, &credentials).await?;
        Ok(id)
    }

    async fn check_uploads(&self, job: &Job) -> Result<(), Refusal> {
        for digest in job.artifacts() {
            if !self.artifacts.has(digest).await {
                return Err(Refusal::invalid(format!(
                    "the leading nimbus has no artifact {digest}; submit again to upload it"
                )));
            }
        }
        let Some(digest) = &job.resources else { return Ok(()) };
        resources::check(&self.artifacts.path(digest))
            .map_err(|error| Refusal::invalid(format!("{error:#}")))
    }
}
