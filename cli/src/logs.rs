//! `squall logs`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Result, ensure};
use squall_control::api::{LogPiece, TopologyPage, WorkerSummary};
use squall_control::http::Cluster;

use crate::output::{print, printable};
use crate::topology::{page, route};

const FOLLOW_INTERVAL: Duration = Duration::from_millis(250);

#[derive(clap::Args)]
pub struct Options {
    /// The topology's name or id
    name: String,
    /// Keep printing what is added, until the topology is gone
    #[arg(short, long)]
    follow: bool,
    /// Show only this worker, as numbered by `squall status NAME`
    #[arg(long, value_name = "N")]
    worker: Option<usize>,
    /// How many past lines to show of each worker
    #[arg(short = 'n', long, value_name = "N", default_value_t = 100)]
    lines: usize,
}

pub async fn run(cluster: &Cluster, options: Options) -> Result<()> {
    let Options { name, follow, worker: only, lines } = options;
    let count = cluster.get::<TopologyPage>(&route(&name)).await?.workers.len();
    ensure!(only.is_none_or(|index| index < count), "{name} has {count} workers, numbered from 0");

    let mut reader = Reader { cluster, past_lines: lines, offsets: BTreeMap::new() };
    let mut unreadable = BTreeSet::new();
    while let Some(TopologyPage { workers, .. }) = page(cluster, &name).await? {
        let mut caught_up = true;
        for worker in workers.iter().filter(|it| only.is_none_or(|only| only == it.index)) {
            let index = worker.index;
            match reader.news(worker).await {
                Ok(news) => {
                    unreadable.remove(&index);
                    caught_up &= news.is_empty();
                    print(printable(&news))?;
                }
                Err(error) if unreadable.insert(index) => eprintln!("worker {index}: {error:#}"),
                Err(_) => {}
            }
        }
        if !follow {
            ensure!(unreadable.is_empty(), "some logs could not be read");
            break;
        }
        if caught_up {
            tokio::time::sleep(FOLLOW_INTERVAL).await;
        }
    }
    Ok(())
}

struct Reader<'a> {
    cluster: &'a Cluster,
    past_lines: usize,
    /// By topology, supervisor and port, since a worker that moves starts another log.
    offsets: BTreeMap<(String, String, u16), u64>,
}

impl Reader<'_> {
    /// The worker's lines that have not been shown yet, each with its number.
    async fn news(&mut self, worker: &WorkerSummary) -> Result<String> {
        let WorkerSummary { index, topology_id, supervisor_id, port, .. } = worker;
        let log = (topology_id.clone(), supervisor_id.clone(), *port);
        let query = self.offsets.get(&log).map(|it| format!("?offset={it}")).unwrap_or_default();
        let LogPiece { text, offset } =
            self.cluster.get(&format!("{}/logs/{index}{query}", route(topology_id))).await?;
        let skipped = match self.offsets.insert(log, offset) {
            None => text.lines().count().saturating_sub(self.past_lines),
            Some(_) => 0,
        };
        Ok(text.lines().skip(skipped).map(|line| format!("[{index}] {line}\n")).collect())
    }
}
