//! Calling topologies, over HTTP and by `squall drpc`: local runs, and then a cluster.

use std::fs::{self, File};
use std::io::{Read, Write};
use std::net::TcpStream;
use std::path::Path;
use std::process::{Child, Command, Output};
use std::thread;

use rustix::process::Signal;
use squall_drills::{Daemon, Rig, binary, eventually, signal, until};
use tempfile::TempDir;

/// Where calls go, and the token that they bear.
struct Site {
    address: String,
    token: String,
}

/// A call that is under way.
struct Pending(TcpStream);

impl Site {
    fn of(link: &str) -> Self {
        let (address, token) = link.trim().split_once("/#token=").unwrap();
        Self { address: address.strip_prefix("http://").unwrap().into(), token: token.into() }
    }

    fn send(&self, request: &str, length: usize, body: &[u8]) -> Pending {
        let mut stream = TcpStream::connect(&self.address).unwrap();
        let head = format!(
            "{request} HTTP/1.1\r\nHost: squall\r\nAuthorization: Bearer {}\r\n\
             Connection: close\r\nContent-Length: {length}\r\n\r\n",
            self.token
        );
        stream.write_all(&[head.as_bytes(), body].concat()).unwrap();
        Pending(stream)
    }

    fn begin(&self, function: &str, arguments: impl AsRef<[u8]>) -> Pending {
        self.send(&format!("POST /drpc/{function}"), arguments.as_ref().len(), arguments.as_ref())
    }

    #[track_caller]
    fn call(&self, function: &str, arguments: &str) -> String {
        self.begin(function, arguments).result()
    }

    #[track_caller]
    fn get(&self, path: &str) -> String {
        self.send(&format!("GET /drpc/{path}"), 0, b"").result()
    }
}

impl Pending {
    fn reply(mut self) -> (u16, String) {
        let mut reply = String::new();
        self.0.read_to_string(&mut reply).unwrap();
        (reply[9..12].parse().unwrap(), reply.split_once("\r\n\r\n").unwrap().1.into())
    }

    #[track_caller]
    fn result(self) -> String {
        let (status, body) = self.reply();
        assert_eq!(status, 200, "{body}");
        body
    }

    #[track_caller]
    fn gets(self, expected: u16, why: &str) {
        let (status, body) = self.reply();
        assert_eq!(status, expected, "{body}");
        let refusal: serde_json::Value = serde_json::from_str(&body).unwrap();
        assert!(refusal["errorMessage"].as_str().unwrap().contains(why), "{body}");
    }
}

struct Local {
    site: Site,
    link: String,
    process: Child,
    folder: TempDir,
}

impl Local {
    fn start(program: &str, arguments: &str) -> Self {
        let folder = TempDir::new().unwrap();
        let log = File::create(folder.path().join("log")).unwrap();
        let mut command = Command::new(binary(program));
        command.args(arguments.split_whitespace()).arg("--ui").env("XDG_STATE_HOME", folder.path());
        let process = command.stdout(log.try_clone().unwrap()).stderr(log).spawn().unwrap();
        let link = eventually("the link is printed", || {
            let log = fs::read_to_string(folder.path().join("log")).unwrap();
            Some(log.split_once("web UI: ")?.1.split_once('\n')?.0.to_owned())
        });
        let local = Self { site: Site::of(&link), link, process, folder };
        until("it is healthy", || local.site.send("GET /health", 0, b"").reply().0 == 200);
        local
    }

    fn log(&self) -> String {
        fs::read_to_string(self.folder.path().join("log")).unwrap()
    }

    fn drpc(&self, arguments: &[&str]) -> Output {
        let mut command = Command::new(binary("squall"));
        command.arg("drpc").args(arguments).env("SQUALL_LINK", &self.link).output().unwrap()
    }

    fn stop(&mut self) -> Option<i32> {
        signal(self.process.id(), Signal::INT);
        self.process.wait().unwrap().code()
    }
}

impl Drop for Local {
    fn drop(&mut self) {
        let _ = self.process.kill().and_then(|()| self.process.wait());
        // Shown if the test fails.
        println!("{}", self.log());
    }
}

/// What holds wherever `functions` runs. No timeout comes to the rescue of these calls.
fn check_calls(site: &Site) {
    assert_eq!(site.get("act/a%20b/%C3%BC"), "a b/ü");
    assert_eq!([site.get("act"), site.get("act/")], ["", ""]);
    let longest = "\"<ü>\\\n\0".repeat(1 << 17);
    assert!(site.call("act", &longest) == longest);
    assert_eq!([site.call("sum", "[1, 2, 39]"), site.call("sum", "[]")], ["[42]", "[0]"]);
    thread::scope(|scope| {
        for caller in 0..8 {
            scope.spawn(move || {
                for number in (20..45).map(|it| it + 100 * caller) {
                    assert_eq!(site.call("act", &number.to_string()), number.to_string());
                    let sum = site.call("sum", &format!("{:?}", [number; 100]));
                    assert_eq!(sum, format!("[{number}00]"));
                }
            });
        }
    });

    site.begin("act", "fail").gets(400, "actor: as ordered");
    site.begin("act", b"\xff").gets(400, "UTF-8");
    site.begin("sum", "[1, two]").gets(400, "column 6");
    site.begin("nothing", "").gets(404, "\"nothing\"");
    site.send("POST /drpc/act", (1 << 20) + 1, b"").gets(413, "1048576 bytes");
    let stranger = Site { address: site.address.clone(), token: "guess".into() };
    stranger.begin("act", "").gets(401, "token");
    stranger.begin("nothing", "").gets(401, "token");
}

const PATIENT: &str = "-c topology.message.timeout.secs=1000";

#[test]
fn a_local_run_answers_calls_with_any_number_of_workers() {
    for flags in ["--workers 1", "--workers 3", "--workers 2 --stateful"] {
        let mut run = Local::start("functions", &format!("{PATIENT} {flags}"));
        check_calls(&run.site);
        assert_eq!(run.drpc(&["act", "-7"]).stdout, b"-7\n");
        let failed = run.drpc(&["act", "fail"]);
        assert_eq!(failed.status.code(), Some(1));
        assert_eq!(failed.stderr, b"error: actor: as ordered\n");
        assert_eq!(run.stop(), Some(0));
    }
}

#[test]
fn calls_past_the_queue_are_turned_away_even_if_their_callers_have_left() {
    let run = Local::start("functions", &format!("{PATIENT} -c drpc.queue.size=2"));
    let mut held = Vec::new();
    until("the queue is full", || {
        held.push(run.site.begin("act", "hold"));
        // By the time of this answer, the calls before it have been passed on.
        assert_eq!(run.site.call("sum", "[4]"), "[4]");
        held.len() >= 8 && run.site.begin("act", "").reply().0 == 429
    });
    drop(held);
    run.site.begin("act", vec![b'x'; 1 << 20]).gets(429, "drpc.queue.size");
    assert_eq!(run.site.call("sum", "[4]"), "[4]");
}

#[test]
fn a_bad_or_slow_call_neither_rolls_back_nor_holds_up_a_checkpoint() {
    let flags = "--stateful -c topology.state.checkpoint.interval.ms";
    let run =
        Local::start("functions", &format!("{flags}=1000000 -c topology.message.timeout.secs=3"));
    assert_eq!(run.site.call("act", "count"), "1");
    let (held, forgotten) = (run.site.begin("act", "hold"), run.site.begin("act", "forget"));
    run.site.begin("act", "fail").gets(400, "as ordered");
    held.gets(504, "");
    forgotten.gets(504, "none was returned");
    assert_eq!([run.site.call("act", "count"), run.site.call("act", "commits")], ["2", "0"]);

    let run = Local::start("functions", &format!("{flags}=20 {PATIENT}"));
    let _held = run.site.begin("act", "hold");
    until("it is held", || run.site.call("act", "held") == "1");
    let commits = || run.site.call("act", "commits").parse::<u64>().unwrap();
    let before = commits();
    until("checkpoints go on", || run.site.call("act", "count") != "0" && commits() > before + 3);
    assert_eq!(run.site.call("act", "held"), "1");
}

#[test]
fn a_gatherer_that_has_lost_parts_gives_no_result() {
    for (flags, status, why) in
        [("", 400, "lost the call's parts"), ("--stateful", 503, "rolled back")]
    {
        let run = Local::start("functions", &format!("{PATIENT} {flags}"));
        let open = run.site.begin("sum", "[5, 0]");
        until("its parts are in", || run.log().contains("a call is being gathered"));
        // A whole call in between, so that those parts are acked before the panic.
        assert_eq!(run.site.call("sum", "[1]"), "[1]");
        assert_ne!(run.site.begin("sum", "[13]").reply().0, 200);
        until("it is back", || run.site.begin("sum", "[]").reply().1 == "[0]");
        open.gets(status, why);
    }
}

#[test]
fn the_example_counts_each_follower_once() {
    let run = Local::start("examples/reach", "--workers 2");
    // All but the 800 numbers up to 3,000 that have none of the factors 2, 3 and 5.
    assert_eq!(run.site.get("reach/squall.example/launch"), "2200");
    assert_eq!(run.drpc(&["reach", "squall.example/docs"]).stdout, b"428\n");
    assert_eq!(run.site.call("reach", "squall.example/unknown"), "0");
    run.site.begin("reach", "launch").gets(400, "is not a link");
}

#[test]
fn scripts_get_the_fields_of_storm() {
    let file = Path::new(env!("CARGO_MANIFEST_DIR")).join("drpc/topology.yaml");
    let run = Local::start("squall", &format!("run {} --workers 2", file.display()));
    let mut lengths: Vec<u32> =
        serde_json::from_str(&run.site.call("word%20lengths", "a squall rises")).unwrap();
    lengths.sort();
    assert_eq!(lengths, [1, 5, 6]);
    assert_eq!(run.drpc(&["word lengths"]).stdout, b"[]\n");
    assert_eq!(run.drpc(&["word lengths", "one ! two"]).status.code(), Some(1));
}

fn call_token(rig: &Rig) -> String {
    fs::read_to_string(rig.path("credentials/call-token")).unwrap()
}

#[test]
fn calls_cross_hosts_over_tls_with_only_the_call_token() {
    let Some(rig) = crate::across_hosts(2) else { return };
    rig.squall(&["submit", binary("functions").to_str().unwrap(), "--workers", "2"]);
    fs::remove_file(rig.path("credentials/token")).unwrap();
    rig.refused(&["kill", "functions"], "credentials/token");
    assert_eq!(rig.squall(&["drpc", "sum", "[1, 2]"]), "[3]\n");
    rig.refused(&["drpc", "act", "fail"], "as ordered");

    // It spans many records of TLS, on the way to nimbus and in the tunnel to the supervisor.
    let longest = "0123456789abcdef".repeat(1 << 16);
    fs::write(rig.path("arguments"), &longest).unwrap();
    let mut curl = rig.command(1, "curl");
    curl.args(["-sS", "--noproxy", "*", "--cacert"]).arg(rig.path("credentials/authority.pem"));
    curl.args(["--oauth2-bearer", &call_token(&rig), "--data-binary", "@-"]);
    curl.arg(format!("https://{}/drpc/act", rig.nimbus(0)));
    let output = curl.stdin(File::open(rig.path("arguments")).unwrap()).output().unwrap();
    assert!(output.stdout == longest.as_bytes(), "{}", String::from_utf8_lossy(&output.stderr));
}

#[test]
fn a_cluster_answers_calls_through_its_changes() {
    let mut rig = Rig::on_loopback(2, "");
    let (job, site) = (binary("functions"), Site::of(&rig.squall(&["ui"])));
    let submit = ["submit", job.to_str().unwrap(), "--workers", "2"];
    rig.squall(&submit);
    check_calls(&site);
    assert_eq!(rig.squall(&["drpc", "sum", "[1, 2]"]), "[3]\n");
    rig.refused(&["drpc", "nothing"], "no topology has the function");
    Site::of(&rig.squall(&["ui", "--read-only"])).begin("act", "").gets(403, "only reads");
    let caller = Site { address: site.address.clone(), token: call_token(&rig) };
    assert_eq!(caller.call("sum", "[4]"), "[4]");
    for request in [
        "POST /api/v1/topology",
        "POST /api/v1/topology/functions/kill",
        "GET /api/v1/topology/functions",
        "GET /metrics",
    ] {
        caller.send(request, 0, b"").gets(403, "only calls");
    }

    rig.squall(&["deactivate", "functions"]);
    site.begin("act", "").gets(503, "not active");
    rig.squall(&["activate", "functions"]);
    assert_eq!(site.call("act", "count"), "1");
    rig.squall(&[&submit[..], &["--replace"]].concat());
    until("the new build answers", || site.begin("act", "count").reply() == (200, "1".into()));

    let held = site.begin("act", "hold");
    until("it is held", || site.call("act", "held") == "1");
    for supervisor in [1, 2].map(Daemon::Supervisor) {
        rig.kill(supervisor);
        rig.start(supervisor);
    }
    held.gets(503, "before it had answered");
    until("calls get through again", || site.begin("act", "held").reply() == (200, "1".into()));

    rig.squall(&["kill", "functions", "-w", "0"]);
    until("the function is gone", || site.begin("act", "").reply().0 == 404);
}
