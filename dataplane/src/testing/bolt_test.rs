use std::time::Duration;

use anyhow::bail;

use super::{Collected, Feed, Simulation, collect, feed};
use crate::{Bolt, BoltNode, Emit, Result, Topology};

/// One bolt between a [`feed`] and a [`collect`]. Each step returns what the bolt emitted on its
/// main stream, or the first failure of an input.
pub struct BoltTest<B: Bolt> {
    simulation: Simulation,
    input: Feed<B::In>,
    output: Collected<B::Out>,
}

impl<B: Bolt> BoltTest<B> {
    /// Prepares the bolt, under the name `bolt`.
    pub fn new(factory: impl Fn() -> B + Send + Sync + 'static) -> Result<Self> {
        Self::with(factory, |bolt| bolt)
    }

    /// Like `new`, where `configure` can give the bolt ticks and settings, or collect a side stream.
    pub fn with(
        factory: impl Fn() -> B + Send + Sync + 'static,
        configure: impl FnOnce(BoltNode<B>) -> BoltNode<B>,
    ) -> Result<Self> {
        let mut topology = Topology::new("test");
        let (input, inputs) = feed(&mut topology, "input");
        let output = collect(&configure(topology.bolt("bolt", factory).shuffle(&inputs)), "output");
        let mut simulation = Simulation::new(topology)?;
        simulation.settle()?;
        Ok(Self { simulation, input, output })
    }

    /// Executes one tuple.
    pub fn send(&mut self, value: impl Emit<B::In>) -> Result<Vec<B::Out>> {
        self.input.send(value);
        self.advance(Duration::ZERO)
    }

    /// Lets time pass, with its ticks and timeouts.
    pub fn advance(&mut self, time: Duration) -> Result<Vec<B::Out>> {
        self.simulation.advance(time)?;
        self.simulation.settle()?;
        results(&self.input, &self.output)
    }

    /// How many inputs have been acked. One that the bolt holds has not.
    pub fn acked(&self) -> usize {
        self.input.acked()
    }

    /// Ends the input, so that the bolt drains, finishes and cleans up.
    pub fn finish(self) -> Result<Vec<B::Out>> {
        self.input.end();
        self.simulation.run()?;
        results(&self.input, &self.output)
    }
}

fn results<In: crate::Tuple, Out>(input: &Feed<In>, output: &Collected<Out>) -> Result<Vec<Out>> {
    let emitted = output.take();
    match input.take_failures().first() {
        Some(failure) => bail!("{failure}"),
        None => Ok(emitted),
    }
}
