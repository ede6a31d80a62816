//! `use: window` and `use: join`, between files.

use std::fs;

use squall_components::Registry;
use squall_dataplane::Result;

use crate::sorted;

/// Runs a bolt on tables, each named by its first cell, and returns the lines that it emits.
fn run(tables: &[&str], bolt: &str) -> Result<Vec<String>> {
    let (folder, mut spouts, mut streams) = (tempfile::tempdir()?, String::new(), String::new());
    for table in tables {
        let (header, id) = (table.lines().next().unwrap(), table.split(',').next().unwrap());
        fs::write(folder.path().join(format!("{id}.csv")), table)?;
        let with = format!("{{path: {id}.csv, fields: [{header}]}}");
        spouts += &format!("{{id: {id}, use: file, with: {with}}},");
        streams += &format!("{{from: {id}, to: it}},");
    }
    let bolts =
        format!("{{id: it, parallelism: 2, {bolt}}}, {{id: out, use: file, with: {{path: out}}}}");
    let yaml =
        format!("spouts: [{spouts}]\nbolts: [{bolts}]\nstreams: [{streams} {{from: it, to: out}}]");
    Registry::stock().load_str(&yaml, folder.path())?.run()?;
    let out = fs::read_to_string(folder.path().join("out"))?;
    Ok(sorted(out.lines().map(|line| line.replace('\t', " "))))
}

const HITS: &str = "path,at,ms
/a,2027-01-04T12:00:01Z,10
/b,2027-01-04 12:00:30,
/a,2027-01-04T13:01:02.5+01:00,7
/a,04/Jan/2027:11:00:59 -0100,2.5
";

#[test]
fn a_window_sums_up_times_in_any_usual_form() -> Result {
    let with = "size: 1m, by: path, time: at, lateness: 5s, sum: ms, min: ms, max: ms, mean: ms";
    let found = run(&[HITS], &format!("use: window, with: {{{with}}}"))?;
    assert_eq!(found[0], "/a 2027-01-04T12:00:00Z 2027-01-04T12:01:00Z 2 12.5 2.5 10 6.25");
    assert_eq!(found[1], "/a 2027-01-04T12:01:00Z 2027-01-04T12:02:00Z 1 7 7 7 7.0");
    assert!(found[2].starts_with("/b 2027-01-04T12:00:00Z 2027-01-04T12:01:00Z 1 "), "{found:?}");
    Ok(())
}

#[test]
fn windows_slide_or_are_sessions_or_go_by_tuples() -> Result {
    for (with, expected) in [
        (
            "size: 4s, slide: 2s, time: t, unit: s, lateness: 0s",
            &["-2 2 1", "0 4 2", "2 6 1", "6 10 1", "8 12 1"][..],
        ),
        ("gap: 3s, time: t, unit: s, lateness: 0s", &["1 5.5 2", "9 12 1"]),
        ("size: 2 tuples, max: t", &["0 2 2 2.5", "2 3 1 9"]),
    ] {
        let bolt = format!("use: window, with: {{{with}}}");
        assert_eq!(run(&["n,t\na,1\nb,2.5\nc,9\n"], &bolt)?, expected);
    }
    let top = run(&[HITS], "use: window, with: {size: 9 tuples, top: {by: ms, limit: 1}}")?;
    assert!(top[0].contains("12:00:01Z") && !top[0].contains("13:01"), "{top:?}");
    Ok(())
}

#[test]
fn a_join_pairs_two_tables() -> Result {
    let tables = ["paid,t\nx,3\nx,4\ny,12\n", "order,t\nx,1\ny,2\n"];
    let with =
        "left: order, by: order, right_by: paid, size: 10ms, time: t, unit: ms, lateness: 1s";
    let inner = run(&tables, &format!("use: join, with: {{{with}}}"))?;
    assert_eq!(inner, ["0 10 x 1 x 3", "0 10 x 1 x 4"]);
    let left = run(&tables, &format!("use: join, with: {{{with}, type: left}}"))?;
    assert!(left.len() == 3 && left[..2] == inner && left[2].starts_with("0 10 y 2 "), "{left:?}");
    Ok(())
}

#[test]
fn mistakes_are_named() {
    for (with, complaint) in [
        ("by: path", "give `size:`"),
        ("size: 60", "expected a length such as"),
        ("size: 1m, slide: 5 tuples", "both times, or both tuples"),
        ("size: 1m, time: at", "lateness: 5s"),
        ("size: 1m, by: pth", "did you mean `path`"),
        ("size: 1m, time: ms, lateness: 1m", "the field `ms`"),
        ("size: 1m, sum: path", "not a number"),
    ] {
        let error = run(&[HITS], &format!("use: window, with: {{{with}}}")).unwrap_err();
        assert!(format!("{error:#}").contains(complaint), "{with}: {error:#}");
    }
}
