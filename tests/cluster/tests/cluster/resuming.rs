//! Which checkpoints a local run picks up, and what it leaves behind.

use std::fs;
use std::path::{Path, PathBuf};

use squall_drills::Signal;

use crate::tally::Tally;

fn entries(folder: &Path) -> Vec<PathBuf> {
    fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()).collect()
}

/// A job whose run was killed after 3,000 events.
fn interrupted(options: &[&str]) -> Tally {
    let mut tally = Tally::new();
    tally.feed(3000);
    let _run = tally.start(options);
    tally.expect_counts();
    tally
}

/// Runs it to the end of its input, and checks that it counted each event from the first on.
fn runs_afresh(tally: &Tally, options: &[&str]) {
    fs::remove_file(tally.path("out")).unwrap();
    tally.end_input();
    tally.start(options).ends(0, "ran for");
    tally.expect_all();
}

#[test]
fn the_same_job_resumes_however_it_is_run_and_leaves_nothing_once_it_has_ended() {
    let mut tally = interrupted(&[]);
    tally.feed(3000);
    let run = tally.start(&["--workers=1", "--executors=1"]);
    tally.expect_counts();
    tally.start(&[]).ends(1, "another run is using");
    run.signal(Signal::INT);
    run.ends(0, "resuming the interrupted run");

    tally.end_input();
    tally.start(&[]).ends(0, "resuming the interrupted run");
    tally.expect_all();
    assert_eq!(entries(&tally.path("home/squall")), [] as [PathBuf; 0]);
    tally.start(&["--resume"]).ends(1, "no checkpoint to resume");
    runs_afresh(&tally, &[]);
}

#[test]
fn no_run_resumes_by_accident() {
    let tally = interrupted(&[]);
    for other in ["--tasks=3", "-cmy.setting=1", "-ctopology.state.start=scratch"] {
        runs_afresh(&tally, &[other]);
        assert_eq!(entries(&tally.path("home/squall")).len(), 1);
    }
    runs_afresh(&tally, &["--fresh"]);
    runs_afresh(&interrupted(&["--one-off"]), &["--one-off"]);
}

#[test]
fn a_named_folder_is_not_taken_from_another_job_and_keeps_its_other_files() {
    let folder = tempfile::tempdir().unwrap();
    let store = format!("-ctopology.state.store={}", folder.path().display());
    let tally = interrupted(&[&store]);
    let notes = folder.path().join("tally/notes.state");
    fs::write(&notes, "").unwrap();
    tally.start(&[&store, "--retyped"]).ends(1, "a run with other arguments");
    tally.start(&[&store, "--retyped", "--resume"]).ends(1, "it was saved as u64");
    runs_afresh(&tally, &[&store, "--fresh"]);
    assert_eq!(entries(&folder.path().join("tally")), [notes]);
}

#[test]
fn a_damaged_checkpoint_is_an_error_and_never_an_empty_start() {
    for kind in ["checkpoint", "state"] {
        let tally = interrupted(&["--workers=1"]);
        let files = entries(&entries(&tally.path("home/squall"))[0]);
        for file in files.iter().filter(|it| it.extension().is_some_and(|it| it == kind)) {
            fs::write(file, "something else").unwrap();
        }
        tally.start(&[]).ends(1, "is damaged");
        tally.start(&["--workers=1"]).ends(1, "--fresh starts over");
    }
}
