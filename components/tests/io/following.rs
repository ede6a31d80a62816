//! Following and resuming. Time is simulated, and the files are real.

use std::fs::{self, File};
use std::io::Write;
use std::path::PathBuf;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use proptest::prelude::*;
use squall::testing::{Simulation, collect};
use squall::{Result, Topology, ensure, keys};
use squall_components::{Csv, FileSpout};
use tempfile::TempDir;

use crate::{Order, Tap, numbers, order};

/// A folder of logs, and a topology that follows some of them.
struct Scene {
    folder: TempDir,
    pattern: &'static str,
    run: Option<Simulation>,
    lines: Arc<Mutex<Vec<String>>>,
    /// While this is set, the line `stuck` fails.
    is_stuck: Arc<AtomicBool>,
}

impl Scene {
    fn new(pattern: &'static str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        Self { folder, pattern, run: None, lines: Arc::default(), is_stuck: Arc::default() }
    }

    fn path(&self, name: &str) -> PathBuf {
        self.folder.path().join(name)
    }

    fn spout(&self) -> impl Fn() -> FileSpout + Send + Sync + use<> {
        let (path, positions) = (self.path(self.pattern), self.path(".squall"));
        move || FileSpout::new(&path).positions_in(&positions).follow()
    }

    fn append(&self, name: &str, text: &str) -> File {
        let mut file = File::options().append(true).create(true).open(self.path(name)).unwrap();
        file.write_all(text.as_bytes()).unwrap();
        file
    }

    /// As logrotate does: `app.log` becomes `app.log.1`, and that `app.log.2`.
    fn rotate(&self, by_copying: bool) {
        let old = |number: usize| self.path(&format!("app.log.{number}"));
        for number in (1..).take_while(|&it| old(it).exists()).collect::<Vec<_>>().into_iter().rev()
        {
            fs::rename(old(number), old(number + 1)).unwrap();
        }
        if by_copying {
            fs::copy(self.path("app.log"), old(1)).unwrap();
        } else {
            fs::rename(self.path("app.log"), old(1)).unwrap();
        }
        File::create(self.path("app.log")).unwrap();
    }

    /// Runs for two seconds, starting if need be, and returns the lines that came.
    fn read(&mut self) -> Vec<String> {
        self.read_for(2)
    }

    fn read_for(&mut self, seconds: u64) -> Vec<String> {
        let (spout, lines, is_stuck) = (self.spout(), self.lines.clone(), self.is_stuck.clone());
        let run = self.run.get_or_insert_with(|| {
            let mut topology = Topology::new("test");
            topology.spout("in", spout).tasks(2).sink("out", move |line| {
                ensure!(line != "stuck" || !is_stuck.load(Relaxed), "not now");
                lines.lock().unwrap().push(line.into());
                Ok(())
            });
            Simulation::new(topology).unwrap()
        });
        run.advance(Duration::from_secs(seconds)).unwrap();
        std::mem::take(&mut self.lines.lock().unwrap())
    }

    fn stop(&mut self) {
        self.run = None;
    }
}

const NOTHING: [&str; 0] = [];

/// Each test that takes this holds both while the reader runs, and if it is stopped meanwhile.
fn running_and_stopped(test: impl Fn(&mut Scene, fn(&mut Scene))) {
    test(&mut Scene::new("app.log"), |_| {});
    test(&mut Scene::new("app.log"), Scene::stop);
}

#[test]
fn a_line_waits_for_its_end_however_it_is_cut() {
    running_and_stopped(|scene, pause| {
        assert_eq!(scene.read(), NOTHING);
        for (text, expected) in
            [("a\nb", &["a"][..]), ("c\r", &["bc"]), ("\n", &[]), ("\nd", &[""])]
        {
            pause(scene);
            scene.append("app.log", text);
            assert_eq!(scene.read_for(10), expected);
        }
    });
}

#[test]
fn a_renamed_file_is_read_to_its_end_before_its_successor() {
    running_and_stopped(|scene, pause| {
        let mut writer = scene.append("app.log", "1\n");
        assert_eq!(scene.read(), ["1"]);
        pause(scene);
        writer.write_all(b"2\n").unwrap();
        fs::rename(scene.path("app.log"), scene.path("some other name")).unwrap();
        scene.append("app.log", "3\n");
        assert_eq!(scene.read(), ["2", "3"]);
        writer.write_all(b"late\nno line end").unwrap();
        assert_eq!(scene.read(), ["late"]);
        assert_eq!(scene.read_for(10), ["no line end"]);
        scene.stop();
        assert_eq!(scene.read_for(10), NOTHING);
    });
}

#[test]
fn several_rotations_between_two_looks_lose_nothing() {
    for by_copying in [false, true] {
        running_and_stopped(|scene, pause| {
            scene.append("app.log", "1\n");
            scene.append("app2.log.1", "another program's\n");
            assert_eq!(scene.read(), ["1"]);
            pause(scene);
            for number in 2..5 {
                // Files are put in order by their times, which are coarse.
                std::thread::sleep(Duration::from_millis(20));
                scene.append("app.log", &format!("{number}\n"));
                scene.rotate(by_copying);
            }
            scene.append("app.log", "5\n");
            assert_eq!(scene.read(), ["2", "3", "4", "5"]);
        });
    }
}

#[test]
fn a_new_file_with_the_same_lines_is_read_anew() {
    // The long one is more than any checksum covers.
    for text in ["same\n".into(), "the same banner\n".repeat(1000)] {
        running_and_stopped(|scene, pause| {
            for _ in 0..3 {
                scene.append("app.log", &text);
                assert_eq!(scene.read(), Vec::from_iter(text.lines()));
                pause(scene);
                fs::remove_file(scene.path("app.log")).unwrap();
                std::thread::sleep(Duration::from_millis(20));
            }
        });
    }
}

#[test]
fn a_deleted_file_is_still_read_to_its_end() {
    let mut scene = Scene::new("app.log");
    let mut writer = scene.append("app.log", "1\n");
    assert_eq!(scene.read(), ["1"]);
    fs::remove_file(scene.path("app.log")).unwrap();
    writer.write_all(b"2\n3").unwrap();
    scene.append("app.log", "new\n");
    assert_eq!(scene.read_for(10), ["2", "new", "3"]);
}

#[test]
fn truncation_is_seen_even_if_the_file_has_grown_past_where_it_was() {
    running_and_stopped(|scene, pause| {
        let banner = "banner\n".repeat(1000);
        for rest in ["old\n", "new\nand longer\n", "x\n"] {
            pause(scene);
            fs::write(scene.path("app.log"), banner.clone() + rest).unwrap();
            assert_eq!(scene.read().join("\n") + "\n", banner.clone() + rest);
        }
    });
}

#[test]
fn a_copy_that_lacks_the_last_lines_is_not_read_again() {
    let mut scene = Scene::new("app.log");
    scene.append("app.log", &"line\n".repeat(1000));
    fs::copy(scene.path("app.log"), scene.path("app.log.1")).unwrap();
    scene.append("app.log", "after the copy\n");
    assert_eq!(scene.read().len(), 1001);
    fs::write(scene.path("app.log"), "new\n").unwrap();
    assert_eq!(scene.read_for(10), ["new"]);
}

#[test]
fn an_empty_file_that_is_filled_copied_and_truncated_between_two_looks_loses_nothing() {
    running_and_stopped(|scene, pause| {
        scene.append("app.log", "");
        assert_eq!(scene.read(), NOTHING);
        pause(scene);
        scene.append("app.log", "1\n");
        scene.rotate(true);
        std::thread::sleep(Duration::from_millis(20));
        scene.rotate(true);
        assert_eq!(scene.read(), ["1"]);
    });
}

#[test]
fn a_link_that_is_pointed_at_a_new_file_is_a_rotation() {
    running_and_stopped(|scene, pause| {
        let link = scene.path("app.log");
        scene.append("monday", "1\n");
        std::os::unix::fs::symlink("monday", &link).unwrap();
        assert_eq!(scene.read(), ["1"]);
        pause(scene);
        scene.append("monday", "2\n");
        scene.append("tuesday", "3\n");
        fs::remove_file(&link).and_then(|()| std::os::unix::fs::symlink("tuesday", &link)).unwrap();
        assert_eq!(scene.read(), ["2", "3"]);
    });
}

#[test]
fn a_glob_takes_new_files_and_more_than_can_be_open() {
    let mut scene = Scene::new("*.log*");
    for round in 0..3 {
        let mut expected = numbers(round * 1500..(round + 1) * 1500);
        expected.iter().zip(0..).for_each(|(line, file)| {
            drop(scene.append(&format!("{file}.log"), &format!("{line}\n")))
        });
        // It still matches, and is the same file.
        fs::rename(scene.path("7.log"), scene.path(&format!("7.log.{round}"))).unwrap();
        let mut lines = scene.read_for(20);
        lines.sort();
        expected.sort();
        assert_eq!(lines, expected);
        if round == 1 {
            scene.stop();
        }
    }
}

#[test]
fn the_position_never_passes_a_line_that_is_not_acked() {
    let mut scene = Scene::new("app.log");
    scene.is_stuck.store(true, Relaxed);
    scene.append("app.log", "1\nstuck\n2\n");
    assert_eq!(scene.read(), ["1", "2"]);
    scene.rotate(false);
    scene.append("app.log", "3\n");
    assert_eq!(scene.read_for(10), ["3"]);
    // A crash: the position is what was saved in passing.
    std::mem::forget(scene.run.take());
    scene.is_stuck.store(false, Relaxed);
    assert_eq!(scene.read(), ["stuck", "2"]);
}

#[test]
fn a_damaged_position_starts_over_and_a_later_version_is_refused() -> Result {
    let mut scene = Scene::new("app.log");
    let position = scene.path(".squall/test/in.json");
    scene.append("app.log", "1\n");
    for damage in ["", "{\"vers", "\0\0\0"] {
        assert_eq!(scene.read(), ["1"]);
        scene.stop();
        fs::write(&position, damage)?;
    }
    fs::write(&position, r#"{"version": 2, "position": "new"}"#)?;
    let mut topology = Topology::new("test");
    topology.spout("in", scene.spout());
    let error = Simulation::new(topology)?.settle().unwrap_err().to_string();
    assert!(error.ends_with("in.json: it has version 2, and this build reads 1"), "{error}");
    Ok(())
}

#[test]
fn a_finite_csv_run_resumes_with_its_header_and_its_line_numbers() -> Result {
    let scene = Scene::new("*.csv");
    let run = || {
        let (path, positions) = (scene.path(scene.pattern), scene.path(".squall"));
        let spout = move || {
            FileSpout::new(&path).format(Csv::<Order>::new()).resume(true).positions_in(&positions)
        };
        let mut topology = Topology::new("test");
        let orders = topology.spout("in", spout).set(keys::MAX_TUPLE_BYTES, 100);
        let (good, bad) = (collect(&orders, "good"), collect(&orders.dead_letters(), "bad"));
        Simulation::new(topology)?.run()?;
        let origins =
            bad.take().into_iter().map(|it| it.origin.rsplit('/').next().unwrap().to_owned());
        squall::Result::<_>::Ok((good.take(), Vec::from_iter(origins)))
    };
    scene.append("a.csv", &format!("Title\nitem;order_id\n\"a\nb\";1\n{}\n", "x".repeat(200_000)));
    assert_eq!(run()?, (vec![order(1, "a\nb", None)], vec!["a.csv:5".into()]));
    assert_eq!(run()?, (vec![], vec![]));
    scene.append("a.csv", "c;2\nbad\n");
    scene.append("b.csv", "order_id,item\n3,d");
    assert_eq!(run()?, (vec![order(2, "c", None), order(3, "d", None)], vec!["a.csv:7".into()]));
    Ok(())
}

#[test]
fn a_writer_that_rotates_as_fast_as_it_can_loses_no_line() -> Result {
    let scene = Scene::new("app.log");
    let mut topology = Topology::new("test");
    let lines = Tap::on(&topology.spout("in", scene.spout()), "out");
    let worker = topology.start()?;
    scene.append("app.log", "first\n");
    assert_eq!(lines.take(1), ["first"]);

    let mut expected = numbers(0..20_000);
    for (file, chunk) in expected.chunks(100).enumerate() {
        let mut writer = scene.append("app.log", "");
        chunk.iter().try_for_each(|line| writeln!(writer, "{line}"))?;
        fs::rename(scene.path("app.log"), scene.path(&format!("app-{file}.log")))?;
    }
    let mut found = lines.take(expected.len());
    found.sort();
    expected.sort();
    assert!(found == expected, "{} lines came", found.len());
    assert_eq!(worker.stop()?.of("in").acked, 20_001);
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 200, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn any_mix_of_rotations_and_restarts_gives_each_line_once(steps in prop::collection::vec(0..8, 0..25)) {
        let (mut scene, mut written) = (Scene::new("app.log"), 0);
        scene.append("app.log", "");
        let mut lines = scene.read();
        for step in steps {
            match step {
                0 | 1 => scene.rotate(step == 0),
                2 => scene.stop(),
                3 | 4 => lines.extend(scene.read()),
                _ => {
                    scene.append("app.log", &format!("{written}\n"));
                    written += 1;
                }
            }
        }
        lines.extend(scene.read());
        lines.sort_by_key(|line| line.parse::<usize>().ok());
        prop_assert_eq!(lines, numbers(0..written));
    }
}

#[test]
fn a_line_that_cannot_be_read_holds_the_position_and_stops_nothing() {
    let mut scene = Scene::new("app.log");
    scene.append("app.log", "a\n").write_all(b"\xe9\nb\n").unwrap();
    assert_eq!(scene.read(), ["a", "b"]);
    scene.stop();
    assert_eq!(scene.read(), ["b"]);

    fs::remove_file(scene.path("app.log")).unwrap();
    assert_eq!(scene.read_for(10), NOTHING);
    let mut open = fs::read_dir("/dev/fd").unwrap().flat_map(|it| fs::read_link(it?.path()));
    assert!(!open.any(|path| path.parent() == Some(scene.folder.path())));
}
