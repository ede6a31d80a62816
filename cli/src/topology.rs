//! Finding a topology in the API, and waiting for it.

use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use squall_control::api::TopologyPage;
use squall_control::http::{Cluster, Refusal};
use squall_control::text::escape;

use crate::output::printable;

/// The route of the topology with this name or id.
pub fn route(name: &str) -> String {
    format!("/topology/{}", escape(name))
}

/// A topology's page, if it exists.
pub async fn page(cluster: &Cluster, name: &str) -> Result<Option<TopologyPage>> {
    match cluster.get(&route(name)).await {
        Err(error) if Refusal::is_not_found(&error) => Ok(None),
        page => page.map(Some),
    }
}

/// Looks at a topology until it is `done` or gone, and meanwhile says what holds it up.
pub async fn wait_until(
    cluster: &Cluster,
    id: &str,
    limit: Option<Duration>,
    done: impl Fn(&TopologyPage) -> bool,
) -> Result<Option<TopologyPage>> {
    let began = Instant::now();
    let mut said = None;
    loop {
        let page = match page(cluster, id).await? {
            Some(page) if !done(&page) => page,
            other => return Ok(other),
        };
        let trouble = || {
            page.workers
                .iter()
                .filter(|worker| !worker.ready)
                .find_map(|worker| worker.trouble.clone())
        };
        let obstacle = page.summary.scheduler_info.clone();
        if limit.is_some_and(|limit| began.elapsed() >= limit) {
            let why = obstacle.or_else(trouble).map(|why| format!(": {why}")).unwrap_or_default();
            bail!(
                "{id} is not running yet{why}\nThe cluster keeps trying; see `squall status {id}`, or give up with `squall kill {id}`"
            );
        }
        if let Some(obstacle) = obstacle.filter(|obstacle| said.as_ref() != Some(obstacle)) {
            eprintln!("{id} is {}", printable(&obstacle));
            said = Some(obstacle);
        }
        tokio::time::sleep(
            (began.elapsed() / 10).clamp(Duration::from_millis(10), Duration::from_millis(250)),
        )
        .await;
    }
}
