//! The input of the job `tally`, and what a batch computation makes of it.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::Duration;

/// Enough that a task's state is an object of its own.
const KEYS: u64 = 2000;
/// The length of a window, in milliseconds.
pub const WINDOW: i64 = 3000;
/// No event is this far behind an earlier one.
pub const LATENESS: Duration = Duration::from_millis(500);

/// The key and the time of an event.
pub fn event(seed: u64, number: u64) -> (u64, i64) {
    let mut random = fastrand::Rng::with_seed(seed ^ number.wrapping_mul(0x9e37_79b9_7f4a_7c15));
    (random.u64(..KEYS), number as i64 + random.i64(0..LATENESS.as_millis() as i64))
}

/// Tells the job that runs in `folder` how many events there are, and whether more will come.
pub fn set_limit(folder: &Path, events: u64, is_last: bool) {
    let draft = folder.join("draft");
    fs::write(&draft, format!("{events}{}", if is_last { " end" } else { "" })).unwrap();
    fs::rename(draft, folder.join("limit")).unwrap();
}

/// The lines that so many events make, sorted: each key's running count and, if the input has
/// ended, its windows and the total in its state.
pub fn batch(seed: u64, events: u64, has_ended: bool) -> Vec<String> {
    let (mut totals, mut windows) = (BTreeMap::<_, u64>::new(), BTreeMap::<_, u64>::new());
    let mut lines = Vec::new();
    for (key, time) in (0..events).map(|number| event(seed, number)) {
        *totals.entry(key).or_default() += 1;
        *windows.entry((key, time - time % WINDOW)).or_default() += 1;
        lines.push(format!("count {key} {}", totals[&key]));
    }
    if has_ended {
        lines.extend(totals.iter().map(|(key, total)| format!("total {key} {total}")));
        lines.extend(windows.iter().map(|((key, at), count)| format!("window {key} {at} {count}")));
    }
    lines.sort();
    lines
}
