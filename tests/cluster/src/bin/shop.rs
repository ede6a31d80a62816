//! The job that the web UI and `squall top` are tested on. Most orders come from one customer, so
//! one task of the slow bolt `score` sets the pace.

use std::collections::HashSet;
use std::time::{Duration, UNIX_EPOCH};

use squall::prelude::*;

const LARGE: Side<Order> = Side::new("large");

#[derive(clap::Args, Clone)]
struct Args {
    /// The name of the bolt that fails now and then
    #[arg(long, default_value = "check")]
    checker: String,
    /// What every order carries, and that bolt logs and fails with
    #[arg(long, default_value = "the card's issuer did not answer")]
    remark: String,
    /// Only count the orders, in windows of their own time, which takes checkpoints
    #[arg(long)]
    windowed: bool,
}

#[derive(Tuple)]
struct Order {
    id: u64,
    customer: u64,
    placed_ms: i64,
    remark: String,
}

#[derive(Default)]
struct Check {
    refused: HashSet<u64>,
}

impl Bolt for Check {
    type In = Order;
    type Out = Order;

    fn execute(&mut self, order: Input<Order>, out: &mut Output<Order>) -> Result {
        // The replay passes.
        if order.id.is_multiple_of(500) && self.refused.insert(order.id) {
            eprintln!("refusing: {}", order.remark);
            bail!("order {}: {}", order.id, order.remark);
        }
        if order.id.is_multiple_of(20) {
            out.side(LARGE).emit(order.owned());
        }
        out.emit(order);
        Ok(())
    }
}

fn score(order: Input<Order>, out: &mut Output<u64>) -> Result {
    std::thread::sleep(Duration::from_millis(1));
    out.emit(order.id);
    Ok(())
}

fn main() -> ExitCode {
    squall::main(|Args { checker, remark, windowed }| {
        let order = move |id: u64| {
            let customer = if id.is_multiple_of(3) { id } else { 1 };
            let placed_ms = UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
            Order { id, customer, placed_ms, remark: remark.clone() }
        };
        let mut topology = Topology::new("shop");
        let orders = topology.spout("orders", move || IterSpout::new((0..).map(order.clone())));
        if windowed {
            let seconds = Window::tumbling(Duration::from_secs(1)).over(&orders);
            seconds.event_time(Duration::from_secs(3600), |order| order.placed_ms).count("sales");
            return Ok(topology);
        }
        let checked = topology.bolt(checker, Check::default).tasks(2).shuffle(&orders);
        let scores = topology
            .bolt("score", || bolt_fn(score))
            .tasks(4)
            .blocking()
            .fields(&checked, |order, key| key.of(order.customer));
        scores.sink("ship", |_| Ok(()));
        checked.side(LARGE).sink("review", |_| Ok(()));
        Ok(topology)
    })
}
