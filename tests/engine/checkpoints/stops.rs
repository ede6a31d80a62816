//! A run that is stopped, and the one that resumes it.

use super::*;

#[test]
fn state_follows_its_keys_through_stops_and_other_task_counts() -> Result {
    let job = Job::default();
    for (end, tasks) in [(5000, 2), (9000, 5), (9001, 3), (20_000, 1)] {
        assert!(job.run_up_to(end, tasks)?.total().suspended);
        assert_eq!(job.results(), sums_of(0..end));
    }
    Ok(())
}

/// Writes down the calls that come after its input.
struct Last(Log);

impl Bolt for Last {
    type In = u64;
    type Out = ();
    const STATEFUL: bool = true;

    fn execute(&mut self, _: Input<u64>, _: &mut Output<()>) -> Result {
        Ok(())
    }

    fn committed(&mut self) -> Result {
        self.0.push("committed".into());
        Ok(())
    }

    fn finish(&mut self, _: &mut Output<()>) -> Result<Finish> {
        self.0.push("finish".into());
        Ok(Finish::Done)
    }
}

#[test]
fn after_a_stop_finish_is_committed_only_if_no_later_run_can_resume() -> Result {
    for (is_kept, last_call) in [(true, "finish"), (false, "committed")] {
        let (mut topology, (calls, log)) = (topology(), Log::pair());
        let numbers = topology.spout("numbers", || Counter { next: 0, end: 10 });
        topology.bolt("last", move || Last(log.clone())).shuffle(&numbers);
        let worker = if is_kept { Job::default().start(topology) } else { topology.start() };
        assert_eq!(worker?.stop()?.total().suspended, is_kept);
        assert_eq!(calls.count("finish"), 1);
        assert_eq!(calls.take().last().unwrap(), last_call);
    }
    Ok(())
}
