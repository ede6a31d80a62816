//! `squall profile`.

use anyhow::Result;
use squall_control::api::FlamegraphQuery;
use squall_control::http::Cluster;
use squall_profiler::SvgFile;

use crate::topology::route;

#[derive(clap::Args)]
pub struct Options {
    /// The topology's name or id
    name: String,
    /// For how long to sample
    #[arg(long = "for", value_name = "SECS", default_value_t = FlamegraphQuery::default().seconds, value_parser = seconds)]
    seconds: f64,
    /// Sample only this worker, as numbered by `squall status NAME`
    #[arg(long, value_name = "N")]
    worker: Option<usize>,
    /// Where to write the flamegraph
    #[arg(
        short,
        long,
        alias = "flamegraph",
        value_name = "FILE.svg",
        default_value = "flamegraph.svg"
    )]
    output: SvgFile,
}

fn seconds(text: &str) -> Result<f64> {
    let seconds = text.parse()?;
    FlamegraphQuery { seconds, worker: None }.duration().map(|_| seconds)
}

pub async fn run(
    cluster: &Cluster,
    Options { name, seconds, worker, output }: Options,
) -> Result<()> {
    let duration = FlamegraphQuery { seconds, worker }.duration()?;
    let only = worker.map(|index| format!("&worker={index}")).unwrap_or_default();
    let route = format!("{}/flamegraph?seconds={seconds}{only}", route(&name));
    eprintln!("Sampling for {seconds} s");
    let patience = squall_control::inquiry::Inquiry::Profile { duration }.patience();
    output.write(cluster.get_slowly(&route, patience).await?)
}
