//! How far the tuples that a task stamps have come, for each partition of the spouts' input.
//!
//! Partitions are read at different speeds, so the latest time of one says nothing of another. Each
//! batch therefore names its partition, and notices say which there are. Tasks pass both on for as
//! long as a stamp lies downstream.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use crate::Supply;
use crate::emit::{Mark, Outbox};
use crate::post::Partition;

pub(super) struct Partitions {
    /// By partition, and the channel that it comes by.
    flows: BTreeMap<(Partition, usize), Flow>,
    passes_on: bool,
    /// What the readers were told last, and the partitions for which that may be out of date.
    told: BTreeMap<Partition, Supply>,
    untold: BTreeSet<Partition>,
}

struct Flow {
    supply: Supply,
    /// One for each stamp.
    hands: Vec<Hand>,
}

#[derive(Clone)]
struct Hand {
    time: i64,
    /// The time of tuples whose partition is not known, such as a script's. It counts for this
    /// one only once that has caught up.
    guess: i64,
    /// How long the task had listened when it last had a tuple; `None` if that was since the last look.
    heard: Option<Duration>,
    is_silent: bool,
}

impl Flow {
    fn new(supply: Supply, outbox: &Outbox) -> Self {
        let hand = Hand { time: i64::MIN, guess: i64::MIN, heard: None, is_silent: false };
        Self { supply, hands: vec![hand; outbox.stamped.len()] }
    }
}

impl Hand {
    fn credit(&mut self, time: i64, is_sure: bool) {
        let entry = if is_sure { &mut self.time } else { &mut self.guess };
        (*entry, self.heard) = (time.max(*entry), None);
    }
}

impl Partitions {
    pub fn new(channels: usize, passes_on: bool, outbox: &Outbox) -> Self {
        let flow = |channel| ((Partition::NONE, channel), Flow::new(Supply::CaughtUp, outbox));
        Self {
            flows: (0..channels).map(flow).collect(),
            passes_on,
            told: [(Partition::NONE, Supply::CaughtUp)].into(),
            untold: BTreeSet::new(),
        }
    }

    /// Has what is emitted from here on belong to this partition.
    pub fn turn_to(&self, partition: Partition, outbox: &mut Outbox) {
        if self.passes_on && outbox.partition != partition {
            outbox.flush();
        }
        outbox.partition = partition;
    }

    /// Credits what was stamped since the last call to the outbox's partition on a channel. Without
    /// either, it is a guess for all that it might be.
    pub fn collect(&mut self, channel: Option<usize>, outbox: &mut Outbox) {
        for (stamp, stamped) in outbox.stamped.iter_mut().enumerate() {
            let Some(time) = stamped.take() else { continue };
            outbox.latest = outbox.latest.max(time);
            if let Some(flow) = channel.and_then(|it| self.flows.get_mut(&(outbox.partition, it))) {
                flow.hands[stamp].credit(time, true);
                continue;
            }
            let may_be = |key: &(Partition, usize)| channel.is_none_or(|it| it == key.1);
            let is_sure = self.flows.keys().filter(|key| may_be(key)).nth(1).is_none();
            for (_, flow) in self.flows.iter_mut().filter(|(key, _)| may_be(key)) {
                flow.hands[stamp].credit(time, is_sure);
            }
        }
    }

    /// That a partition is behind is passed on at once. Other news lets time move on, and so waits
    /// for [`tell`](Self::tell).
    pub fn note(&mut self, key: (Partition, usize), supply: Supply, outbox: &mut Outbox) {
        match (self.flows.get_mut(&key), supply) {
            (Some(Flow { supply: Supply::Ended, .. }), Supply::CaughtUp) => return,
            (Some(flow), _) => flow.supply = supply,
            (None, Supply::Behind) => drop(self.flows.insert(key, Flow::new(supply, outbox))),
            (None, _) => return,
        }
        match supply {
            _ if !self.passes_on => {}
            Supply::Behind => self.pass_on(key.0, outbox),
            _ => drop(self.untold.insert(key.0)),
        }
    }

    /// Notes the same for each partition of a channel, or else of all.
    pub fn note_all(&mut self, channel: Option<usize>, supply: Supply, outbox: &mut Outbox) {
        let keys = self.flows.keys().filter(|key| channel.is_none_or(|it| it == key.1));
        Vec::from_iter(keys.copied()).into_iter().for_each(|key| self.note(key, supply, outbox));
    }

    pub fn has_news(&self) -> bool {
        !self.untold.is_empty()
    }

    pub fn tell(&mut self, outbox: &mut Outbox) {
        while let Some(partition) = self.untold.pop_first() {
            self.pass_on(partition, outbox);
        }
    }

    fn pass_on(&mut self, partition: Partition, outbox: &mut Outbox) {
        let flows = self.flows.range((partition, 0)..=(partition, usize::MAX));
        let supply = flows.map(|(_, flow)| flow.supply).max().filter(|it| *it != Supply::Ended);
        let before = match supply {
            Some(supply) => self.told.insert(partition, supply),
            None => self.told.remove(&partition),
        };
        if before != supply {
            outbox.send_notice(partition, supply.unwrap_or(Supply::Ended));
        }
    }

    /// Finds the hands that have had no tuple for the timeout. Returns when the next one will be such.
    pub fn find_silent(&mut self, listened: Duration, timeout: Duration) -> Option<Duration> {
        let hands = self.flows.values_mut().flat_map(|flow| &mut flow.hands);
        let left = hands.filter_map(|hand| {
            let left = timeout.saturating_sub(listened - *hand.heard.get_or_insert(listened));
            hand.is_silent = left.is_zero();
            (!hand.is_silent).then_some(left)
        });
        left.min()
    }

    /// To be called while the task holds no tuples, so that those of a partition which has caught up
    /// or ended are all stamped.
    pub fn marks(&mut self) -> impl Iterator<Item = Mark> {
        self.flows.retain(|_, flow| flow.supply != Supply::Ended);
        self.flows.values_mut().flat_map(|flow| {
            let has_caught_up = flow.supply == Supply::CaughtUp;
            flow.hands.iter_mut().map(move |hand| {
                if has_caught_up {
                    hand.time = hand.time.max(hand.guess);
                }
                Mark { time: hand.time, is_idle: has_caught_up && hand.is_silent }
            })
        })
    }
}
