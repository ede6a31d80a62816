//! Calling a topology like a function.
//!
//! A [`Function`] emits each call with its arguments. Bolts pass the [`Call`] along, a [`Gather`]
//! can collect its parts, and [`Return`] answers it.

mod door;
mod gather;
mod reply;
mod spout;
mod yaml;

use std::any::Any;
use std::marker::PhantomData;
use std::ops::Deref;

use serde::de::DeserializeOwned;
use squall_dataplane::call::FUNCTION_PREFIX;
use squall_dataplane::{
    Bolt, BoltNode, Context, Grouping, Key, KeyWriter, Result, Side, SpoutEmission, SpoutNode,
    Stream, TaskId, Topology, Tuple, keys,
};

#[doc(hidden)]
pub use door::admit;
use gather::Step;
pub use gather::{Gather, Gatherer};
pub use reply::Return;
use spout::{CallSpout, Form};
pub(crate) use yaml::register;

/// Tells one call from all others, and says where its answer goes: the spout's task, and then a
/// number of 48 bits.
pub type Call = u64;

const NUMBER_BITS: u32 = 48;

fn task_of(call: Call) -> TaskId {
    (call >> NUMBER_BITS) as TaskId
}

/// The stream on which the spout tells the gatherers of a round, from 1, how a call stands.
fn round_stream<T>(round: usize) -> Side<T> {
    const NAMES: [&str; 1 + MOST_ROUNDS] = [
        "", "gather-1", "gather-2", "gather-3", "gather-4", "gather-5", "gather-6", "gather-7",
        "gather-8",
    ];
    Side::new(NAMES[round])
}

const MOST_ROUNDS: usize = 8;

/// A function that callers can reach. It dereferences to its stream of calls, each with its
/// arguments: the text as it came if `A` is `String`, and otherwise read as JSON.
pub struct Function<A> {
    spout: SpoutNode<(Call, A)>,
    rounds: usize,
}

impl<A: Tuple + DeserializeOwned> Function<A> {
    /// Adds a spout that has the function's name.
    pub fn new(topology: &mut Topology, name: &str) -> Self {
        topology.set(format!("{FUNCTION_PREFIX}{name}"), name);
        let spout = topology.spout(name, || CallSpout::new(Typed(PhantomData)));
        // Whatever the topology says: only acks tell that a call has failed, or that its parts are done.
        Self { spout: spout.set(keys::ACKERS, 1), rounds: 0 }
    }

    /// Configures the spout: `function.spout(|spout| spout.tasks(2))`.
    pub fn spout(
        self,
        configure: impl FnOnce(SpoutNode<(Call, A)>) -> SpoutNode<(Call, A)>,
    ) -> Self {
        Self { spout: configure(self.spout), ..self }
    }

    /// Adds a bolt that emits one whole for each call, even one without parts, once all is done that
    /// came of the call and of the gatherers added before.
    ///
    /// # Panics
    /// If the function has eight gatherers already.
    pub fn gather<G: Gather>(
        &mut self,
        topology: &mut Topology,
        name: &str,
        parts: &Stream<(Call, G::Part)>,
    ) -> BoltNode<Gatherer<G>> {
        let by_call =
            Grouping::Fields(std::sync::Arc::new(|it: (Call, _), key: KeyWriter| key.of(it.0)));
        self.round::<G>(topology, name, by_call).fields(parts, |(call, _), key| key.of(call))
    }

    /// Like [`gather`](Self::gather), but spreads a call's parts over the tasks by `key`, and every
    /// task emits a whole of its share.
    pub fn gather_by<G: Gather>(
        &mut self,
        topology: &mut Topology,
        name: &str,
        parts: &Stream<(Call, G::Part)>,
        key: impl Fn(<G::Part as Tuple>::Ref<'_>, KeyWriter) -> Key + Send + Sync + 'static,
    ) -> BoltNode<Gatherer<G>> {
        let node = self.round::<G>(topology, name, Grouping::All);
        node.fields(parts, move |(_, part), writer| key(part, writer))
    }

    fn round<G: Gather>(
        &mut self,
        topology: &mut Topology,
        name: &str,
        grouping: Grouping<(Call, Step)>,
    ) -> BoltNode<Gatherer<G>> {
        assert!(self.rounds < MOST_ROUNDS, "a function has {MOST_ROUNDS} gatherers at most");
        self.rounds += 1;
        let steps = self.spout.side(round_stream(self.rounds));
        let node = topology.bolt(name, Gatherer::<G>::default);
        node.on(Gatherer::step).input(&steps, grouping).on(Gatherer::execute)
    }
}

impl<A> Deref for Function<A> {
    type Target = Stream<(Call, A)>;

    fn deref(&self) -> &Self::Target {
        &self.spout
    }
}

struct Typed<A>(PhantomData<fn() -> A>);

impl<A: Tuple + DeserializeOwned> Form for Typed<A> {
    type Out = (Call, A);
    type Notice = (Call, Step);

    fn call(
        &mut self,
        call: Call,
        text: String,
        to: SpoutEmission<CallSpout<Self>, Self::Out>,
    ) -> Result {
        let mut text = Some(text);
        let arguments = match (&mut text as &mut dyn Any).downcast_mut().and_then(Option::<A>::take)
        {
            Some(text) => text,
            None => serde_json::from_str(&text.unwrap_or_default())
                .context("the arguments are not the JSON that the function takes")?,
        };
        to.emit(call, (call, arguments));
        Ok(())
    }

    fn notice(call: Call, step: Step) -> Self::Notice {
        (call, step)
    }
}
