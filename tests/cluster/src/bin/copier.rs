//! A job of stock components: it follows a log, or listens on a port, and writes the lines to a file.

use std::path::PathBuf;

use squall::prelude::*;
use squall::{FileSink, TcpSpout, Text};

#[derive(clap::Args)]
struct Args {
    log: PathBuf,
    copy: PathBuf,
    /// Both paths are the same on every host
    #[arg(long)]
    shared: bool,
    /// The host of the log
    #[arg(long)]
    host: Option<String>,
    /// Also take lines from this address
    #[arg(long)]
    listen: Option<String>,
}

fn main() -> ExitCode {
    squall::main(|Args { log, copy, shared, host, listen }| {
        let mut topology = Topology::new("copier");
        let mut lines = topology.spout("log", move || FileSpout::new(&log).follow());
        let mut sink = topology.bolt("copy", move || FileSink::new(&copy, Text::new())).tasks(2);
        if shared {
            (lines, sink) = (lines.shared(), sink.shared());
        }
        if let Some(host) = host {
            lines = lines.on_host(host);
        }
        if let Some(address) = listen {
            sink = sink.shuffle(&topology.spout("port", move || TcpSpout::new(&address)));
        }
        sink.shuffle(&lines);
        Ok(topology)
    })
}
