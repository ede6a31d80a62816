//! The spouts of lines and of iterators, in whole topologies.

use std::fs::{self, File};
use std::io::Write;
use std::process::Command;
use std::sync::mpsc::channel;
use std::time::Duration;

use proptest::prelude::*;
use squall_components::{FileSpout, IterSpout};
use squall_dataplane::testing::{Simulation, collect};
use squall_dataplane::{Result, SpoutNode, Topology, ensure, keys};
use tempfile::NamedTempFile;

const BOM: &str = "\u{feff}";

/// Runs a spout of so many tasks over a file, which errors call `FILE`.
fn run<T>(
    bytes: impl AsRef<[u8]>,
    tasks: usize,
    wire: impl FnOnce(SpoutNode<String>) -> T,
) -> Result<T, String> {
    let file = NamedTempFile::new().unwrap();
    fs::write(&file, bytes).unwrap();
    let (mut topology, path) = (Topology::new("test"), file.path().to_owned());
    let wired = wire(topology.spout("lines", move || FileSpout::new(&path)).tasks(tasks));
    let ran = Simulation::new(topology).and_then(Simulation::run);
    let name = file.path().to_str().unwrap();
    ran.map(|_| wired).map_err(|error| error.to_string().replace(name, "FILE"))
}

/// Each line's number, with the line if it is fit to be a tuple.
fn model(bytes: &[u8], limit: usize) -> Vec<(usize, Option<String>)> {
    let bytes = bytes.strip_prefix(BOM.as_bytes()).unwrap_or(bytes);
    let latin1: String = bytes.iter().copied().map(char::from).collect();
    let lines = latin1.replace("\r\n", "\n").replace('\r', "\n");
    let lines = lines.lines().map(|line| line.chars().map(|it| it as u8).collect());
    (1..)
        .zip(lines.map(|line| String::from_utf8(line).ok().filter(|it| it.len() <= limit)))
        .collect()
}

fn files() -> impl Strategy<Value = Vec<u8>> {
    let pieces: &[&[u8]] =
        &[b"\n", b"\r", b"\r\n", b"a", b"bc", b"\xc3\xa9", b"\xe9", BOM.as_bytes()];
    let piece = prop_oneof![
        30 => prop::sample::select(pieces.to_vec()).prop_map(<[u8]>::to_vec),
        // Around the size of a read, and around the limit.
        1 => (65_530..65_540_usize).prop_map(|length| vec![b'x'; length]),
    ];
    prop::collection::vec(piece, 0..30).prop_map(|pieces| pieces.concat())
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn every_line_is_emitted_or_reported_once_as_a_plain_model_says(
        bytes in files(),
        tasks in 1..12_usize,
        limit in prop::sample::select(vec![2, 3, 65_536, 1 << 20]),
    ) {
        let (lines, letters) = run(&bytes, tasks, |lines| {
            let lines = lines.set(keys::MAX_TUPLE_BYTES, limit);
            (collect(&lines, "good"), collect(&lines.dead_letters(), "bad"))
        })
        .unwrap();
        let (mut lines, expected) = (lines.take(), model(&bytes, limit));
        let mut good = Vec::from_iter(expected.iter().filter_map(|line| line.1.clone()));
        if tasks > 1 {
            lines.sort();
            good.sort();
        }
        prop_assert_eq!(lines, good);

        let number = |origin: &str| origin.rsplit(':').next().unwrap().parse::<usize>().unwrap();
        let mut reported = Vec::from_iter(letters.take().iter().map(|it| number(&it.origin)));
        reported.sort();
        let bad = expected.iter().filter(|line| line.1.is_none()).map(|line| line.0);
        prop_assert_eq!(reported, Vec::from_iter(bad));
    }
}

#[test]
fn line_ends_a_byte_order_mark_and_empty_files_need_no_care() {
    for (text, expected) in [
        ("", &[][..]),
        (BOM, &[]),
        ("\n", &[""]),
        ("\u{feff}a\r\n\r\nb", &["a", "", "b"]),
        ("a\rb\r", &["a", "b"]),
    ] {
        assert_eq!(
            run(text, 1, |lines| collect(&lines, "all")).unwrap().take(),
            expected,
            "{text:?}"
        );
    }
}

#[test]
fn tasks_share_a_large_file_evenly() -> Result {
    let (file, mut topology) = (NamedTempFile::new()?, Topology::new("test"));
    fs::write(&file, format!("{:99}\n", "").repeat(40_000))?;
    topology.spout("lines", move || FileSpout::new(&file)).tasks(4);
    let acked = Vec::from_iter(topology.run()?.tasks.iter().map(|task| task.counters.acked));
    assert_eq!(acked, [10_000; 4]);
    Ok(())
}

#[test]
fn an_error_names_the_file_and_the_line_from_any_task() {
    for line in [1, 34, 100] {
        let with =
            |bad: &[u8]| [&b"ok\r\n".repeat(line - 1), bad, &b"ok\n".repeat(100 - line)].concat();
        assert_eq!(
            run(with(b"caf\xe9\n"), 4, drop).unwrap_err(),
            format!(r#"`lines`: FILE:{line}: the line is not UTF-8 at byte 4: "caf\xe9""#)
        );
        let refused = run(with(b"bad\n"), 4, |lines| {
            lines.sink("sink", |line| {
                ensure!(line == "ok", "no");
                Ok(())
            });
        });
        let expected =
            format!(r#"`lines`: FILE:{line}: the record "bad" failed 8 times: sink: no"#);
        assert_eq!(refused.unwrap_err().lines().next(), Some(&*expected));
    }
}

#[test]
fn utf_16_is_refused_by_name() {
    let text = format!("{BOM}{}", "é\n".repeat(100));
    for to_bytes in [u16::to_le_bytes, u16::to_be_bytes] {
        let error =
            run(Vec::from_iter(text.encode_utf16().flat_map(to_bytes)), 2, drop).unwrap_err();
        assert_eq!(error, "`lines`: FILE:1: the file is UTF-16; save it as UTF-8");
    }
}

#[test]
fn a_named_pipe_gives_each_line_as_soon_as_it_is_whole() -> Result {
    let folder = tempfile::tempdir()?;
    let pipe = folder.path().join("pipe");
    assert!(Command::new("mkfifo").arg(&pipe).status()?.success());
    let (mut topology, path, (sender, lines)) = (Topology::new("test"), pipe.clone(), channel());
    let spout = topology.spout("lines", move || FileSpout::new(&path)).tasks(2);
    spout.sink("sink", move |line| Ok(sender.send(line.to_owned())?));
    let worker = topology.start()?;

    let mut writer = File::options().write(true).open(pipe)?;
    let next = || lines.recv_timeout(Duration::from_secs(60));
    for (written, line) in
        [(&b"a\nb"[..], "a"), (b"c\r", "bc"), (b"\nd\n\xc3", "d"), (b"\xa9\ne", "é")]
    {
        writer.write_all(written)?;
        assert_eq!(next()?, line);
    }
    drop(writer);
    assert_eq!((next()?, worker.wait()?.total().acked), ("e".into(), 5));
    Ok(())
}

#[test]
fn the_tasks_of_an_iterator_spout_emit_each_item_once() -> Result {
    for tasks in [1, 3, 20] {
        let mut topology = Topology::new("test");
        let items = collect(&topology.spout("items", || IterSpout::new(0..10)).tasks(tasks), "all");
        Simulation::new(topology)?.run()?;
        let mut items = items.take();
        items.sort();
        assert_eq!(items, Vec::from_iter(0..10));
    }
    Ok(())
}
