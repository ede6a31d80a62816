//! Which of an executor's tasks runs next, and how it rests when none does.

use std::hint::spin_loop;
use std::io;
use std::sync::Arc;
use std::time::{Duration, Instant};

use mio::{Events, Poll};

use super::rota::Rota;
use crate::link::Link;
use crate::os::Alarm;
use crate::post::{Doorbell, Mailbox};
use crate::task::Step;

/// Waking a thread takes some 40 us, so work that comes within this time is cheaper to spin for.
const SPIN: Duration = Duration::from_micros(100);
/// How often a busy executor looks at sockets and watched descriptors.
const IO_INTERVAL: Duration = Duration::from_micros(50);

pub(crate) struct Agenda {
    pub doorbell: Arc<Doorbell>,
    /// The tasks' mailboxes, by slot. One more slot is the link's.
    pub mailboxes: Vec<Arc<Mailbox>>,
    /// The worker's sockets, if this executor is the one that runs them.
    pub link: Option<Link>,
    pub poll: Poll,
    events: Events,
    alarm: Alarm,
    spins: bool,
    timers: Vec<Option<Instant>>,
    /// No timer is earlier.
    earliest: Option<Instant>,
    /// A bit for each slot that has work, taken from the doorbell or set here.
    ready: Vec<u64>,
    /// The slot at which the round goes on.
    place: usize,
    rota: Rota,
    last_io: Instant,
}

impl Agenda {
    /// An executor spins only on a core that is its own.
    pub fn new(tasks: usize, spins: bool) -> io::Result<Self> {
        let poll = Poll::new()?;
        Ok(Self {
            doorbell: Doorbell::new(poll.registry(), tasks + 1)?,
            mailboxes: Vec::new(),
            link: None,
            alarm: Alarm::new(poll.registry(), Doorbell::OWN)?,
            poll,
            events: Events::with_capacity(64),
            spins,
            timers: vec![None; tasks],
            earliest: None,
            ready: vec![0; (tasks + 1).div_ceil(64)],
            place: 0,
            rota: Rota::new(tasks),
            last_io: Instant::now(),
        })
    }

    pub fn link_slot(&self) -> usize {
        self.timers.len()
    }

    pub fn note(&mut self, slot: usize, step: Step) {
        match step {
            Step::Eager if !self.rota.request(slot) => {}
            Step::Busy | Step::Eager => self.make_ready(slot),
            Step::Idle(timer) => {
                self.timers[slot] = timer;
                self.earliest = self.earliest.into_iter().chain(timer).min();
            }
        }
    }

    /// Whether a spout has to leave its next records until its turn.
    pub fn is_waiting(&self, slot: usize) -> bool {
        self.rota.is_waiting(slot)
    }

    pub fn earliest_timer(&self) -> Option<Instant> {
        self.earliest
    }

    /// The next task that has work, in slot order and round after round.
    pub fn next_task(&mut self, now: Instant) -> Option<usize> {
        if self.earliest.is_some_and(|earliest| earliest <= now) {
            self.fire_timers(now);
        }
        if self.rota.is_turn_over(now)
            && let Some(slot) = self.rota.pass_on(now)
        {
            self.make_ready(slot);
        }
        while let Some(slot) = self.take_ready(self.place).or_else(|| self.take_ready(0)) {
            self.place = slot + 1;
            if slot != self.link_slot() {
                return Some(slot);
            }
            self.serve_io(now);
        }
        self.rota.pass_on(now)
    }

    /// Looks at the doorbell anew each time, so that a tuple passes a chain of tasks in one round.
    fn take_ready(&mut self, from: usize) -> Option<usize> {
        let mut ahead = u64::MAX << (from % 64);
        for (word, ready) in self.ready.iter_mut().enumerate().skip(from / 64) {
            *ready |= self.doorbell.take(word);
            if let bits @ 1.. = *ready & std::mem::replace(&mut ahead, u64::MAX) {
                *ready &= !(1 << bits.trailing_zeros());
                return Some(word * 64 + bits.trailing_zeros() as usize);
            }
        }
        None
    }

    fn make_ready(&mut self, slot: usize) {
        self.ready[slot / 64] |= 1 << (slot % 64);
    }

    /// Like `next_task`, but spins and then sleeps until there is one, or the worker is over.
    pub fn wait_for_task(
        &mut self,
        now: &mut Instant,
        is_over: impl Fn() -> bool,
    ) -> Option<usize> {
        let idle_since = *now;
        if *now - self.last_io > IO_INTERVAL {
            self.serve_io(*now);
        }
        while !is_over() {
            if let Some(slot) = self.next_task(*now) {
                return Some(slot);
            }
            let is_due_soon = self.earliest.is_some_and(|timer| timer < *now + SPIN);
            if self.spins && (*now - idle_since < SPIN || is_due_soon) {
                self.serve_io(*now);
                spin_loop();
            } else {
                self.doorbell.clone().sleep_unless_rung(|| self.sleep());
            }
            *now = Instant::now();
        }
        None
    }

    pub fn serve_io(&mut self, now: Instant) {
        self.last_io = now;
        if let Some(link) = &self.link {
            link.turn();
        }
        if self.doorbell.is_watching() {
            self.take_events(Some(Duration::ZERO));
        }
    }

    fn sleep(&mut self) {
        let timeout = self.alarm.set(self.earliest);
        match &self.link {
            Some(link) => {
                link.run_until_polled(timeout);
                self.take_events(Some(Duration::ZERO));
            }
            None => self.take_events(timeout),
        }
    }

    fn take_events(&mut self, timeout: Option<Duration>) {
        // The only error that a valid poll gives is an interruption, after which we look again.
        let _ = self.poll.poll(&mut self.events, timeout);
        let watchers = self.events.iter().filter_map(|event| self.mailboxes.get(event.token().0));
        watchers.for_each(|mailbox| mailbox.bell.wake());
    }

    fn fire_timers(&mut self, now: Instant) {
        for slot in 0..self.timers.len() {
            if self.timers[slot].take_if(|time| *time <= now).is_some() {
                self.make_ready(slot);
            }
        }
        self.earliest = self.timers.iter().flatten().min().copied();
    }
}
