//! Every interleaving of bolts that report and a spout that listens. Run with `--cfg loom`.
#![cfg(loom)]

use loom::sync::Arc;
use loom::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use loom::thread::{self, JoinHandle};
use squall_acker::{Inbox, Letter, Root, Table};

#[derive(Clone, Default)]
struct Bolts {
    inbox: Arc<Inbox<(Root, u64)>>,
    finished: Arc<AtomicUsize>,
}

impl Bolts {
    /// Starts a bolt that finishes a tuple for each report. `work` is how much each one counts.
    fn start(&self, work: usize, reports: Vec<(Root, u64)>) -> JoinHandle<()> {
        let this = self.clone();
        thread::spawn(move || {
            for report in reports {
                this.finished.fetch_add(work, Relaxed);
                this.inbox.post(Letter::new(report));
            }
        })
    }

    /// Listens while the bolts race and once after. Returns the work seen at each completion.
    fn listen(&self, table: &mut Table, bolts: Vec<JoinHandle<()>>) -> Vec<(Root, usize)> {
        let mut completed = Vec::new();
        let mut listen = || {
            for report in self.inbox.take().filter(|report| table.xor(report.0, report.1)) {
                completed.push((report.0, self.finished.load(Relaxed)));
            }
        };
        listen();
        bolts.into_iter().for_each(|bolt| bolt.join().unwrap());
        listen();
        completed
    }
}

#[test]
fn a_tree_completes_once_and_only_after_all_of_its_work_is_visible() {
    loom::model(|| {
        let (bolts, mut table) = (Bolts::default(), Table::new(1, 0));
        let root = table.plant(0);
        table.xor(root, 0b001);
        let parent = bolts.start(1, vec![(root, 0b111)]);
        let children = bolts.start(1, vec![(root, 0b010), (root, 0b100)]);
        assert_eq!(bolts.listen(&mut table, vec![parent, children]), [(root, 3)]);
    });
}

#[test]
fn a_late_ack_never_completes_the_next_tree_in_its_slot() {
    loom::model(|| {
        let (bolts, mut table) = (Bolts::default(), Table::new(1, 0));
        let old = table.plant(0);
        table.xor(old, 0b1);
        let late = bolts.start(0, vec![(old, 0b1)]);

        assert!(table.remove(old));
        let new = table.plant(0);
        assert_eq!(new.slot(), old.slot());
        // Even the same edge id must not fool it.
        table.xor(new, 0b1);
        let timely = bolts.start(1, vec![(new, 0b1)]);
        assert_eq!(bolts.listen(&mut table, vec![late, timely]), [(new, 1)]);
    });
}

#[test]
fn one_threads_letters_keep_their_order() {
    loom::model(|| {
        let bolts = Bolts::default();
        let ordered = bolts.start(0, vec![(Root(1), 1), (Root(1), 2)]);
        let other = bolts.start(0, vec![(Root(2), 3)]);
        let mut seen: Vec<u64> = bolts.inbox.take().map(|letter| letter.1).collect();
        ordered.join().unwrap();
        other.join().unwrap();
        seen.extend(bolts.inbox.take().map(|letter| letter.1));
        assert!([[1, 2, 3], [1, 3, 2], [3, 1, 2]].iter().any(|order| *order == *seen), "{seen:?}");
    });
}
