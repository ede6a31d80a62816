//! What each of Squall's processes holds when the cluster is at rest, round after round.

use std::collections::BTreeMap;

use crate::process::Process;

/// Fewer rounds than these show no trend.
const LONG_LIFE: usize = 12;

struct Resource {
    name: &'static str,
    read: fn(&Process) -> Option<u64>,
    /// The most that any process may ever hold.
    ceiling: u64,
    /// By how much a life's last third may exceed its middle third.
    slack: u64,
}

const RESOURCES: [Resource; 3] = [
    Resource { name: "KiB", read: |it| it.status("RssAnon"), ceiling: 256 << 10, slack: 4 << 10 },
    Resource { name: "descriptors", read: Process::descriptors, ceiling: 256, slack: 2 },
    Resource { name: "threads", read: |it| it.status("Threads"), ceiling: 64, slack: 2 },
];

/// The samples of each resource, by a process's role, start and pid.
#[derive(Default)]
pub struct Usage(BTreeMap<(String, Option<u64>, u32), [Vec<u64>; RESOURCES.len()]>);

impl Usage {
    pub fn sample(&mut self, processes: Vec<Process>) {
        let is_ours = |it: &&Process| {
            it.is_worker() || ["nimbus", "supervisor", "warden"].contains(&it.role())
        };
        for process in processes.iter().filter(is_ours) {
            let role = process.role();
            let life = self.0.entry((role.into(), process.started(), process.pid)).or_default();
            for (Resource { name, read, ceiling, .. }, samples) in RESOURCES.iter().zip(life) {
                samples.extend(read(process));
                assert!(samples.last() <= Some(ceiling), "a {role} holds {name}: {samples:?}");
            }
        }
    }

    /// Checks that every long life has levelled off, and prints the longest of each role.
    pub fn check(&self) {
        let mut lives = Vec::from_iter(self.0.iter().map(|((role, ..), life)| (role, life)));
        lives.sort_by_key(|(_, life)| life[0].len());
        for (role, life) in BTreeMap::from_iter(lives.iter().copied()) {
            let ranges = RESOURCES.iter().zip(life).filter_map(|(resource, samples)| {
                let (first, middle) = (samples.first()?, samples[samples.len() / 2]);
                Some(format!("{first}, {middle}, {} {}", samples.last()?, resource.name))
            });
            let ranges = Vec::from_iter(ranges).join("; ");
            println!("a {role} at the start, middle and end of {} rounds: {ranges}", life[0].len());
        }
        for (role, life) in lives {
            for (Resource { name, slack, .. }, samples) in RESOURCES.iter().zip(life) {
                assert!(!grows(samples, *slack), "a {role} holds ever more {name}: {samples:?}");
            }
        }
    }
}

/// Compares medians, so that a peak does not count. The first third is left out, since buffers and
/// pools fill up in it.
fn grows(samples: &[u64], slack: u64) -> bool {
    let median = |part: &[u64]| *part.to_vec().select_nth_unstable(part.len() / 2).1;
    let (middle, last) = samples[samples.len() / 3..].split_at(samples.len() / 3);
    samples.len() >= LONG_LIFE && median(last) > median(middle) + slack
}

#[test]
fn growth_is_told_from_warming_up_and_from_a_peak() {
    let life = |at: fn(u64) -> u64| Vec::from_iter((0..30).map(at));
    assert!(grows(&life(|round| 20 + round / 2), 2));
    assert!(!grows(&life(|round| 20 + round.min(12)), 2));
    assert!(!grows(&life(|round| if round == 28 { 90 } else { 20 }), 2));
}
