use std::collections::VecDeque;
use std::mem;
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::ensure;
use squall_acker::{Letter, Root, Table};

use super::covering::Covering;
use super::replays::Replays;
use super::survivor::{SurvivingSpout, close};
use super::{Role, Slice, Step};
use crate::checkpoint::Standing;
use crate::emit::{Journal, Mark, Outbox, Record};
use crate::post::{Blame, FailureReport, Kind, Packet};
use crate::worker::Phase;
use crate::{Failure, Next, Result, Retry, Spout, SpoutOutput, Task, counted, tuple};

/// Leaves room in the table for what one call of `next` emits.
const MOST_PENDING: usize = Table::CAPACITY / 4 * 3;
/// A tuple times out at most this part of the timeout late.
const SCANS_PER_TIMEOUT: u32 = 32;
/// A slice this long has been waiting inside the spout.
const WAITED: Duration = Duration::from_millis(10);

pub(crate) struct SpoutTask<S: Spout> {
    task: Task,
    factory: Arc<dyn Fn() -> S + Send + Sync>,
    spout: Option<Box<S>>,
    out: SpoutOutput<S>,
    /// What the spout said last.
    next: Next,
    /// Failures of which the spout has yet to hear.
    failed: VecDeque<(Record<S::Id>, Failure, Blame)>,
    replays: Replays<S>,
    covering: Option<Covering>,
    /// No tuple times out before this.
    next_scan: Instant,
    /// What `attend` said last.
    attend_at: Option<Instant>,
    max_pending: usize,
    is_finite: bool,
    is_done: bool,
}

impl<S: Spout> SpoutTask<S> {
    pub fn new(task: Task, factory: Arc<dyn Fn() -> S + Send + Sync>) -> Self {
        let mut out = SpoutOutput::new(&task);
        Self {
            factory,
            spout: None,
            covering: Covering::new(&mut out),
            out,
            next: Next::More,
            failed: VecDeque::new(),
            replays: Replays::new(&task),
            next_scan: task.now(),
            attend_at: None,
            max_pending: task.tuning().max_pending.unwrap_or(usize::MAX).min(MOST_PENDING),
            is_finite: false,
            is_done: false,
            task,
        }
    }

    fn read(&mut self, packet: Letter<Packet>) -> Result {
        let (ledger, outbox) = (&mut self.out.ledger, &mut self.out.output.outbox);
        outbox.bundles.read(&packet, &mut outbox.reports);
        match packet.envelope.kind {
            Kind::Acks => packet.anchors().for_each(|ack| ledger.xor(ack.root, ack.edges)),
            Kind::Extend => packet.anchors().for_each(|anchor| ledger.extend(anchor.root)),
            Kind::Fail => {
                let report = tuple::decode::<FailureReport>(packet.body())?;
                let culprit = &self.task.shared().plan.component_of(report.culprit).component;
                let why =
                    Failure::Error { component: culprit.name.clone(), error: report.error.into() };
                self.fail(Root(report.root), why, report.blame);
            }
            Kind::Reply => self.spout.iter_mut().for_each(|spout| spout.hear(packet.body())),
            Kind::Lost => {
                let roots: Vec<_> = ledger.time_left().map(|(root, _)| root).collect();
                roots
                    .into_iter()
                    .for_each(|root| self.fail(root, Failure::WorkerLost, Blame::Shared));
                self.outbox().link_lost();
            }
            _ => {
                let now = self.task.now();
                self.covering.iter_mut().try_for_each(|it| it.participant.read(&packet, now))?;
            }
        }
        self.task.shared().post.give_back(packet, Duration::ZERO);
        Ok(())
    }

    fn fail(&mut self, root: Root, why: Failure, blame: Blame) {
        if let Some(record) = self.out.ledger.remove(root) {
            self.outbox().counters.failed += 1;
            self.outbox().counters.timed_out += u64::from(why == Failure::Timeout);
            self.failed.push_back((record, why, blame));
        } else if let Some(covering) = &mut self.covering {
            covering.has_stray_panic |= blame == Blame::Panic;
        }
    }

    fn time_out(&mut self, now: Instant) {
        if now < self.next_scan || !self.task.tuning().timeouts_enabled {
            return;
        }
        let (timeout, ledger) = (self.task.tuning().message_timeout, &self.out.ledger);
        let soonest = ledger.time_left().map(|it| it.1).filter(|left| !left.is_zero()).min();
        self.next_scan = now + soonest.unwrap_or(timeout).max(timeout / SCANS_PER_TIMEOUT);
        let overdue: Vec<_> = ledger.time_left().filter(|(_, left)| left.is_zero()).collect();
        if !overdue.is_empty() {
            let error = format!("{} of its tuples timed out after {timeout:?}", overdue.len());
            self.task.shared().report_error(self.task.id(), &error);
        }
        overdue.into_iter().for_each(|(root, _)| self.fail(root, Failure::Timeout, Blame::Record));
    }

    /// Tells the spout of acks, fails and changes of phase.
    fn tell(&mut self, spout: &mut S) {
        let has_news = !self.out.ledger.completed.is_empty() || !self.failed.is_empty();
        let is_woken = self.task.shared().post.bell(self.task.id()).take_woken();
        if is_woken && self.next != Next::End || has_news && self.next == Next::Idle {
            self.next = Next::More;
        }

        self.outbox().counters.acked += self.out.ledger.completed.len() as u64;
        if let Some(covering) = &mut self.covering {
            covering.will_end |= self.next == Next::End;
            covering.tell(spout, &mut self.out, &mut self.replays);
            let covered = if S::EPHEMERAL { 0 } else { self.failed.len() };
            for (record, why, blame) in self.failed.drain(..covered) {
                covering.fail((spout, &mut self.out, &mut self.replays), record, &why, blame);
            }
            covering.condemn_if_stray();
        }
        self.out.ledger.completed.drain(..).for_each(|id| spout.ack(id));
        // A record stays in the queue while the spout is called, to outlive a panic.
        while let Some((record, why, _)) = self.failed.front() {
            let retry = record.id.as_ref().map_or(Retry::Yes, |id| spout.fail(id, why));
            match self.failed.pop_front().filter(|_| retry == Retry::Yes) {
                Some((record, _, Blame::Shared)) => self.replays.add(self.out.now(), record),
                Some((record, why, _)) => self.replays.retry(spout, &mut self.out, record, &why),
                None => {}
            }
        }

        let active = self.task.shared().phase() == Phase::Active;
        // A life that ends is no pause.
        if self.task.shared().is_doomed() {
            return;
        }
        match (mem::replace(&mut self.outbox().counters.active, active), active) {
            (false, true) => spout.activate(),
            (true, false) => spout.deactivate(),
            _ => {}
        }
    }

    #[inline]
    fn has_room(&self) -> bool {
        self.out.output.has_room() && self.out.ledger.pending() < self.max_pending
    }

    fn may_ask(&self) -> bool {
        let is_active = self.out.output.outbox.counters.active;
        let is_full =
            self.replays.is_full() || self.out.journal.as_ref().is_some_and(Journal::is_full);
        let must_wait = self.covering.as_ref().is_some_and(|it| it.participant.must_wait());
        self.has_room() && is_active && !is_full && !must_wait
    }

    /// How many records from before a rollback are still to be sent again.
    fn unsent(&self) -> usize {
        self.out.journal.as_ref().map_or(0, Journal::unsent)
    }

    fn is_checkpoint_due(&self) -> bool {
        self.covering.as_ref().is_some_and(|it| it.participant.due_since.is_some())
    }

    fn replay(&mut self, slice: &mut Slice) {
        while slice.calls < slice.quota
            && self.has_room()
            && let Some(record) = self.replays.take_due(slice.began)
        {
            slice.calls += 1;
            self.out.replay(record);
        }
        while slice.calls < slice.quota && self.has_room() && self.out.resend(slice.began) {
            slice.calls += 1;
        }
    }

    fn ask(&mut self, spout: &mut S, slice: &mut Slice) -> Result {
        if matches!(self.next, Next::At(time) if time <= slice.began) {
            self.next = Next::More;
        }
        if self.next != Next::More || !self.may_ask() {
            return Ok(());
        }
        let desk = self.task.desk();
        while slice.calls < slice.quota && self.out.ledger.pending() < self.max_pending {
            slice.calls += 1;
            match spout.next(&mut self.out)? {
                Next::More if desk.is_paused() => break,
                Next::More => {}
                next => {
                    self.next = next;
                    break;
                }
            }
        }
        let now = self.task.now();
        if now - slice.began > WAITED {
            self.out.ledger.restart_clocks(now);
        }
        Ok(())
    }

    fn call(&mut self, spout: &mut S, slice: &mut Slice) -> Result {
        self.tell(spout);
        if self.task.shared().is_doomed() {
            return Ok(());
        }
        self.replay(slice);
        if self.unsent() > 0 {
            return Ok(());
        }
        self.ask(spout, slice)?;
        self.attend_at = spout.attend(&mut self.out)?;
        let mut rejected = mem::take(&mut self.out.rejected).into_iter();
        // A checkpoint would take a spout's position past the record.
        let may_go_on = !self.is_finite && self.covering.as_ref().is_none_or(|it| !it.rewinds);
        rejected.try_for_each(|input| self.replays.reject(spout, &mut self.out, input, may_go_on))
    }

    /// For untracked tuples that could not be sent.
    fn bury_orphans(&mut self) {
        if self.task.desk().has_outlet {
            for orphan in self.task.desk().orphans.take(false) {
                self.replays.bury(&mut self.out, None, orphan.into_letter(&self.task, 1));
            }
        }
    }

    fn pending(&self) -> usize {
        let ledger = &self.out.ledger;
        ledger.pending() + ledger.completed.len() + self.replays.len() + self.unsent()
    }

    fn count(&mut self) {
        let pending = self.pending() as u64;
        let (ledger, outbox) = (&mut self.out.ledger, &mut self.out.output.outbox);
        outbox.counters.pending = pending;
        // The ledger has no ids of a journal's records, whose spout hears of them only at a commit.
        if self.out.journal.is_some() {
            outbox.counters.acked += ledger.completions.iter().map(|it| it.1).sum::<u64>();
        }
        outbox.completions.append(&mut ledger.completions);
    }

    /// Sends the markers, and fails a run that is left with records that will never pass.
    fn conclude(&mut self) -> Result {
        let is_active = self.outbox().counters.active;
        let is_stopped = !is_active && self.task.shared().phase() == Phase::Stopping;
        let is_exhausted = self.next == Next::End;
        let has_ended = is_exhausted || is_stopped;
        let is_settled = self.pending() == 0 && self.attend_at.is_none();
        if has_ended || self.is_finite && self.replays.is_full() {
            self.replays.check_hope(&self.out)?;
        }
        if is_exhausted && is_settled {
            self.replays.check_all_read()?;
        }
        self.outbox().counters.partial = self.is_finite && is_stopped && !is_exhausted;

        // What `finish` does after a stop must stay out of the checkpoint that a later run resumes.
        let participant = self.covering.as_ref().map(|it| &it.participant);
        let must_conclude = participant.is_some_and(|it| it.must_conclude);
        self.is_done |= has_ended && is_settled && participant.is_none_or(|it| it.is_over());
        let standing = match is_settled {
            true if is_exhausted || must_conclude => Standing::Finished,
            true if is_stopped => Standing::Stopped,
            _ => Standing::Running,
        };
        if self.is_done || standing == Standing::Finished {
            self.outbox().mark(Kind::End);
        } else if has_ended || !is_active || self.is_checkpoint_due() {
            self.outbox().mark(Kind::Drain);
        }
        self.checkpoint(standing, is_settled && (has_ended || !is_active));
        Ok(())
    }

    /// Saves the position if that is due and can be done.
    fn checkpoint(&mut self, standing: Standing, is_resting: bool) {
        let may_save = self.is_checkpoint_due() && (self.pending() == 0 || S::EPHEMERAL);
        let Some((covering, spout)) = self.covering.as_mut().zip(self.spout.as_deref_mut()) else {
            return;
        };
        if may_save {
            covering.save(spout, &mut self.out, standing);
        }
        let counters = &mut self.out.output.outbox.counters;
        counters.suspended = standing == Standing::Stopped;
        covering.participant.set_resting(is_resting.then_some(standing));
        covering.participant.publish(counters);
    }

    fn inherit(&mut self, survivor: SurvivingSpout<S>) -> Option<Box<S>> {
        let SurvivingSpout { spout, journal, left_behind, is_active, has_ended } = survivor;
        (self.out.journal, self.replays.left_behind) = (Some(journal), left_behind);
        self.outbox().counters.active = is_active && spout.is_some();
        self.next = if has_ended { Next::End } else { Next::More };
        spout
    }

    /// Returns when to look again at the latest.
    fn send_watermark(&mut self, now: Instant) -> Option<Instant> {
        let is_listening = self.out.watermarks.is_some() && self.may_ask() && self.unsent() == 0;
        let (watermarks, outbox) = (self.out.watermarks.as_mut()?, &mut self.out.output.outbox);
        watermarks.collect(Some(0), outbox);
        let idle_at = watermarks.listen(now, is_listening);
        let send_at = outbox.bundles.due().is_none().then(|| watermarks.send(outbox, None, now));
        self.task.desk().report_watermark(outbox.watermark.and_then(Mark::known));
        idle_at.into_iter().chain(send_at.flatten()).min()
    }

    fn step(&self, slice: &Slice, watermark_at: Option<Instant>) -> Step {
        let has_caught =
            self.out.output.outbox.screen.as_ref().is_some_and(|it| !it.caught.is_empty());
        // One that has just filled its output queues too, or it would get a slice in every round.
        if self.next == Next::More && (self.may_ask() || slice.calls > 0)
            || self.unsent() > 0 && self.has_room()
        {
            return Step::Eager;
        }
        if has_caught || !self.out.ledger.completed.is_empty() {
            return Step::Busy;
        }
        let may_time_out = self.out.ledger.pending() > 0 && self.task.tuning().timeouts_enabled;
        let times = [
            may_time_out.then_some(self.next_scan),
            self.attend_at,
            watermark_at,
            self.replays.next_due().filter(|_| self.has_room()),
            if let (Next::At(time), true) = (self.next, self.may_ask()) {
                Some(time)
            } else {
                None
            },
        ];
        Step::Idle(times.into_iter().flatten().min())
    }
}

impl<S: Spout> Role for SpoutTask<S> {
    fn outbox(&mut self) -> &mut Outbox {
        &mut self.out.output.outbox
    }

    fn start(&mut self) -> Result {
        let mut spout = match SurvivingSpout::take(&self.task).and_then(|it| self.inherit(it)) {
            Some(spout) => spout,
            None => {
                let mut spout = Box::new((self.factory)());
                spout.open(&self.task).map(|()| spout)?
            }
        };
        if let Some(covering) = &mut self.covering
            && covering.restore(&mut *spout, &mut self.out)?
        {
            self.next = Next::End;
        }
        self.is_finite = spout.is_finite();
        self.spout = Some(spout);
        Ok(())
    }

    fn work(&mut self, slice: &mut Slice) -> Result<Step> {
        self.out.ledger.set_time(slice.began);
        for packet in self.task.shared().post.mailbox(self.task.id()).inbox.take() {
            match packet.waited {
                Some(_) => self.outbox().reclaim(packet),
                None => self.read(packet)?,
            }
        }
        self.time_out(slice.began);
        if let Some(mut spout) = self.spout.take() {
            let called = self.call(&mut spout, slice);
            self.spout = Some(spout);
            called?;
        }
        if self.task.shared().is_doomed() {
            return Ok(Step::Idle(None));
        }
        self.out.leave_partition();
        let has_more = self.next == Next::More && self.may_ask();
        self.out.output.release_aggregates(slice.began, has_more);
        self.bury_orphans();
        self.count();
        self.conclude()?;
        let watermark_at = self.send_watermark(slice.began);
        Ok(self.step(slice, watermark_at))
    }

    fn abandon(&mut self, panic: &str) -> Result {
        // A finite input that starts over after each panic would never end.
        let restarts = self.outbox().counters.restarts;
        let is_looping = self.is_finite && restarts >= self.task.tuning().max_tries.into();
        ensure!(!is_looping, "it was restarted {}, and then {panic}", counted(restarts, "time"));

        match self.out.was_sending() {
            true => self.outbox().fail_by_panic(panic, None),
            false => self.task.shared().report_fault(self.task.id(), panic),
        }
        self.outbox().counters.active = false;
        self.out.rejected.clear();
        self.out.watermarks.iter_mut().for_each(|it| it.lose_track(&mut self.out.output.outbox));
        self.out.ledger.disown();
        self.out.journal.iter_mut().for_each(Journal::disown);
        self.replays.disown();
        self.failed.iter_mut().for_each(|(record, ..)| record.id = None);
        if self.next != Next::End {
            self.next = Next::More;
        }
        drop(self.spout.take());
        Ok(())
    }

    fn is_done(&self) -> bool {
        self.is_done
    }

    fn close(&mut self) -> Result {
        let spout = self.spout.take();
        let Some(journal) = self.out.journal.take_if(|_| self.task.shared().is_doomed()) else {
            return close(spout);
        };
        let (left_behind, is_active) =
            (self.replays.left_behind.take(), self.outbox().counters.active);
        let has_ended = self.next == Next::End;
        let survivor = SurvivingSpout { spout, journal, left_behind, is_active, has_ended };
        self.task.desk().lasting.leave(self.task.id(), survivor);
        Ok(())
    }
}
