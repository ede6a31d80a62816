use squall_dataplane::{Next, Result, Spout, SpoutOutput, State, Task, Tuple};

/// Emits an iterator's items, each tracked and replayed until it is acked.
///
/// Of `n` tasks, each takes every `n`th item, so the factory must make the same items each time.
pub struct IterSpout<I> {
    items: I,
    /// The items to pass over before the next one of this task's.
    skip: usize,
    tasks: usize,
    emitted: usize,
}

impl<I: Iterator> IterSpout<I> {
    /// A spout of these items.
    pub fn new(items: impl IntoIterator<IntoIter = I>) -> Self {
        Self { items: items.into_iter(), skip: 0, tasks: 1, emitted: 0 }
    }
}

impl<I: Iterator<Item: Tuple> + Send + 'static> Spout for IterSpout<I> {
    type Out = I::Item;
    type Id = ();

    fn open(&mut self, task: &Task) -> Result {
        (self.skip, self.tasks) = (task.index(), task.peers().len());
        Ok(())
    }

    fn state(&mut self, state: &mut State) -> Result {
        state.value("emitted", &mut self.emitted)?;
        if state.is_restoring() {
            self.skip += self.emitted * self.tasks;
        }
        Ok(())
    }

    #[inline]
    fn next(&mut self, out: &mut SpoutOutput<Self>) -> Result<Next> {
        let Some(item) = self.items.nth(self.skip) else { return Ok(Next::End) };
        (self.skip, self.emitted) = (self.tasks - 1, self.emitted + 1);
        out.emit((), item);
        Ok(Next::More)
    }

    fn is_finite(&self) -> bool {
        self.items.size_hint().1.is_some()
    }
}
