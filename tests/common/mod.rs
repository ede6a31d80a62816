//! What all test binaries share.

use std::thread::sleep;
use std::time::{Duration, Instant};

/// Long enough for a machine that is busy with other work.
pub const PATIENCE: Duration = Duration::from_secs(60);

#[track_caller]
pub fn wait_until(mut is_true: impl FnMut() -> bool) {
    let deadline = Instant::now() + PATIENCE;
    while !is_true() {
        assert!(Instant::now() < deadline, "it did not come true in {PATIENCE:?}");
        sleep(Duration::from_millis(2));
    }
}

/// Waits until a value has stayed the same for a while, and returns it.
#[track_caller]
pub fn wait_until_steady<T: PartialEq>(mut read: impl FnMut() -> T) -> T {
    let (mut value, mut since) = (read(), Instant::now());
    wait_until(|| {
        if std::mem::replace(&mut value, read()) != value {
            since = Instant::now();
        }
        since.elapsed() > Duration::from_millis(500)
    });
    value
}

#[track_caller]
pub fn assert_has(text: &str, part: &str) {
    assert!(text.contains(part), "{part:?} is not in:\n{text}");
}
