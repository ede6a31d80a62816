//! The file sink.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::time::Duration;

use squall::testing::feed;
use squall::{Metrics, Result, Topology, keys};
use squall_components::{Csv, Encode, FileSink, IterSpout, Json, Text};

use crate::{files_in, numbers, order, until};

fn write<E: Encode<In: Clone + Sync>>(
    tuples: Vec<E::In>,
    tasks: usize,
    sink: impl Fn() -> FileSink<E> + Send + Sync + 'static,
) -> Result<Metrics> {
    let mut topology = Topology::new("test");
    topology.set(keys::MAX_TRIES, 2);
    let source = topology.spout("in", move || IterSpout::new(tuples.clone()));
    topology.bolt("out", sink).tasks(tasks).shuffle(&source);
    topology.run()
}

fn write_lines(path: &Path, lines: &[&str]) -> Result<Metrics> {
    let path = path.to_owned();
    write(lines.iter().map(|&it| it.to_owned()).collect(), 1, move || {
        FileSink::new(&path, Text::new())
    })
}

#[test]
fn each_format_is_written_exactly_and_a_later_run_appends() -> Result {
    let folder = tempfile::tempdir()?;
    for orders in [vec![order(1, "say \"hi\"\n", Some(-2.5))], vec![order(2, "", None)]] {
        let (json, csv) = (folder.path().join("new/a.jsonl"), folder.path().join("new/b.csv"));
        write(orders.clone(), 1, move || FileSink::new(&json, Json::new()))?;
        write(orders, 1, move || FileSink::new(&csv, Csv::new().separator(b';')))?;
    }
    let json = "{\"order_id\":1,\"item\":\"say \\\"hi\\\"\\n\",\"price\":-2.5}\n{\"order_id\":2,\"item\":\"\",\"price\":null}\n";
    let csv = "\"order_id\";\"item\";\"price\"\n1;\"say \"\"hi\"\"\n\";-2.5\n2;\"\";\n";
    let expected = [("a.jsonl".into(), json.into()), ("b.csv".into(), csv.into())];
    assert_eq!(files_in(&folder.path().join("new")), expected);
    Ok(())
}

#[test]
fn text_in_csv_is_never_a_formula() -> Result {
    let file = tempfile::NamedTempFile::new()?;
    let texts = ["=1+1", "+49 30", "-2+3", "@SUM(A1)", "\t =1", "-inf", "-1.5e3", "a;=1", "＝1"];
    let path = file.path().to_owned();
    write(texts.map(String::from).into(), 1, move || FileSink::new(&path, Csv::new()))?;
    let expected =
        ["'=1+1", "'+49 30", "'-2+3", "'@SUM(A1)", "'\t =1", "'-inf", "-1.5e3", "a;=1", "'＝1"];
    assert_eq!(fs::read_to_string(file)?, expected.map(|it| format!("\"{it}\"\n")).concat());
    Ok(())
}

#[test]
fn a_line_break_cannot_forge_a_line() -> Result {
    let file = tempfile::NamedTempFile::new()?;
    let error = write_lines(file.path(), &["a", "b\nforged", "c"]).unwrap_err().to_string();
    assert!(error.contains("it has a line break"), "{error}");
    assert_eq!(fs::read_to_string(file)?, "a\nc\n");
    Ok(())
}

#[test]
fn a_file_with_other_columns_is_left_alone() -> Result {
    let file = tempfile::NamedTempFile::new()?;
    fs::write(&file, "name,age\nada,36\n")?;
    let path = file.path().to_owned();
    let error =
        write(vec![order(1, "a", None)], 1, move || FileSink::new(&path, Csv::new())).unwrap_err();
    assert!(
        error.to_string().contains("its header is not \"order_id\",\"item\",\"price\""),
        "{error}"
    );
    assert_eq!(fs::read_to_string(file)?, "name,age\nada,36\n");
    Ok(())
}

#[test]
fn tasks_roll_one_file_by_size_and_each_part_has_its_header() -> Result {
    let folder = tempfile::tempdir()?;
    let (path, orders) = (folder.path().join("out.csv"), (0..5000).map(|id| order(id, "a", None)));
    write(orders.collect(), 3, move || FileSink::new(&path, Csv::new()).roll_at(4000))?;
    let mut ids = Vec::new();
    for (name, text) in files_in(folder.path()) {
        assert!(
            name.starts_with("out-2") && name.ends_with("Z.csv") && text.len() <= 4000,
            "{name}"
        );
        let rows = text.strip_prefix("\"order_id\",\"item\",\"price\"\n").unwrap().lines();
        ids.extend(rows.map(|row| row.strip_suffix(",\"a\",").unwrap().to_owned()));
    }
    ids.sort_by_key(|id| id.parse::<u32>().ok());
    assert!(ids == numbers(0..5000));
    Ok(())
}

#[test]
fn an_idle_file_rolls_when_its_period_ends() -> Result {
    let (folder, mut topology) = (tempfile::tempdir()?, Topology::new("test"));
    let (path, (input, source)) = (folder.path().join("out"), feed::<u32>(&mut topology, "in"));
    let sink = move || FileSink::new(&path, Text::new()).roll_every(Duration::from_millis(50));
    topology.bolt("out", sink).shuffle(&source);
    let _worker = topology.start()?;
    for count in 1..3 {
        input.send(count as u32);
        let rolled =
            || files_in(folder.path()).iter().filter(|it| it.0.starts_with("out-")).count();
        until("it has rolled", || rolled() == count);
    }
    assert_eq!(Vec::from_iter(files_in(folder.path()).into_iter().map(|it| it.1)), ["1\n", "2\n"]);
    Ok(())
}

#[test]
fn only_what_is_written_is_acked() -> Result {
    let (folder, mut topology) = (tempfile::tempdir()?, Topology::new("test"));
    let (path, (input, source)) = (folder.path().join("out"), feed::<u32>(&mut topology, "in"));
    let sink = path.clone();
    topology.bolt("out", move || FileSink::new(&sink, Text::new())).shuffle(&source);
    let _worker = topology.start()?;
    input.send(1);
    until("it is acked", || input.acked() == 1);
    assert_eq!(fs::read_to_string(&path)?, "1\n");

    fs::remove_file(&path).and_then(|()| fs::create_dir(&path))?;
    input.send(2);
    until("it fails", || {
        input.take_failures().iter().any(|it| it.to_string().contains("cannot write"))
    });
    assert_eq!(input.acked(), 1);
    fs::remove_dir(&path)?;
    input.send(2);
    until("the second try is acked", || input.acked() == 2);
    assert_eq!(fs::read_to_string(&path)?, "2\n");
    Ok(())
}

#[test]
#[cfg(target_os = "linux")]
fn a_full_disk_fails_the_run() {
    let error = write_lines("/dev/full".as_ref(), &["a"]).unwrap_err().to_string();
    assert!(error.contains("cannot write /dev/full: No space left"), "{error}");
}

#[test]
fn an_append_that_a_crash_tore_is_undone_and_no_other() -> Result {
    let folder = tempfile::tempdir()?;
    let (path, note) = (folder.path().join("out"), folder.path().join(".out.writing"));
    for (before, end, after) in [
        ("acked\none\ntw", Some(14), "acked\nnew\n"),
        ("acked\none\ntwo\n", Some(14), "acked\none\ntwo\nnew\n"),
        ("the user's own", None, "the user's own\nnew\n"),
    ] {
        fs::write(&path, before)?;
        let inode = path.metadata()?.ino();
        if let Some(end) = end {
            fs::write(&note, format!(r#"{{"version":1,"inode":{inode},"start":6,"end":{end}}}"#))?;
        }
        write_lines(&path, &["new"])?;
        assert_eq!(files_in(folder.path()), [("out".into(), after.into())]);
    }
    Ok(())
}

#[test]
fn json_takes_no_number_that_it_cannot_hold() -> Result {
    let folder = tempfile::tempdir()?;
    let (path, mut topology) = (folder.path().join("out"), Topology::new("test"));
    topology.set(squall::keys::MAX_TRIES, 1);
    let means = topology.spout("in", || IterSpout::new([Some(f64::NAN), None, Some(1.5)]));
    topology.bolt("out", move || FileSink::new(&path, Json::new())).shuffle(&means);
    let error = format!("{:#}", topology.run().unwrap_err());
    assert!(error.contains("standard JSON cannot hold NaN"), "{error}");
    assert_eq!(fs::read_to_string(folder.path().join("out"))?, "null\n1.5\n");
    Ok(())
}
