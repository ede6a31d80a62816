//! `numbers` (task 1) -> `relay` (2) -> `store` (3 to 5), grouped by key.

use std::thread::sleep;
use std::time::Duration;

use squall::prelude::*;
use squall::{Counter, Histogram};

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Flaw {
    /// The second task of `store` is slow
    Slow,
    /// Most tuples have one key
    Skew,
    /// `store` fails one try in ten
    Errors,
}

pub fn build(topology: &mut Topology, flaw: Flaw) {
    let numbers = topology.spout("numbers", || IterSpout::new(0_u64..));
    let relay = numbers.map("relay", |n| format!("<b>{n}"));
    let store =
        move || Store { flaw, index: 0, stored: Counter::default(), sizes: Histogram::default() };
    topology.bolt("store", store).tasks(3).blocking().fields(&relay, move |text, key| {
        key.of(if flaw == Flaw::Skew && !text.ends_with('0') { "hot" } else { text })
    });
}

struct Store {
    flaw: Flaw,
    index: usize,
    stored: Counter,
    sizes: Histogram,
}

impl Bolt for Store {
    type In = String;
    type Out = ();

    fn prepare(&mut self, task: &Task) -> Result {
        (self.stored, self.sizes) = (task.counter("a \"quoted\\\nname"), task.histogram("sizes"));
        task.gauge("one").set(1.0);
        self.index = task.index();
        Ok(())
    }

    fn execute(&mut self, text: Input<String>, _: &mut Output<()>) -> Result {
        tracing::debug!(text = *text, "storing");
        if self.flaw != Flaw::Slow || self.index == 1 {
            sleep(Duration::from_millis(5));
        }
        ensure!(self.flaw != Flaw::Errors || fastrand::u8(..10) > 0, "the disk is <full>");
        self.stored.add(1);
        self.sizes.record(4.0);
        Ok(())
    }
}
