//! Flags, exit codes, and what a run shows.

use std::fs::File;
use std::io::Read;

use nix::pty::{Winsize, openpty};

use crate::job::*;

/// Runs the job that obeys on one worker and on two, and returns what each wrote to standard error.
#[track_caller]
fn obey(flags: &str, input: &str, code: i32) -> [String; 2] {
    [1, 2].map(|workers| {
        let mut job = Job::start(&format!("--workers {workers} {flags} obey"));
        job.write(input).end_input().exits(code).err()
    })
}

#[test]
fn a_run_that_is_done_exits_with_0_and_a_table_of_exact_counts() {
    for err in obey("", "a\nb\nc\n", 0) {
        let row = |name| {
            let row = err.lines().find(|line| line.starts_with(name)).unwrap();
            Vec::from_iter(row.split_whitespace().take(6)).join(" ")
        };
        assert_eq!(
            ["component", "lines", "obey"].map(row),
            ["component tasks in out acked failed", "lines 1 - 3 3 0", "obey 1 3 0 - 0"]
        );
        assert!(!err.contains('\x1b'), "a file is not a terminal");
    }
}

#[test]
fn a_record_that_never_passes_exits_with_1_and_is_named() {
    for err in obey("-c topology.replay.max.tries=2", "a\nfail\nb\n", 1) {
        assert_has(&err, r#"standard input:2: the record "fail" failed 2 times: obey: on purpose"#);
    }
}

#[test]
fn a_bolt_that_fails_every_tuple_does_not_flood_the_log() {
    for err in obey("-c topology.replay.max.tries=1", &"fail\n".repeat(1000), 1) {
        assert_has(&err, "(as did 999 more)");
        assert!((1..50).contains(&err.matches("on purpose").count()), "{err}");
    }
}

#[test]
fn a_replay_exits_with_3_unless_it_is_declared_harmless() {
    for err in obey("", "fail once\n", 3) {
        assert_has(&err, "warning: totals may be inexact");
    }
    for err in obey("-c topology.replay.harmless=true", "fail once\n", 0) {
        assert!(!err.contains("inexact"));
    }
}

#[test]
fn a_job_that_cannot_be_built_exits_with_1() {
    assert_eq!(Job::start("unbuildable").exits(1).err(), "error: on purpose\n");
}

#[test]
fn wrong_usage_exits_with_2_before_anything_runs() {
    for (flags, complaint) in [
        ("--wrokers 2", "--workers"),
        ("--workers 0", "topology.workers is 1 to 1024, not 0"),
        ("--executors many", "invalid value 'many'"),
        ("--for=-1", "invalid value '-1'"),
        ("--for NaN", "invalid value 'NaN'"),
        ("-c nothing", "expected KEY=VALUE"),
        ("-c topology.max.spout.pendng=1", "did you mean topology.max.spout.pending?"),
    ] {
        let mut job = Job::start(&format!("{flags} obey"));
        assert_has(&job.exits(2).err(), complaint);
        assert_eq!(job.out(), "");
    }
}

#[test]
fn a_jobs_flag_that_clashes_with_a_run_flag_is_reported() {
    let error = Job::spawn(example("test-job").args(["--staff", "1"])).exits(2).err();
    assert_has(&error, "the job's argument --workers is one of Squall's run flags");
}

#[test]
fn help_lists_the_jobs_own_arguments_and_the_run_flags() {
    let help = Job::spawn(example("wordcount").arg("--help")).exits(0).out();
    for part in ["<FILE>", "Run flags:", "--workers <N>", "--for <SECS>", "--dry-run"] {
        assert_has(&help, part);
    }
}

#[test]
fn a_dry_run_prints_the_topology_and_runs_nothing() {
    let arguments = ["--dry-run", "no-such-file", "--workers", "2", "-c", "colour=red"];
    assert_eq!(
        Job::spawn(example("wordcount").args(arguments)).exits(0).out(),
        "\
topology wordcount
  spout lines x2
  bolt split x2
    <- lines/default (none)
  bolt count x2
    <- split/default (fields)
  bolt rank x1
    <- count/default (global)
  colour = \"red\"
  topology.workers = 2
"
    );
}

#[test]
fn a_time_limit_drains_an_endless_run_and_calls_a_finite_one_partial() {
    for workers in [1, 2] {
        let mut endless = Job::start(&format!("--workers {workers} --for 0.3 diamond"));
        let emitted = endless.exits(0).said("emitted");
        assert_eq!(emitted, [endless.said("left").len().to_string()]);

        let mut finite = Job::start(&format!("--workers {workers} --for 0 flood 1 9999999999"));
        assert_has(&finite.exits(3).err(), "stopped before its input ended");
    }
}

#[test]
fn a_terminal_shows_progress_on_its_last_row_and_gets_that_row_back() {
    let size = Winsize { ws_row: 24, ws_col: 80, ws_xpixel: 0, ws_ypixel: 0 };
    let terminal = openpty(&size, None).unwrap();
    let mut job = Job::spawn_with(&mut test_job("--workers 2 obey"), Some(terminal.slave.into()));
    let mut screen = std::io::BufReader::new(File::from(terminal.master)).bytes();
    let mut read_past = |part: &str| {
        let mut shown = Vec::new();
        while !shown.ends_with(part.as_bytes()) {
            shown.push(screen.next().unwrap().unwrap());
        }
    };
    job.write("a\n");
    ["\x1b[1;23r", "\x1b[24;1H", "pending 0", "| lines ", "| obey "]
        .into_iter()
        .for_each(&mut read_past);
    job.end_input();
    ["\x1b[r", "ran for"].into_iter().for_each(&mut read_past);
    job.exits(0);
}
