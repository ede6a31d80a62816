//! Random trees against a model that counts each tree's outstanding reports.

use std::collections::HashMap;

use fastrand::Rng;
use proptest::prelude::*;
use squall_acker::{Root, Table};

/// Adds the reports of a tuple that arrived by `edge`, and of all its descendants.
fn grow(rng: &mut Rng, edge: u64, depth: u32, reports: &mut Vec<u64>) {
    let children: Vec<u64> = (0..rng.u32(0..=depth)).map(|_| rng.u64(1..)).collect();
    reports.push(children.iter().fold(edge, |all, child| all ^ child));
    for child in children {
        grow(rng, child, depth - 1, reports);
    }
}

proptest! {
    #[test]
    fn a_tree_completes_exactly_at_its_last_report(seed: u64) {
        let mut rng = Rng::with_seed(seed);
        let mut table = Table::new(7, rng.u32(..));
        let mut outstanding: HashMap<u64, usize> = HashMap::new();
        let mut in_flight: Vec<(Root, u64)> = Vec::new();

        for _ in 0..2_000 {
            let any = rng.usize(..in_flight.len().max(1));
            match rng.u32(..1000) {
                0 => {
                    table = Table::new(7, rng.u32(..));
                    outstanding.clear();
                }
                roll if roll < 120 || in_flight.is_empty() => {
                    let (root, edge, mut reports) = (table.plant(0), rng.u64(1..), Vec::new());
                    prop_assert_eq!(root.owner(), 7);
                    prop_assert!(!table.xor(root, edge));
                    grow(&mut rng, edge, 3, &mut reports);
                    prop_assert_eq!(outstanding.insert(root.0, reports.len()), None);
                    in_flight.extend(reports.into_iter().map(|edges| (root, edges)));
                }
                // A timeout: the slot is reused while the tree's reports are still on their way.
                120..170 => {
                    let (root, _) = in_flight[any];
                    prop_assert_eq!(table.remove(root), outstanding.remove(&root.0).is_some());
                }
                170..190 => drop(in_flight.swap_remove(any)),
                _ => {
                    let (root, edges) = in_flight.swap_remove(any);
                    let left = outstanding.get_mut(&root.0).map(|left| { *left -= 1; *left });
                    prop_assert_eq!(table.xor(root, edges), left == Some(0));
                    outstanding.retain(|_, left| *left > 0);
                }
            }
            prop_assert_eq!(table.pending(), outstanding.len());
        }
    }
}

#[test]
fn deadlines_survive_the_clock_wrapping_and_can_be_extended() {
    let mut table = Table::new(1, 0);
    let [overdue, extended, removed] = [(); 3].map(|()| table.plant(u32::MAX - 5));
    table.extend(extended, 100);
    table.remove(removed);
    assert_eq!(table.time_left(4).collect::<Vec<_>>(), [(overdue, -10), (extended, 96)]);
}
