//! The same components, from YAML.

use std::fs;
use std::io::Write;

use squall::{Result, Topology};
use squall_components::Registry;
use tempfile::TempDir;

use crate::zeromq::Peer;
use crate::{free_address, until};

/// A spout and a sink, and a file `dead.jsonl` for the spout's dead letters.
fn load(folder: &TempDir, spout: &str, sink: &str) -> Result<Topology> {
    let yaml = format!(
        "name: test
spouts: [{{id: in, {spout}}}]
bolts: [{{id: out, {sink}}}, {{id: dead, use: file, with: {{path: dead.jsonl}}}}]
streams:
  - {{from: in, to: out, grouping: {{type: SHUFFLE}}}}
  - {{from: in, to: dead, grouping: {{type: SHUFFLE, streamId: dead_letters}}}}"
    );
    Registry::stock().load_str(&yaml, folder.path())
}

/// The text of the output, and each dead letter's line and error.
fn convert(name: &str, text: &str, options: &str, output: &str) -> Result<(String, Vec<String>)> {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join(name), text)?;
    let spout = format!("use: file, with: {{path: {name}, {options}}}");
    load(&folder, &spout, &format!("use: file, with: {{path: {output}}}"))?.run()?;
    let read = |name| fs::read_to_string(folder.path().join(name));
    let letters = Vec::from_iter(read("dead.jsonl")?.lines().map(|line| {
        let letter: serde_json::Value = serde_json::from_str(line).unwrap();
        let [origin, error] = ["origin", "error"].map(|key| letter[key].as_str().unwrap());
        format!("{}: {error}", origin.rsplit(':').next().unwrap())
    }));
    Ok((read(output)?, letters))
}

#[test]
fn csv_becomes_json_with_the_declared_types() -> Result {
    let text = "Sales\nPaid;Zip;Unit Price;N\nTRUE;007;2.5;3.0\n0;=A1;;\nyes;1;1;1\n1;1;2,5;1\n";
    let options =
        "fields: [zip, n, unit_price, paid], types: {n: int, unit_price: float, paid: bool}";
    let (json, letters) = convert("in.CSV", text, options, "out.jsonl")?;
    let expected = r#"{"zip":"007","n":3,"unit_price":2.5,"paid":true}
{"zip":"=A1","n":null,"unit_price":null,"paid":false}
"#;
    assert_eq!(json, expected);
    let expected = [
        r#"5: column paid: "yes" is not true or false"#,
        r#"6: column unit_price: "2,5" is not a plain number such as 1250.75"#,
    ];
    assert_eq!(letters, expected);
    Ok(())
}

#[test]
fn json_becomes_csv_or_lines_whatever_the_order_of_its_keys() -> Result {
    let text = r#"{"a": "=1", "b": [1, "x"], "c": 0}
{"B": 2, "c": {"a": 0}, "b": 123456789012345678901234567890123456789012345, "A": NaN}
{"b": true}

{"c": 1}
[1]
{"a": 1, "a": 2}
{"a": 1} x
{"a":
"#;
    let (csv, letters) = convert("in.jsonl", text, "fields: [a, b]", "out.csv")?;
    let big = "123456789012345678901234567890123456789012345";
    assert_eq!(csv, format!("\"a\",\"b\"\n\"'=1\",\"[1,\"\"x\"\"]\"\nNaN,{big}\n,true\n"));
    let expected = [
        "5: the object has none of the keys a, b",
        "6: expected a JSON object; `jq -c '.[]'` makes JSON Lines of an array",
        "7: `a` comes twice",
        "8: trailing characters at column 10",
        "9: EOF while parsing a value; each record must be whole on one line",
    ];
    assert_eq!(letters, expected);
    let (lines, _) = convert("in", text, "fields: [a, b], format: json", "out")?;
    assert_eq!(lines, format!("=1\t[1,\"x\"]\nNaN\t{big}\nnull\ttrue\n"));
    Ok(())
}

#[test]
fn a_line_too_long_for_a_tuple_still_makes_a_dead_letter() -> Result {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("in"), "é".repeat(2000) + "\nfine\n")?;
    let mut topology =
        load(&folder, "use: file, with: {path: in}", "use: file, with: {path: out}")?;
    topology.set(squall::keys::MAX_TUPLE_BYTES, 1000);
    topology.run()?;
    assert_eq!(fs::read_to_string(folder.path().join("out"))?, "fine\n");
    let letter = fs::read_to_string(folder.path().join("dead.jsonl"))?;
    assert!(letter.contains(r#"in:1","record":"ééé"#) && letter.contains("over the limit"));
    Ok(())
}

#[test]
fn mistakes_are_named() {
    for (options, expected) in [
        ("format: csv", "this format needs `fields`"),
        ("fields: [a, b], format: lines", "a line is one field"),
        ("separator: ';'", "go with `format: csv`"),
        ("fields: [name], types: {nmae: int}", "name"),
        ("fields: [a, b, c]", "in.csv:1: the header \"a,b\" has no column c"),
        ("folow: true", "follow"),
    ] {
        let error = format!("{:#}", convert("in.csv", "a,b\n1,2\n", options, "out").unwrap_err());
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn only_a_shared_path_may_leave_its_host() -> Result {
    let (spout, sink) =
        ("use: file, with: {path: a, host: web1}", "use: file, with: {path: b, shared: true}");
    let description = load(&tempfile::tempdir()?, spout, sink)?.plan()?.description();
    let home = |name| {
        let found = description.components.iter().find(|it| it.name == name).unwrap();
        (found.stays_on_host, found.host.as_deref())
    };
    assert_eq!(
        ["in", "out", "dead"].map(home),
        [(true, Some("web1")), (false, None), (true, None)]
    );
    Ok(())
}

#[test]
fn tcp_to_zeromq_to_a_followed_file() -> Result {
    let (folder, address) = (tempfile::tempdir()?, free_address());
    let stages = [
        (
            &*format!("use: tcp, with: {{listen: '{address}', format: csv, fields: [a, b]}}"),
            "use: zeromq, with: {connect: 'ipc://s'}",
        ),
        (
            "use: zeromq, with: {bind: 'ipc://s', format: json, fields: [b]}",
            "use: file, with: {path: log}",
        ),
        ("use: file, with: {path: log, follow: true}", "use: zeromq, with: {bind: 'ipc://t'}"),
    ]
    .map(|(spout, sink)| load(&folder, spout, sink)?.start());
    let _workers = stages.into_iter().collect::<Result<Vec<_>>>()?;
    until("it listens", || {
        std::net::TcpStream::connect(&address)
            .and_then(|mut it| it.write_all(b"b;a\nx;1\ny;2\n"))
            .is_ok()
    });
    let end = format!("ipc://{}/t", folder.path().display());
    assert_eq!(Peer::receiving("PULL", "connect", &end, 2).messages(), ["x", "y"]);
    until("the position is saved", || folder.path().join(".squall/test/in.json").exists());
    Ok(())
}

#[test]
fn neither_totals_nor_infinity_reach_a_json_file() -> Result {
    let folder = tempfile::tempdir()?;
    fs::write(folder.path().join("in.csv"), "b,a\nx,inf\ny,1\nTotal,1\n")?;
    let spout = "use: file, with: {path: in.csv, fields: [a], types: {a: float}, totals: skip}";
    let mut topology = load(&folder, spout, "use: file, with: {path: out.jsonl}")?;
    topology.set(squall::keys::MAX_TRIES, 1);
    assert!(topology.run().unwrap_err().is::<squall::Inexact>());
    let read = |name| fs::read_to_string(folder.path().join(name));
    assert_eq!(read("out.jsonl")?, "{\"a\":1.0}\n");
    let letters = read("dead.jsonl")?;
    assert!(letters.lines().count() == 1 && letters.contains("cannot hold Infinity"), "{letters}");
    Ok(())
}
