use squall_dataplane::{Next, Result, Spout, SpoutOutput, State, Task, Tuple};

use crate::share::Share;

/// Emits an iterator's items, each tracked and replayed until it is acked.
///
/// Of `n` tasks, each takes every `n`th item, so the factory must make the same items each time.
pub struct IterSpout<I> {
    items: I,
    /// How many have been taken from them.
    taken: u64,
    share: Share,
}

impl<I: Iterator> IterSpout<I> {
    /// A spout of these items.
    pub fn new(items: impl IntoIterator<IntoIter = I>) -> Self {
        Self { items: items.into_iter(), taken: 0, share: Share::WHOLE }
    }
}

impl<I: Iterator<Item: Tuple> + Send + 'static> Spout for IterSpout<I> {
    type Out = I::Item;
    type Id = ();

    fn open(&mut self, task: &Task) -> Result {
        self.share = Share::of(task);
        Ok(())
    }

    fn state(&mut self, state: &mut State) -> Result {
        self.share.state(state)
    }

    #[inline]
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(number) = self.share.take() else { return Ok(Next::More) };
        let skip = number - std::mem::replace(&mut self.taken, number + 1);
        let Some(item) = self.items.nth(skip as usize) else { return Ok(Next::End) };
        out.emit((), item);
        Ok(Next::More)
    }

    fn is_finite(&self) -> bool {
        self.items.size_hint().1.is_some()
    }
}
