//! JSON Lines, CSV and globs, read once.

use std::fs;

use proptest::prelude::*;
use squall::testing::{Simulation, collect};
use squall::{Result, Topology};
use squall_components::{Csv, Decode, FileSink, FileSpout, IterSpout, Json, Totals};

use crate::{Order, order};

/// The tuples and the dead letters, or the run's error, of a file called `FILE`.
fn read<F: Decode + Sync>(
    text: impl AsRef<[u8]>,
    format: F,
) -> Result<(Vec<F::Out>, Vec<String>), String> {
    let folder = tempfile::tempdir().unwrap();
    let (path, mut topology) = (folder.path().join("FILE"), Topology::new("test"));
    fs::write(&path, text).unwrap();
    let spout = topology.spout("in", move || FileSpout::new(&path).format(format.clone())).tasks(3);
    let (good, bad) = (collect(&spout, "good"), collect(&spout.dead_letters(), "bad"));
    let short = |text: String| text.replace(&format!("{}/", folder.path().display()), "");
    Simulation::new(topology).and_then(Simulation::run).map_err(|it| short(it.to_string()))?;
    let letters = bad.take().into_iter().map(|it| short(format!("{}: {}", it.origin, it.error)));
    Ok((good.take(), letters.collect()))
}

#[test]
fn csv_as_people_save_it_reads_like_a_clean_file() {
    let expected = vec![order(1, "tea, green", Some(2.5)), order(2, "007", None)];
    for text in [
        "order_id,item,price\n1,\"tea, green\",2.5\n2,007,\n",
        "\u{feff}\"order_id\",\"item\",\"price\"\r\n\"1\",\"tea, green\",\"2.5\"\r\n\"2\",\"007\",\"\"",
        "\"a\nb\",order_id,item,price\n,1,\"tea, green\",2.5\n\u{feff}\"a\nb\",order_id,item,price\n,2,007,\n",
        "order_id,item,price\r1,\"tea, green\",2.5\r2,007,\r",
        "Order ID;ITEM;Price\n1;tea, green;2.5\n2;007;\n",
        "sep=;\norder_id;item;price\n1;tea, green;2.5\n2;007;\n",
        "price\tnote\titem\torder-id\n2.5\t5\" tall\ttea, green\t1\n\t\t007\t2\n",
        "order_id|item|price\n1|tea, green|2.5\n2|007|\n",
        "Orders,,\nItem,,\n\"Made on\n3 May\",,\n,,\norder_id,item,price\n\n1,\"tea, green\",2.5\n,,\n2,007,\n\n",
        "order_id,item,price,,\n1,\"tea, green\",2.5\n2,007,,,,,\n",
        "order_id; item; price\n1; tea, green; 2.5\n2; 007; \n",
        "order_id, item, price\n1, \"tea, green\", 2.5\n2, 007, \n",
        "order_id,item,price\n1,\"tea, green\",2.5\norder_id,item,price\n2,007,\n",
    ] {
        assert_eq!(read(text, Csv::new()), Ok((expected.clone(), vec![])), "{text:?}");
    }
    let bare = "1;tea, green;2.5\n2;007;\n";
    assert_eq!(read(bare, Csv::new().without_header()), Ok((expected, vec![])));
    assert_eq!(read("", Csv::<Order>::new()), Ok((vec![], vec![])));
    assert_eq!(read("item,order_id\na,1", Csv::new()), Ok((vec![order(1, "a", None)], vec![])));
}

#[test]
fn typed_cells_are_read_as_spreadsheets_and_pandas_write_them() {
    let text = "a,b,c\nTRUE,1.0, 2.5\n0, 7 , \ntrue,1.000,1\ntrue,256,1\n";
    let (good, bad) = read(text, Csv::<(bool, u8, Option<f64>)>::new()).unwrap();
    assert_eq!(good, [(true, 1, Some(2.5)), (false, 7, None)]);
    let expected = [
        r#"FILE:4: column b: "1.000" is not a whole number"#,
        r#"FILE:5: column b: "256": number too large to fit in target type"#,
    ];
    assert_eq!(bad, expected);
}

#[test]
fn a_bad_row_is_a_dead_letter_with_its_line() {
    let text = b"order_id;item;price\r\n1;\"two\r\nlines\";1\r\nx;a;1\r\n3;a;2,5\r\n4;a\r\n5;a;1;b\r\n6;\xe9;1\r\n7;a;\r\n8;\"a;1\r\n9;a;1\r\n";
    let (good, bad) = read(text, Csv::<Order>::new()).unwrap();
    assert_eq!(good, [order(1, "two\r\nlines", Some(1.0)), order(7, "a", None)]);
    let expected = [
        r#"FILE:4: column order_id: "x" is not a whole number"#,
        r#"FILE:5: column price: "2,5" is not a plain number such as 1250.75"#,
        "FILE:6: the row has 2 cells for 3 columns",
        "FILE:7: the row has 4 cells for 3 columns",
        "FILE:8: the line is not UTF-8 at byte 3",
        "FILE:10: a quote is never closed",
    ];
    assert_eq!(bad, expected);
}

#[test]
fn a_file_without_a_clear_header_stops_the_run() {
    let none =
        "there is no header with the columns order_id, item, price; the first row is \"1,a,2\"";
    let twice = "the header \"Item,ITEM,price\" has more than one column item";
    for (text, expected) in [
        ("1,a,2\n".into(), format!("`in`: FILE: {none}")),
        ("1,a,2\n".repeat(100), format!("`in`: FILE:21: {none}")),
        ("\nItem,ITEM,price\n".into(), format!("`in`: FILE:2: {twice}")),
    ] {
        assert_eq!(read(text, Csv::<Order>::new()), Err(expected));
    }
}

#[test]
fn json_lines_skip_blanks_and_name_what_is_wrong() {
    let text =
        "{\"order_id\": 1, \"item\": \"\\u00e9\", \"more\": []}\r\n \n{\"order_id\": 2}\n{\n";
    let (good, bad) = read(text, Json::<Order>::new()).unwrap();
    assert_eq!(good, [order(1, "é", None)]);
    let expected = [
        "FILE:3: missing field `item` at column 15",
        "FILE:4: EOF while parsing an object at column 1; each record must be whole on one line",
    ];
    assert_eq!(bad, expected);
}

#[test]
fn tasks_share_the_blocks_of_a_large_file_and_agree_on_line_numbers() {
    // Each kind of line end falls on each side of a block's boundary.
    for (end, shift) in [("\n", 0), ("\r\n", 0), ("\r\n", 1), ("\r\n", 2), ("\r", 0), ("\n", 500)] {
        let line = |n| {
            format!(
                "{:width$}{end}",
                if n % 700 == 0 { "bad".into() } else { format!("{n}") },
                width = 1000 - end.len()
            )
        };
        let text = " ".repeat(shift) + &String::from_iter((1..=3500).map(line));
        let (mut good, mut bad) = read(text, Json::<u32>::new()).unwrap();
        good.sort();
        bad.sort_by_key(|it| (it.len(), it.clone()));
        assert!(good.into_iter().eq((1..=3500).filter(|n| n % 700 != 0)), "{end:?} {shift}");
        let expected =
            [700, 1400, 2100, 2800, 3500].map(|n| format!("FILE:{n}: expected value at column 1"));
        assert_eq!(bad, expected);
    }
}

#[test]
fn a_glob_gives_each_file_once_and_must_match() -> Result {
    let folder = tempfile::Builder::new().prefix("logs [1]").tempdir()?;
    fs::create_dir_all(folder.path().join("deep/er.txt"))?;
    for name in ["b.txt", "a.txt", "a[1].txt", ".hidden.txt", "c.csv", "deep/d.txt"] {
        fs::write(folder.path().join(name), name)?;
    }
    let read = |pattern: &str, tasks| {
        let (path, mut topology) = (folder.path().join(pattern), Topology::new("test"));
        let lines =
            collect(&topology.spout("in", move || FileSpout::new(&path)).tasks(tasks), "all");
        let ran = Simulation::new(topology).and_then(Simulation::run).map(|_| lines.take());
        ran.map_err(|error| error.to_string().replace(folder.path().to_str().unwrap(), ""))
    };
    assert_eq!(read("*.txt", 1).unwrap(), ["a.txt", "a[1].txt", "b.txt"]);
    assert_eq!(read("a[1].txt", 1).unwrap(), ["a[1].txt"]);
    let mut shared = read("**/*.txt", 3).unwrap();
    shared.sort();
    assert_eq!(shared, ["a.txt", "a[1].txt", "b.txt", "deep/d.txt"]);
    assert_eq!(read("*.log", 1).unwrap_err(), "`in`: no file matches /*.log");
    assert_eq!(read("deep", 1).unwrap_err(), "`in`: /deep is a folder; its files are /deep/*");
    assert!(read("absent", 1).unwrap_err().starts_with("`in`: cannot read /absent: No such file"));
    Ok(())
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, failure_persistence: None, ..ProptestConfig::default() })]

    #[test]
    fn what_is_written_as_csv_is_read_back(items in prop::collection::vec("[a,;\"\r\n é=]{0,6}", 0..20)) {
        let orders = Vec::from_iter(items.iter().map(|item| order(1, item, Some(0.5))));
        let (file, mut topology) = (tempfile::NamedTempFile::new()?, Topology::new("test"));
        let (path, sent) = (file.path().to_owned(), orders.clone());
        let source = topology.spout("in", move || IterSpout::new(sent.clone()));
        topology.bolt("out", move || FileSink::new(&path, Csv::new().unguarded())).shuffle(&source);
        topology.run().unwrap();
        prop_assert_eq!(read(fs::read(&file)?, Csv::new()), Ok((orders, vec![])));
    }
}

#[test]
fn a_row_of_totals_is_not_taken_for_data_in_silence() {
    let text = "name,sum\ntotal,1\n\"Total\",2\nTotal Oil,3\nGRAND TOTAL:,6\n";
    let csv = Csv::<(String, u8)>::new;
    let count = |format| read(text, format).map(|(good, bad)| (good.len(), bad)).unwrap();
    let letter = "FILE:5: the row looks like totals; set `totals` to skip or keep";
    assert_eq!(count(csv()), (3, vec![letter.into()]));
    assert_eq!(count(csv().totals(Totals::Skip)), (3, vec![]));
    assert_eq!(count(csv().totals(Totals::Keep)), (4, vec![]));
}
