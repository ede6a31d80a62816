//! Scripts that exit, hang and talk nonsense, and those that are only slow.

use std::fs;

use squall::{Script, Serializer, ShellSpout, Values, keys};

use crate::kit::*;

/// Passes numbers on, but does `misdeed` at 1.
fn misbehaving(misdeed: &str) -> Script {
    bare(&format!(
        r#"
        for tup in inputs():
            if tup["tuple"] == [1]:
                {misdeed}
            emit(*tup["tuple"], anchors=[tup["id"]])
            send(command="ack", id=tup["id"])"#
    ))
}

#[test]
fn a_faulty_script_is_restarted_and_its_error_quotes_it() {
    for (misdeed, expected) in [
        ("sys.exit('out of luck')", "ended (exit status: 1). It last wrote:\nout of luck"),
        ("send(command='log', level=4, msg='fatal'); sys.exit()", "It last wrote:\nfatal"),
        ("os.kill(os.getpid(), 9)", "SIGKILL"),
        ("print('hello', flush=True); time.sleep(99)", "not a JSON object. It wrote `hello`"),
        (r"print('{oops}\nend', flush=True)", r"It wrote `{oops}\nend`"),
        ("send(command='ack', id='99')", r#"no pending tuple has the id "99""#),
        ("send(command='emit', tuple=7)", "`tuple` is not a list"),
        ("print('{\"comm', end=''); sys.exit()", "in the middle of `{\"comm`"),
        ("while True: print('{' * 9999)", "a message is longer than"),
        ("os.fork() and os._exit(3); time.sleep(99)", "exit status: 3"),
    ] {
        let run = through(misbehaving(misdeed), numbers(3)).set(keys::MAX_PENDING, 1);
        let Outcome { results, letters, metrics } = run.set(keys::MAX_TUPLE_BYTES, 9999).run();
        assert_eq!(results, [row("0"), row("2")], "{misdeed}");
        assert!(letters[0].error.contains(expected), "{misdeed}: {}", letters[0]);
        assert_eq!((metrics.total().restarts, metrics.total().timed_out), (1, 0), "{misdeed}");
    }
}

#[test]
fn a_looping_script_is_replaced_alone() {
    let run = through(misbehaving("while True: time.sleep(1)"), numbers(50)).tasks(2);
    let Outcome { results, letters, metrics } = run.set(TIMEOUT, 3).set(keys::MAX_PENDING, 1).run();
    assert_eq!(results.len(), 49);
    assert!(letters[0].error.contains("gave no sign of life for 3s"), "{}", letters[0]);
    assert_eq!(metrics.total().restarts, 1);
}

#[test]
fn a_tuple_that_kills_its_script_takes_no_other_to_the_dead_letters() {
    let raises = "
        class It(pystorm.Bolt):
            def process(self, tup):
                assert tup.values[0] != 1000";
    let dies = "
        class It(storm.BasicBolt):
            def process(self, tup):
                if tup.values[0] == 1000:
                    os._exit(1)";
    for script in [pystorm(Serializer::Json, raises), python(dies)] {
        let outcome = through(script, numbers(20_000)).set(keys::MAX_TRIES, 4).run();
        assert_eq!(Vec::from_iter(outcome.letters.iter().map(|it| &it.text)), ["[1000]"]);
    }
}

#[test]
fn a_script_that_is_slow_to_start_or_far_behind_is_left_alone() {
    let source = "
        print('a banner, before any client could prevent it', flush=True)
        time.sleep(3.5)
        class It(pystorm.Bolt):
            def initialize(self, conf, context):
                time.sleep(3.5)
            def process(self, tup):
                time.sleep(0.02)
                self.emit(tup.values)";
    let run = through(pystorm(Serializer::Json, source), numbers(200));
    assert_eq!(run.set(TIMEOUT, 2).results(), numbers(200));
}

#[test]
fn standard_error_is_always_drained() {
    let script = misbehaving(r"sys.stderr.buffer.write(b'\xff' * 5_000_000)");
    assert_eq!(through(script, numbers(3)).results(), numbers(3));
}

#[test]
fn a_script_that_cannot_start_stops_the_run() {
    let failing = |base| {
        python(&format!("class It(storm.{base}):\n def initialize(*_): raise OSError('no model')"))
    };
    for (bolt, spout, expected) in [
        (Script::new(["no-such-program"]), Script::new(["no-such-program"]), "cannot run"),
        (python("import absent"), python("import absent"), "No module named 'absent'"),
        (failing("Bolt"), failing("Spout"), "OSError: no model"),
    ] {
        for topology in [through(bolt, numbers(1)).topology, from_spout(spout).0] {
            let error = format!("{:#}", topology.run().unwrap_err());
            assert!(error.contains(expected), "{error}");
        }
    }
}

#[test]
fn what_a_dead_or_hung_spout_had_pending_is_not_lost() {
    for end in ["os._exit(1)", "time.sleep(99)"] {
        let folder = tempfile::tempdir().unwrap();
        let source = format!(
            r#"
            class It(storm.Spout):
                def nextTuple(self):
                    if os.path.exists("lived"):
                        return storm.endInput()
                    open("lived", "w").close()
                    storm.emit([3], id="three")
                    storm.log("about to end")
                    {end}"#
        );
        let (mut topology, results) = from_spout(python(&source).in_folder(folder.path()));
        topology.set(TIMEOUT, 3);
        let counters = topology.run().unwrap().of("script");
        assert_eq!((results.take(), counters.restarts), (vec![row("3")], 1), "{end}");
    }
}

#[test]
fn nothing_that_a_script_started_outlives_the_run() {
    let source = "
        import subprocess
        class It(storm.Spout):
            def nextTuple(self):
                storm.emit([subprocess.Popen(['sh', '-c', 'trap \"\" TERM; exec sleep 99']).pid])
                storm.endInput()";
    let (mut topology, script) = (topology(), python(source));
    let spout = topology.spout("script", move || ShellSpout::<Values>::new(&script));
    let pids = squall::testing::collect(&spout, "pids");
    topology.run().unwrap();
    let stat = format!("/proc/{}/stat", pids.take()[0].view().field(0).unwrap());
    until("it is gone", || !fs::read_to_string(&stat).is_ok_and(|it| !it.contains(") Z ")));
}
