//! TCP lines, on loopback.

use std::io::{ErrorKind, Write};
use std::net::TcpStream;
use std::time::Duration;

use squall::{Result, Topology, keys};
use squall_components::{Json, TcpSpout};

use crate::{Order, Tap, free_address, numbers, order, until};

pub fn connect(address: &str) -> TcpStream {
    let mut stream = None;
    until("it listens", || {
        stream = TcpStream::connect(address).ok();
        stream.is_some()
    });
    stream.unwrap()
}

#[test]
fn the_lines_of_clients_never_mix_and_keep_their_order() -> Result {
    let (address, mut topology) = (free_address(), Topology::new("test"));
    let listen = address.clone();
    let lines = Tap::on(&topology.spout("in", move || TcpSpout::new(&listen)).tasks(2), "out");
    let _worker = topology.start()?;

    let (mut slow, mut fast) = (connect(&address), connect(&address));
    slow.write_all(b"half a l")?;
    fast.write_all((numbers(0..50_000).join("\r\n") + "\r\n").as_bytes())?;
    assert!(lines.take(50_000) == numbers(0..50_000));
    slow.write_all(b"ine\nno line end")?;
    drop(slow);
    assert_eq!(lines.take(2), ["half a line", "no line end"]);

    // More than it serves at a time.
    for line in numbers(0..600) {
        connect(&address).write_all(line.as_bytes())?;
        assert_eq!(lines.take(1), [line]);
    }
    Ok(())
}

#[test]
fn a_bad_line_is_a_dead_letter_and_its_client_goes_on() -> Result {
    let (address, mut topology) = (free_address(), Topology::new("test"));
    let listen = address.clone();
    let spout = move || TcpSpout::new(&listen).format(Json::<Order>::new());
    let spout = topology.spout("in", spout).set(keys::MAX_TUPLE_BYTES, 100);
    let (good, bad) = (Tap::on(&spout, "good"), Tap::on(&spout.dead_letters(), "bad"));
    let _worker = topology.start()?;

    let mut client = connect(&address);
    client.write_all(format!("nonsense\n{}\n", "x".repeat(1 << 20)).as_bytes())?;
    client.write_all(b"{\"order_id\": 1, \"item\": \"tea\"}\n")?;
    assert_eq!(good.take(1), [order(1, "tea", None)]);
    let (letters, own) = (bad.take(2), client.local_addr()?);
    assert_eq!(
        (&letters[0].origin, &letters[0].bytes[..]),
        (&format!("{own}:1"), &b"nonsense"[..])
    );
    assert!(letters[1].error.contains("over the limit of 100 bytes"), "{}", letters[1]);
    Ok(())
}

#[test]
fn no_number_of_bad_lines_stops_the_run() -> Result {
    let (address, mut topology) = (free_address(), Topology::new("test"));
    let listen = address.clone();
    let lines = Tap::on(&topology.spout("in", move || TcpSpout::new(&listen)), "out");
    let worker = topology.start()?;
    connect(&address).write_all(&[&b"\xe9\n".repeat(100_001)[..], b"good\n"].concat())?;
    assert_eq!(lines.take(1), ["good"]);
    until("all are counted", || worker.metrics().of("in").errors == 100_001);
    assert!(!worker.is_over());
    Ok(())
}

#[test]
fn a_client_is_held_back_while_nothing_is_read() -> Result {
    let (address, mut topology) = (free_address(), Topology::new("test"));
    let listen = address.clone();
    let lines = Tap::on(&topology.spout("in", move || TcpSpout::new(&listen)), "out");
    let worker = topology.start()?;
    let (mut client, line) = (connect(&address), "x".repeat(999) + "\n");
    worker.deactivate();
    until("it is paused", || !worker.metrics().total().active);

    client.set_write_timeout(Some(Duration::from_millis(200)))?;
    let sent =
        (0..100_000).find_map(|count| Some((count, client.write_all(line.as_bytes()).err()?)));
    let (count, error) = sent.expect("100 MB are more than the kernel holds");
    assert_eq!(error.kind(), ErrorKind::WouldBlock);
    worker.activate();
    assert_eq!(lines.take(count).len(), count);
    Ok(())
}

#[test]
fn an_open_or_taken_address_is_refused() -> Result {
    let taken = std::net::TcpListener::bind("127.0.0.1:0")?;
    for (address, expected) in [
        ("0.0.0.0:9000".into(), "can be reached from other hosts"),
        ("*:9000".into(), "can be reached from other hosts"),
        ("127.0.0.1".into(), "cannot listen on 127.0.0.1: invalid socket address"),
        (taken.local_addr()?.port().to_string(), "Address already in use"),
    ] {
        let mut topology = Topology::new("test");
        topology.spout("in", move || TcpSpout::new(&address));
        let error = topology.run().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
    Ok(())
}
