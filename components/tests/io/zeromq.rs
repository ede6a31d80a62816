//! ZeroMQ against pyzmq, on loopback and on sockets in a folder.

use std::io::{BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;
use std::process::{Child, Command, Stdio};

use squall::testing::feed;
use squall::{Result, Topology, keys};
use squall_components::{Bytes, Endpoint, IterSpout, Json, Text, ZeroMqSink, ZeroMqSpout};

use crate::{Order, Tap, free_address, numbers, order, until};

pub struct Peer(Child);

impl Peer {
    fn start(arguments: &[&str]) -> Self {
        let here = env!("CARGO_MANIFEST_DIR");
        let mut python = Command::new(format!("{here}/../target/venv/bin/python"));
        python.arg(format!("{here}/tests/io/peer.py")).args(arguments);
        Self(
            python.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("run tests/install"),
        )
    }

    /// Returns when all has left.
    pub fn send(kind: &str, how: &str, address: &str, lines: impl AsRef<[u8]>) {
        let mut peer = Self::start(&[kind, how, address]);
        peer.0.stdin.take().unwrap().write_all(lines.as_ref()).unwrap();
        assert!(peer.0.wait().unwrap().success());
    }

    pub fn receiving(kind: &str, how: &str, address: &str, count: usize) -> Self {
        Self::start(&[kind, how, address, &count.to_string()])
    }

    pub fn messages(mut self) -> Vec<String> {
        BufReader::new(self.0.stdout.take().unwrap()).lines().map(|it| it.unwrap()).collect()
    }
}

impl Drop for Peer {
    fn drop(&mut self) {
        let _ = self.0.kill().and_then(|()| self.0.wait());
    }
}

fn tcp() -> String {
    format!("tcp://{}", free_address())
}

/// Our end and the peer's, in each direction and on each transport.
fn meetings(folder: &tempfile::TempDir) -> [(Endpoint, &'static str, String); 4] {
    let ipc = |name| format!("ipc://{}/{name}", folder.path().display());
    let ours = |address: String| (Endpoint::bind(&address), "connect", address);
    let theirs = |address: String| (Endpoint::connect(&address), "bind", address);
    [ours(tcp()), theirs(tcp()), ours(ipc("a")), theirs(ipc("b"))]
}

#[test]
fn pull_gets_every_message_in_order_also_after_its_peer_restarts() -> Result {
    let folder = tempfile::tempdir()?;
    for (endpoint, how, address) in meetings(&folder) {
        let mut topology = Topology::new("test");
        let messages =
            Tap::on(&topology.spout("in", move || ZeroMqSpout::pull(endpoint.clone())), "out");
        let _worker = topology.start()?;
        for expected in [numbers(0..20_000), numbers(0..3)] {
            Peer::send("PUSH", how, &address, expected.join("\n"));
            assert!(messages.take(expected.len()) == expected, "{how} {address}");
        }
    }
    assert_eq!(folder.path().join("a").metadata()?.permissions().mode() & 0o777, 0o600);
    Ok(())
}

#[test]
fn a_finite_push_run_ends_only_when_all_has_left() -> Result {
    let folder = tempfile::tempdir()?;
    for (endpoint, how, address) in meetings(&folder) {
        let peer = Peer::receiving("PULL", how, &address, 20_000);
        let messages = std::thread::spawn(|| peer.messages());
        let mut topology = Topology::new("test");
        let source = topology.spout("in", || IterSpout::new(0..20_000_u32));
        topology
            .bolt("out", move || ZeroMqSink::push(endpoint.clone(), Text::new()))
            .shuffle(&source);
        topology.run()?;
        assert!(messages.join().unwrap() == numbers(0..20_000), "{how} {address}");
    }
    Ok(())
}

#[test]
fn push_acks_nothing_while_its_peer_is_away() -> Result {
    let (address, mut topology) = (tcp(), Topology::new("test"));
    let (endpoint, (input, source)) =
        (Endpoint::connect(&address), feed::<Order>(&mut topology, "in"));
    topology.bolt("out", move || ZeroMqSink::push(endpoint.clone(), Json::new())).shuffle(&source);
    let worker = topology.start()?;
    for id in 0..2 {
        input.send(order(id, "tea", None));
        until("the sink has it", || worker.metrics().of("out").executed > id.into());
        assert_eq!(input.acked(), id as usize);
        let expected = format!(r#"{{"order_id":{id},"item":"tea","price":null}}"#);
        assert_eq!(Peer::receiving("PULL", "bind", &address, 1).messages(), [expected]);
        until("it is acked", || input.acked() > id as usize);
    }
    Ok(())
}

#[test]
fn sub_gets_its_topics() -> Result {
    let (address, mut topology) = (tcp(), Topology::new("test"));
    let endpoint = Endpoint::connect(&address);
    let spout = move || ZeroMqSpout::subscribe(endpoint.clone(), ["a"]).format(Bytes);
    let messages = Tap::on(&topology.spout("in", spout).tasks(2), "out");
    let _worker = topology.start()?;
    for _ in 0..2 {
        Peer::send("XPUB", "bind", &address, b"b\tnot this\na\t\xff\x00\nalone\n");
        assert_eq!(messages.take(2), [&b"\xff\x00"[..], b"alone"]);
    }
    Ok(())
}

#[test]
fn pub_sends_the_topic_first_and_its_last_messages_before_it_ends() -> Result {
    let (address, mut topology) = (tcp(), Topology::new("test"));
    let (endpoint, (input, source)) =
        (Endpoint::bind(&address), feed::<String>(&mut topology, "in"));
    let sink = move || ZeroMqSink::publish(endpoint.clone(), "news", Text::new());
    topology.bolt("out", sink).shuffle(&source);
    let worker = topology.start()?;

    let mut peer = Peer::receiving("SUB", "connect", &address, usize::MAX);
    let (output, (sender, heard)) = (peer.0.stdout.take().unwrap(), std::sync::mpsc::channel());
    std::thread::spawn(move || {
        BufReader::new(output).lines().try_for_each(|it| sender.send(it.ok()?).ok())
    });
    until("it has subscribed", || {
        input.send("hello");
        heard.try_recv().is_ok()
    });
    numbers(0..500).iter().for_each(|number| input.send(number));
    input.end();
    worker.wait()?;
    let rest = std::iter::from_fn(|| heard.recv_timeout(crate::PATIENCE).ok());
    let rest = rest.filter(|message| message != "news\thello").take(500);
    assert!(rest.eq((0..500).map(|number| format!("news\t{number}"))));
    Ok(())
}

#[test]
fn bad_messages_are_dead_letters_and_a_bad_peer_is_dropped() -> Result {
    let (address, mut topology) = (tcp(), Topology::new("test"));
    let endpoint = Endpoint::bind(&address);
    let spout = topology.spout("in", move || ZeroMqSpout::pull(endpoint.clone()));
    let spout = spout.set(keys::MAX_TUPLE_BYTES, 1000);
    let (good, bad) = (Tap::on(&spout, "good"), Tap::on(&spout.dead_letters(), "bad"));
    let _worker = topology.start()?;

    let lines = [&b"two\tparts\n\xff\n"[..], &vec![b'x'; 5 << 20], b"\nfine\n"].concat();
    Peer::send("PUSH", "connect", &address, lines);
    assert_eq!(good.take(1), ["fine"]);
    let expected = [
        "message 1: the message has 2 parts",
        "message 2: the line is not UTF-8 at byte 1",
        "message 3: the message is over the limit of 1000 bytes (topology.max.tuple.bytes)",
    ];
    let letters = bad.take(3).into_iter().map(|it| format!("{}: {}", it.origin, it.error));
    assert_eq!(Vec::from_iter(letters), expected.map(|it| format!("{address}, {it}")));

    // Someone who takes it for a port of lines. Their text reads as a frame of exabytes.
    let mut stranger = TcpStream::connect(&address["tcp://".len()..])?;
    stranger.write_all(&[b'c'; 200])?;
    let _ = stranger.read_to_end(&mut Vec::new());
    Peer::send("PUSH", "connect", &address, "still fine");
    assert_eq!(good.take(1), ["still fine"]);
    Ok(())
}

#[test]
fn an_open_or_malformed_endpoint_is_refused() {
    for (address, expected) in [
        ("tcp://*:9000", "can be reached from other hosts"),
        ("localhost:9000", "is not tcp://HOST:PORT or ipc://PATH"),
        ("tcp://localhost", "is not tcp://HOST:PORT or ipc://PATH"),
    ] {
        let mut topology = Topology::new("test");
        topology.spout("in", move || ZeroMqSpout::pull(Endpoint::bind(address)));
        let error = topology.run().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}
