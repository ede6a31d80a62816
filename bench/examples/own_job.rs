//! A load test of a topology in Rust: a file of orders is replayed in place of the spout `orders`.
//!
//! `cargo run --release -p squall-bench --example own_job -- orders.jsonl --rate 100000`

use std::path::PathBuf;

use squall::prelude::*;
use squall::{Json, Replay};

#[derive(Tuple, serde::Deserialize)]
struct Order {
    customer: String,
    cents: u64,
}

/// The topology as it runs in production.
fn orders() -> Topology {
    let mut topology = Topology::new("orders");
    topology
        .spout("orders", || FileSpout::new("orders.log").format(Json::<Order>::new()).follow())
        .filter("large", |order| order.cents >= 100_000)
        .sink("alert", |order| {
            println!("{} has made a large order", order.customer);
            Ok(())
        });
    topology
}

#[derive(clap::Args)]
struct Args {
    /// Orders as JSON Lines
    sample: PathBuf,
    /// The spout to replace
    #[arg(long, default_value = "orders")]
    spout: String,
}

fn main() -> ExitCode {
    squall::load_test(|args: Args, load| {
        let mut topology = orders();
        load.replace(&mut topology, &args.spout, Replay::read(args.sample, Json::<Order>::new())?)?;
        Ok(topology)
    })
}
