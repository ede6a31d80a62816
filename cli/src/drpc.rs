//! `squall drpc`.

use std::io::{self, IsTerminal};

use anyhow::{Context, Result};
use squall_control::http::Cluster;

use crate::output;

#[derive(clap::Args)]
pub struct Options {
    /// The function's name
    function: String,
    /// Its arguments, as one text; `-` reads them from standard input
    #[arg(default_value = "", hide_default_value = true, allow_negative_numbers = true)]
    arguments: String,
    /// Call a local run, by the link that its --ui printed
    #[arg(long, env = "SQUALL_LINK", hide_env_values = true)]
    link: Option<String>,
}

pub async fn run(cluster: impl FnOnce() -> Result<Cluster>, options: Options) -> Result<()> {
    let Options { function, mut arguments, link } = options;
    let cluster = link.as_deref().map_or_else(cluster, Cluster::local)?;
    if arguments == "-" {
        arguments = io::read_to_string(io::stdin()).context("cannot read standard input")?;
    }
    let result = cluster.call(&function, arguments).await?;
    output::print(
        if io::stdout().is_terminal() { output::printable(&result) } else { result } + "\n",
    )
}
