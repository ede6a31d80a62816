//! The soak, just long enough to have every kind of fault.

use std::sync::atomic::AtomicBool;
use std::time::Duration;

use squall_drills::soak::{self, Length};

#[test]
fn every_kind_of_fault_in_a_short_soak() {
    let length = Length { time: Duration::ZERO, faults: 17 };
    if soak::run(1, &length, &AtomicBool::new(false)).is_none() {
        crate::skip("making network namespaces and mounts");
    }
}
