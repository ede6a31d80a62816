//! A task's share of the numbers 0, 1, 2 and so on, which survives a change of the task count.

use squall_dataplane::{Result, State, Task};

/// Of `n` tasks, each takes every `n`th number.
pub(crate) struct Share {
    pub next: u64,
    pub tasks: u64,
    /// For each earlier task count, where each of its tasks had got to. They were not level, so
    /// some numbers from `next` on are done.
    earlier: Vec<Vec<u64>>,
}

impl Share {
    pub const WHOLE: Self = Self { next: 0, tasks: 1, earlier: Vec::new() };

    pub fn of(task: &Task) -> Self {
        Self { next: task.index() as u64, tasks: task.peers().len() as u64, ..Self::WHOLE }
    }

    /// Moves past the next number, and returns it unless an earlier task had it.
    #[inline]
    pub fn take(&mut self) -> Option<u64> {
        let number = self.next;
        self.next += self.tasks;
        let had_it = |nexts: &Vec<u64>| number < nexts[(number % nexts.len() as u64) as usize];
        (!self.earlier.iter().any(had_it)).then_some(number)
    }

    pub fn state(&mut self, state: &mut State) -> Result {
        let (index, tasks) = (state.task().index(), self.tasks);
        let mut own = (self.next, self.earlier.clone());
        state.spread("numbers", &mut own, |saved| Ok(divide(saved, index, tasks)))?;
        (self.next, self.earlier) = own;
        Ok(())
    }
}

type Saved = (u64, Vec<Vec<u64>>);

fn divide(mut saved: Vec<Saved>, index: usize, tasks: u64) -> Saved {
    if saved.len() as u64 == tasks {
        return saved.swap_remove(index);
    }
    let nexts = Vec::from_iter(saved.iter().map(|it| it.0));
    let lowest = nexts.iter().copied().min().unwrap_or(0);
    let mut earlier = saved.swap_remove(0).1;
    earlier.retain(|nexts| nexts.iter().any(|&next| next > lowest));
    earlier.push(nexts);
    (lowest + (index as u64 + tasks - lowest % tasks) % tasks, earlier)
}

#[cfg(test)]
mod tests {
    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn each_number_is_taken_once(lives in vec(vec(0..40_usize, 1..6), 1..6)) {
            const END: u64 = 1000;
            let (mut saved, mut taken) = (vec![(0, Vec::new())], Vec::new());
            for steps in lives.into_iter().chain([vec![END as usize; 3]]) {
                let tasks = steps.len() as u64;
                let live = |(index, steps)| {
                    let (next, earlier) = divide(saved.clone(), index, tasks);
                    let mut share = Share { next, tasks, earlier };
                    taken.extend((0..steps).filter_map(|_| share.take()).filter(|&it| it < END));
                    (share.next, share.earlier)
                };
                saved = steps.into_iter().enumerate().map(live).collect();
            }
            taken.sort();
            prop_assert_eq!(taken, Vec::from_iter(0..END));
        }
    }
}
