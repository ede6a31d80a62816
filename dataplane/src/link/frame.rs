//! A message between workers: a manifest, and then one ZeroMQ frame for each packet's body.

use anyhow::{Context, ensure};

use crate::checkpoint::Part;
use crate::emit::Mark;
use crate::post::{Envelope, FailureReport, Kind, Partition};
use crate::worker::Shared;
use crate::{Result, Supply, Tuple, tuple};

#[derive(Default, Tuple)]
pub(super) struct Manifest {
    /// Each packet's envelope, and the ticket by which its credit comes back.
    pub packets: Vec<(Envelope, u32)>,
    /// The tickets of packets that were read, and the microseconds that each one waited.
    pub credits: Vec<(u32, u32)>,
}

/// Validates a packet from `peer`. Past this point its bytes are trusted.
pub(super) fn check(shared: &Shared, peer: usize, envelope: Envelope, body: &[u8]) -> Result {
    let (plan, Envelope { kind, from, to, input, .. }) = (&shared.plan, envelope);
    let is_in = |worker, task| plan.tasks().contains(&task) && shared.worker_of(task) == worker;
    ensure!(is_in(shared.worker, to), "task {to} is not in this worker");
    ensure!(kind == Kind::Lost || is_in(peer, from), "task {from} is not in that worker");

    match kind {
        Kind::Tuples | Kind::Drain | Kind::End | Kind::Barrier | Kind::Watermark | Kind::Notice => {
            let input = plan.component_of(to).component.inputs.get(usize::from(input));
            let input = input.filter(|input| plan.senders(input).contains(&from));
            let input =
                input.with_context(|| format!("task {to} does not read from task {from}"))?;
            if kind == Kind::Tuples && input.grouping.check(body)?.has_final_output() {
                shared.note_final_output();
            } else if kind == Kind::Watermark {
                tuple::decode::<Mark>(body)?;
            } else if kind == Kind::Notice {
                tuple::decode::<(Partition, Supply)>(body)?;
            }
        }
        Kind::Acks | Kind::Extend => ensure!(body.len().is_multiple_of(16), "an ack is cut short"),
        Kind::Fail => {
            let culprit = tuple::decode::<FailureReport>(body)?.culprit;
            ensure!(plan.tasks().contains(&culprit), "there is no task {culprit}");
        }
        Kind::Due | Kind::Committed | Kind::Conclude => drop(tuple::decode::<(u64, bool)>(body)?),
        Kind::Full => drop(tuple::decode::<u64>(body)?),
        Kind::Saved => drop(tuple::decode::<Part>(body)?),
        Kind::RollBack => drop(tuple::decode::<String>(body)?),
        Kind::Lost | Kind::Resting | Kind::Hurry | Kind::Reply => {}
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::fuzz::{self, damage};

    proptest! {
        #![proptest_config(fuzz::config())]

        #[test]
        fn fuzz_frame_manifests(packets in 0..4_usize, credits in 0..4_usize, damage in damage()) {
            let packets = vec![(Envelope::new(Kind::Barrier, 1, 2), 3); packets];
            let bytes = tuple::encode::<Manifest>(Manifest { packets, credits: vec![(4, 5); credits] });
            if let Ok(found) = tuple::decode::<Manifest>(&damage.done_to(bytes)).map(Manifest::owned) {
                let again = Manifest::owned(tuple::decode::<Manifest>(&tuple::encode::<Manifest>(&found)).unwrap());
                prop_assert_eq!((again.packets, again.credits), (found.packets, found.credits));
            }
        }
    }
}
