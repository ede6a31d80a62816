//! What the shipped examples print.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::fs;
use std::process::Stdio;
use std::thread::sleep;
use std::time::Duration;

use tempfile::NamedTempFile;

use crate::job::*;

const LICENSE: &str = include_str!("../../LICENSE");

fn counts(text: &str) -> String {
    let mut counts = BTreeMap::<_, u64>::new();
    text.split_ascii_whitespace().for_each(|word| *counts.entry(word).or_default() += 1);
    let mut counts = Vec::from_iter(counts);
    counts.sort_by_key(|(_, count)| Reverse(*count));
    counts.iter().map(|(word, count)| format!("{count}\t{word}\n")).collect()
}

fn file_of(bytes: impl AsRef<[u8]>) -> NamedTempFile {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    file
}

fn wordcount(file: impl AsRef<std::path::Path>, workers: usize) -> Job {
    Job::spawn(example("wordcount").arg(file.as_ref()).args(["--workers", &workers.to_string()]))
}

#[test]
fn wordcount_is_exact_on_any_number_of_workers_from_a_file_or_standard_input() {
    for text in [LICENSE.repeat(10), "one".into(), String::new()] {
        let file = file_of(&text);
        for workers in [1, 2, 3, 8] {
            assert_eq!(wordcount(&file, workers).exits(0).out(), counts(&text));
            assert_eq!(
                wordcount("-", workers).write(&text).end_input().exits(0).out(),
                counts(&text)
            );
        }
    }
}

#[test]
fn wordcount_prints_no_counts_for_input_that_it_cannot_read() {
    let (latin1, folder) = (file_of(b"one\ntwo\nthree\ncaf\xe9\n"), tempfile::tempdir().unwrap());
    for workers in [1, 2] {
        for (path, complaint) in [
            (latin1.path(), ":4: the line is not UTF-8 at byte 4"),
            (&folder.path().join("missing"), ": No such file"),
            (folder.path(), " is a folder"),
        ] {
            let mut job = wordcount(path, workers);
            assert_has(&job.exits(1).err(), &format!("{}{complaint}", path.display()));
            assert_eq!(job.out(), "");
        }
    }
}

#[test]
fn wordcount_succeeds_when_its_reader_has_seen_enough() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let status = example("wordcount").arg("LICENSE").stdout(writer).stderr(Stdio::null()).status();
    assert!(status.unwrap().success());
}

#[test]
fn vocabulary_prints_each_word_once() {
    let mut job = Job::spawn(example("vocabulary").arg("-"));
    job.write("to be or\nnot to bé be\n").end_input().exits(0);
    let mut words: Vec<_> = job.out().lines().map(String::from).collect();
    words.sort();
    assert_eq!(words, ["be", "bé", "not", "or", "to"]);
}

#[test]
fn wordcount_never_presents_wrong_totals_as_a_success_when_a_worker_is_killed() {
    let (text, mut random) = (LICENSE.repeat(50), seeded());
    let (file, expected) = (file_of(&text), counts(&text));
    for _ in 0..15 {
        let mut job = wordcount(&file, 2);
        let victim = job.worker(random.usize(..2), 0);
        sleep(Duration::from_millis(random.u64(..200)));
        victim.signal(SIGKILL);
        match job.exit_code() {
            Some(0) => assert_eq!(job.out(), expected),
            Some(1) => assert_has(&job.err(), "`finish`"),
            Some(3) => assert_has(&job.err(), "inexact, because a worker was lost"),
            code => panic!("it exited with {code:?}"),
        }
    }
}

#[test]
fn orders_settles_each_order_once() {
    let line = |n: u64| match n % 4 {
        0 => format!("order {n} is 50 cents short"),
        _ => format!("order {n} of customer-{} is paid", n % 3),
    };
    for workers in ["1", "2"] {
        let out = Job::spawn(example("orders").args(["--workers", workers])).exits(0).out();
        let mut lines = Vec::from_iter(out.lines());
        lines.sort_by_key(|line| line.split(' ').nth(1).unwrap().parse::<u64>().unwrap());
        assert_eq!(lines, Vec::from_iter((1..=10).map(line)));
    }
}

#[test]
fn sensors_shows_peaks_and_gives_up_on_nonsense() {
    let mut job = Job::spawn(&mut example("sensors"));
    job.wait_for_line(
        "gave up on Reading { sensor: 0, celsius: NaN }: peak: NaN is not a temperature",
    );
    wait_until(|| job.said("peak").contains(&"25.0".into()));
    job.signal_group(SIGINT);
    job.exits(0);
}

#[test]
fn trending_ranks_the_words_of_the_last_five_minutes() {
    let posts = "2027-01-04T12:00:10Z rain rain rain rain wind wind\n\n\
                 2027-01-04T12:01:05Z wind wind wind sun sun sun\n\
                 2027-01-04T12:00:58Z hail\n";
    let mut expected = "2027-01-04T12:01:00Z\train 4\twind 2\thail 1\n".to_owned();
    (2..=5).for_each(|it| expected += &format!("2027-01-04T12:0{it}:00Z\twind 5\train 4\tsun 3\n"));
    let file = file_of(posts.to_owned() + "2027-01-04T12:05:00Z sun\n");
    let mut job = Job::spawn(example("trending").arg(file.path()).args(["--workers", "2"]));
    let out = job.exits(0).out();
    assert!(out.starts_with(&(expected + "2027-01-04T12:06:00Z\tsun 4\twind 3\n")), "{out}");
    assert_eq!(out.lines().count(), 10);
}

#[test]
fn weblog_sums_up_each_path_and_sets_aside_what_it_cannot_read() {
    let line = |n: u64| {
        let (status, seconds) = (if n.is_multiple_of(4) { 502 } else { 200 }, n as f64 / 1000.0);
        let time = format!("04/Jan/2027:13:00:{:02} +0100", n / 2);
        format!(
            "::1 - - [{time}] \"GET /cart?n={n} HTTP/1.1\" {status} 5 \"-\" \"curl\" {seconds}\n"
        )
    };
    let file = file_of(String::from_iter((1..=100).map(line)) + "rubbish\n");
    let mut job = Job::spawn(example("weblog").arg(file.path()));
    let expected =
        "2027-01-04T12:00:00Z\t/cart\t100 requests\t25.0% errors\tp50 50 ms\tp99 99 ms\n";
    assert_eq!(job.exits(0).out(), expected);
    assert_has(&job.err(), "there is no [time]");
}

#[test]
fn the_online_model_predicts_close_to_the_truth() {
    let out = Job::spawn(example("online_model").args(["--workers", "2"])).exits(0).out();
    assert_eq!(out.lines().count(), 12);
    for line in out.lines() {
        let numbers =
            Vec::from_iter(line.split([' ', ',']).filter_map(|it| it.parse::<f64>().ok()));
        let [depot, km, parcels, minutes] = numbers[..] else { panic!("{line}") };
        assert!((10.0 + (2.0 + depot) * km + 5.0 * parcels - minutes).abs() < 1.0, "{line}");
    }
}
