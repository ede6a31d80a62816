//! Two workers, of which one is late, or with a mock between them that damages what it passes on.

use std::collections::BTreeSet;
use std::io::{self, Read, Write};
use std::net::Shutdown;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::{Path, PathBuf};
use std::thread;

use squall::{Assignment, Worker};

use crate::kit::*;

const TEXT: &str = "a tuple to be damaged";

/// Carries one connection. If `place` is given, it sets that byte after the start of [`TEXT`].
fn relay(listener: &UnixListener, target: &Path, place: &mut Option<usize>) -> io::Result<()> {
    let (mut caller, _) = listener.accept()?;
    let mut callee = UnixStream::connect(target)?;
    let (mut from, mut to) = (caller.try_clone()?, callee.try_clone()?);
    thread::spawn(move || {
        let _ = io::copy(&mut from, &mut to);
        to.shutdown(Shutdown::Both)
    });
    let mut buffer = [0; 4096];
    while let Ok(length @ 1..) = callee.read(&mut buffer) {
        if let Some(start) =
            buffer[..length].windows(TEXT.len()).position(|it| it == TEXT.as_bytes())
            && let Some(place) = place.take()
        {
            buffer[start + place] = 0xff;
        }
        caller.write_all(&buffer[..length])?;
    }
    caller.shutdown(Shutdown::Both)
}

#[test]
fn a_damaged_frame_is_refused_and_its_record_is_replayed_without_using_a_try() -> Result {
    // The text itself, and the offset that follows it in a batch.
    for place in [0, TEXT.len()] {
        let (folders, (seen, log)) = ([tempfile::tempdir()?, tempfile::tempdir()?], Log::pair());
        let start = |worker: usize| {
            let (mut topology, log) = (topology(), log.clone());
            topology.set(keys::WORKERS, 2).set(keys::MAX_TRIES, 1);
            let (source, calls) = source(&mut topology, |out| {
                out.side(Side::<String>::new("texts")).emit(1, TEXT);
                Ok(Next::End)
            });
            source.side(Side::<String>::new("texts")).sink("sink", move |text| {
                log.push(text.as_bytes().to_vec());
                Ok(())
            });
            let plan = topology.plan()?;
            let assignment = Assignment::local(&plan, worker, Some(folders[worker].path().into()));
            Worker::start(plan, assignment, drop).map(|worker| (worker, calls))
        };

        let (sender, calls) = start(0)?;
        let socket = || Some(folders[0].path().read_dir().ok()?.next()?.ok()?.path());
        wait_until(|| socket().is_some());
        let target: PathBuf = socket().unwrap();
        let listener = UnixListener::bind(folders[1].path().join(target.file_name().unwrap()))?;
        thread::spawn(move || {
            let mut place = Some(place);
            loop {
                // The caller tries again if its peer was not listening yet.
                let _ = relay(&listener, &target, &mut place);
            }
        });
        let (receiver, _) = start(1)?;

        wait_until(|| sender.is_over() && receiver.is_over());
        assert_eq!(receiver.close()?.doubt().as_deref(), Some("a worker was lost"));
        assert_eq!(seen.take(), [TEXT.as_bytes()]);
        assert_eq!((calls.count("fail 1: a worker was lost"), calls.count("ack 1")), (1, 1));
    }
    Ok(())
}

#[test]
fn a_sender_holds_little_for_an_absent_peer_through_timeouts_and_loses_nothing() -> Result {
    const RECORDS: u64 = 20_000;
    for ackers in [1, 0] {
        let (folder, (seen, log)) = (tempfile::tempdir()?, Log::pair());
        let start = |worker: usize| {
            let (mut topology, log) = (topology(), log.clone());
            topology.set(keys::WORKERS, 2).set(keys::ACKERS, ackers);
            topology.set(keys::MESSAGE_TIMEOUT, 0.3).set(keys::MAX_TRIES, 1_000_000);
            numbers(&mut topology, 0..RECORDS, Next::Idle).0.sink("sink", move |n| {
                log.push(n);
                Ok(())
            });
            let plan = topology.plan()?;
            let assignment = Assignment::local(&plan, worker, Some(folder.path().into()));
            Worker::start(plan, assignment, drop)
        };
        let sender = start(0)?;
        let emitted = wait_until_steady(|| sender.metrics().of("source").emitted);
        assert!(emitted < RECORDS / 10, "{emitted} were sent to nobody");

        let (_receiver, mut arrived) = (start(1)?, BTreeSet::new());
        wait_until(|| {
            arrived.extend(seen.take());
            arrived.len() as u64 == RECORDS
        });
    }
    Ok(())
}
