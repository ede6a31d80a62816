//! Runs the soak for as long as asked.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;
use std::time::Duration;

use clap::Parser;
use squall_drills::soak::{self, Length};

/// Breaks a cluster of three hosts at random, and checks that nothing is lost. It needs root.
#[derive(Parser)]
struct Args {
    /// Run for at least so long
    #[arg(long, default_value_t = 30)]
    minutes: u64,
    /// Cause at least so many faults
    #[arg(long, default_value_t = 200)]
    faults: usize,
    /// Repeat the faults of an earlier run
    #[arg(long)]
    seed: Option<u64>,
}

fn main() {
    let Args { minutes, faults, seed } = Args::parse();
    // So that no namespace, mount or worker is left behind.
    let stop = Arc::new(AtomicBool::new(false));
    for signal in [signal_hook::consts::SIGINT, signal_hook::consts::SIGTERM] {
        signal_hook::flag::register(signal, stop.clone()).unwrap();
    }
    let length = Length { time: Duration::from_secs(60 * minutes), faults };
    soak::run(seed.unwrap_or_else(|| fastrand::u64(..)), &length, &stop)
        .expect("making network namespaces and mounting file systems needs root");
}
