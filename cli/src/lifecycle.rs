//! `squall activate`, `deactivate` and `kill`.

use anyhow::Result;
use squall_control::api::Accepted;
use squall_control::http::Cluster;

use crate::output::{print, printable};
use crate::topology::{page, route, wait_until};

#[derive(clap::Args)]
pub struct Draining {
    /// The topology's name or id
    pub name: String,
    /// The longest to wait for pending tuples [default: the topology's message timeout]
    #[arg(short, long = "wait", value_name = "SECS")]
    wait: Option<u64>,
}

impl Draining {
    /// Returns the topology's id.
    pub async fn begin(
        &self,
        cluster: &Cluster,
        operation: &str,
        body: &impl serde::Serialize,
    ) -> Result<String> {
        let wait = self.wait.map(|seconds| format!("/{seconds}")).unwrap_or_default();
        let accepted: Accepted =
            cluster.post(&format!("{}/{operation}{wait}", route(&self.name)), body).await?;
        Ok(accepted.topology_id)
    }
}

/// Activates or deactivates.
pub async fn switch(cluster: &Cluster, name: &str, operation: &str) -> Result<()> {
    let _: Accepted = cluster.post(&format!("{}/{operation}", route(name)), &()).await?;
    print(format!("{operation}d {name}\n"))
}

pub async fn kill(cluster: &Cluster, options: Draining) -> Result<()> {
    let before = page(cluster, &options.name).await?;
    let id = options.begin(cluster, "kill", &()).await?;
    wait_until(cluster, &id, None, |_| false).await?;
    if let Some(location) = before.and_then(|page| page.state_location) {
        let location = printable(&location);
        eprintln!("its state stays in {location}; `squall submit --resume={id}` goes on from it");
    }
    print(format!("killed {id}\n"))
}
