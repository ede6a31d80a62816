//! A topology whose flamegraph is known beforehand.

use std::hint::black_box;
use std::io::{ErrorKind, Read};
use std::os::unix::net::UnixStream;
use std::process::{Child, Command};
use std::time::Duration;

use squall::activity::Badge;
use squall::prelude::*;

/// Each takes some 4 ms of `work`, and so 3 s in all.
const TUPLES: u32 = 750;

pub fn build(topology: &mut Topology) {
    let numbers = topology.spout("numbers", || IterSpout::new(0..TUPLES));
    let work = |_| {
        three_quarters();
        one_quarter();
        allocates();
        Ok(())
    };
    numbers.sink("work <&> 2", work).tasks(2);
    numbers.sink("wait", |_| {
        dozes();
        listens()
    });
    let call = |_: u32| async {
        burn(400);
        Ok(())
    };
    topology.bolt("async", move || squall::AsyncBolt::new(call)).shuffle(&numbers);
    topology.bolt("parent", Parent::default).shuffle(&numbers);
}

fn cpu_time() -> Duration {
    nix::time::ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap().into()
}

/// Varies the time, which would else keep step with the kernel's tick.
fn burn(mean_micros: u64) {
    let until = cpu_time() + Duration::from_micros(fastrand::u64(..2 * mean_micros));
    while cpu_time() < until {
        black_box((0..1000_u64).map(black_box).sum::<u64>());
    }
}

#[inline(never)]
fn three_quarters() {
    inlined();
}

#[inline(always)]
fn inlined() {
    burn(3000);
}

#[inline(never)]
fn one_quarter() {
    burn(1000);
}

/// A sample that is taken inside `malloc` must not need it.
fn allocates() {
    black_box((0..100).map(|size| vec![0_u8; 40 * size]).collect::<Vec<_>>());
}

fn dozes() {
    std::thread::sleep(Duration::from_millis(2));
}

/// A read with a timeout is not restarted after a signal, and would fail its tuple.
fn listens() -> Result {
    let (mut silent, _other_end) = UnixStream::pair()?;
    silent.set_read_timeout(Some(Duration::from_millis(1)))?;
    burn(100);
    let error = silent.read(&mut [0]).unwrap_err();
    ensure!(error.kind() == ErrorKind::WouldBlock, error);
    Ok(())
}

#[derive(Default)]
struct Parent(Vec<(Badge, Child)>);

impl Bolt for Parent {
    type In = u32;
    type Out = ();

    fn prepare(&mut self, _: &Task) -> Result {
        let count = "i=0; while [ $i -lt 200000 ]; do i=$((i + 1)); done";
        for (program, arguments) in [("sh", &["-c", count][..]), ("sleep", &["1"])] {
            let child = Command::new(program).args(arguments).spawn()?;
            self.0.push((Badge::of_child(&child), child));
        }
        Ok(())
    }

    fn execute(&mut self, _: Input<u32>, _: &mut Output<()>) -> Result {
        Ok(())
    }

    fn cleanup(&mut self) -> Result {
        self.0.iter_mut().try_for_each(|(_, child)| Ok(child.wait().map(drop)?))
    }
}
