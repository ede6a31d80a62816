//! Every door is shut to a user without credentials.

use std::fs;
use std::io::Write;
use std::net::TcpStream;
use std::os::unix::fs::PermissionsExt;

use squall_drills::{Daemon, Rig, drills, until};

/// Sends one plain request, and returns the way to wait for the reply.
pub fn send(
    address: &str,
    request: &str,
    token: &str,
    length: usize,
    body: &str,
) -> impl FnOnce() -> String + use<> {
    let mut stream = TcpStream::connect(address).unwrap();
    let headers = format!(
        "Host: x\r\nConnection: close\r\nAuthorization: Bearer {token}\r\nContent-Length: {length}"
    );
    stream.write_all(format!("{request} HTTP/1.1\r\n{headers}\r\n\r\n{body}").as_bytes()).unwrap();
    move || std::io::read_to_string(stream).unwrap()
}

/// The token, and the ZooKeeper passwords of nimbus and the supervisors.
pub fn secrets(rig: &Rig) -> [String; 3] {
    let all: serde_json::Value =
        serde_json::from_slice(&fs::read(rig.path("credentials/nimbus.json")).unwrap()).unwrap();
    ["/token", "/login/password", "/supervisor/login/password"]
        .map(|path| all.pointer(path).unwrap().as_str().unwrap().into())
}

#[test]
fn no_call_without_the_token() {
    let rig = Rig::on_loopback(1, "");
    let [token, _, supervisors] = secrets(&rig);
    let (nimbus, supervisor, digest) =
        (rig.nimbus(0).to_string(), format!("{}:7800", rig.host(1)), "0".repeat(64));
    let status = |address: &str, request: &str, token: &str| {
        send(address, request, token, 0, "")()[9..12].to_owned()
    };
    let gets = [
        "nimbus/summary",
        "supervisor/summary",
        "topology/summary",
        "topology/t",
        "topology/t/errors",
        "topology/t/logs/0",
    ];
    let posts = [
        "",
        "/t/activate",
        "/t/deactivate",
        "/t/kill",
        "/t/kill/0",
        "/t/rebalance",
        "/t/rebalance/0",
    ];
    let requests = (gets.map(|route| format!("GET /api/v1/{route}")).into_iter())
        .chain(posts.map(|route| format!("POST /api/v1/topology{route}")))
        .chain([format!("PUT /api/v1/artifacts/{digest}")]);
    for request in requests {
        for wrong in ["", "wrong", &supervisors] {
            assert_eq!(status(&nimbus, &request, wrong), "401", "{request}");
        }
        assert_ne!(status(&nimbus, &request, &token), "401", "{request}");
    }
    let download = format!("GET /api/v1/artifacts/{digest}");
    for (address, request) in [
        (&nimbus, &download[..]),
        (&supervisor, &download),
        (&supervisor, "GET /api/v1/logs/t/6700"),
    ] {
        assert_eq!(status(address, request, ""), "401", "{request}");
        assert_ne!(status(address, request, &supervisors), "401", "{request}");
    }
}

#[test]
fn idle_connections_leave_nimbus_descriptors_for_its_own_work() {
    let rig = Rig::on_loopback(0, "");
    let daemon = rig.as_daemon(Daemon::Nimbus(1), "nimbus");
    let mut limited = rig.command(0, "prlimit");
    limited.arg("--nofile=90").arg(daemon.get_program()).args(daemon.get_args());
    squall_control::os::end_with_parent(limited.stderr(std::process::Stdio::null()));
    let (mut nimbus, address) = (limited.spawn().unwrap(), rig.nimbus(1).to_string());
    until("it stands by", || rig.nimbus_ports().len() == 2);

    let descriptors = || fs::read_dir(format!("/proc/{}/fd", nimbus.id())).unwrap().count();
    let idle = Vec::from_iter((0..100).map(|_| TcpStream::connect(&address).unwrap()));
    let reply = send(&address, "GET /health", "", 0, "");
    until("it has taken its share", || descriptors() > 30);
    for _ in 0..10 {
        rig.squall(&["list"]);
        assert!(descriptors() < 60);
    }
    drop(idle);
    assert!(reply().starts_with("HTTP/1.1 200"), "the one that had to wait is served");
    nimbus.kill().and_then(|()| nimbus.wait()).unwrap();
}

#[test]
fn uploads_are_limited_and_checked() {
    let rig = Rig::on_loopback(0, "nimbus.upload.limit.mb: 1");
    rig.submitting(&[], &[], |arguments| rig.refused(arguments, "limit of 1 MiB"));
    let [token, ..] = secrets(&rig);
    let put = |name: &str, length, body| {
        send(
            &rig.nimbus(0).to_string(),
            &format!("PUT /api/v1/artifacts/{name}"),
            &token,
            length,
            body,
        )()
    };
    assert!(
        put(&"0".repeat(64), 1 << 40, "").starts_with("HTTP/1.1 413"),
        "refused before a byte is sent"
    );
    assert!(put(&"0".repeat(64), 3, "abc").contains("the content has SHA-256 ba7816bf"));
    assert!(put("..%2Fup", 0, "").contains("is not a SHA-256"));
    assert_eq!(
        rig.local_dir(Daemon::Nimbus(0)).join("nimbus/artifacts").read_dir().unwrap().count(),
        0
    );
}

#[test]
fn secrets_appear_in_no_log_process_list_or_reply() {
    let mut rig = Rig::on_loopback(2, "");
    rig.submit(
        &["--workers", "2", "-c", "database.password=secret-setting"],
        &["--build", "secret-argument"],
    );
    let daemons = [Daemon::Nimbus(0), Daemon::Supervisor(1), Daemon::Supervisor(2)];
    let mut public: String =
        daemons.map(|daemon| rig.log(daemon)).concat() + &rig.squall(&["logs", "numbers"]);
    for pid in daemons.map(|daemon| rig.pid(daemon)).into_iter().chain(rig.pids()) {
        public += &["cmdline", "environ"]
            .map(|file| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap())
            .concat();
    }
    for command in [&["list"][..], &["status"], &["status", "numbers"], &["errors", "numbers"]] {
        public += &rig.squall(&[command, &["--json"]].concat());
    }
    for secret in secrets(&rig).iter().map(String::as_str).chain([
        "secret-setting",
        "secret-argument",
        "PRIVATE KEY",
    ]) {
        assert!(!public.contains(secret), "{secret} is showing");
    }
    for private in [
        rig.path("credentials"),
        rig.path("credentials/token"),
        rig.local_dir(daemons[1]).join("supervisor"),
    ] {
        assert_eq!(
            private.metadata().unwrap().permissions().mode() & 0o077,
            0,
            "{}",
            private.display()
        );
    }
}

#[test]
fn between_hosts_there_is_only_tls_from_the_clusters_authority() {
    let Some(mut rig) = crate::across_hosts(2) else { return };
    let pids = drills::begin(&mut rig);
    assert!(rig.squall(&["logs", "numbers"]).contains("[1] "));

    let worker = rig.workers().remove(1);
    let doors = [
        rig.zookeeper().to_string(),
        rig.nimbus(0).to_string(),
        format!("{}:7800", rig.host(1)),
        format!("{}:{}", worker.host, worker.port),
    ];
    let authority = rig.path("credentials/authority.pem");
    crate::zookeeper::outside(
        &rig,
        "tls",
        &[&[authority.display().to_string()][..], &doors].concat(),
    );
    drills::assert_undisturbed(&mut rig, &pids);

    // A nimbus that goes by a name is found as `localhost` too, which is the default seed.
    let mut named = rig.as_daemon(Daemon::Nimbus(1), "nimbus");
    squall_control::os::end_with_parent(
        named.arg("-cstorm.local.hostname=alpha").stderr(std::process::Stdio::null()),
    );
    let mut named = named.spawn().unwrap();
    let seeds = format!("-cnimbus.seeds=[\"localhost:{}\"]", rig.nimbus(1).port);
    squall_drills::until("it points to the leader", || {
        rig.attempt(&["list", &seeds]).status.success()
    });
    named.kill().and_then(|()| named.wait()).unwrap();

    rig.squall(&["init-cluster", "--credentials-only", "-csquall.credentials.dir=other"]);
    rig.refused(&["list", "-csquall.credentials.dir=other"], "certificate");
}

#[test]
fn links_can_be_plain_by_choice() {
    let mut rig = Rig::on_loopback(2, "storm.messaging.netty.tls.enable: false");
    drills::kill_worker(&mut rig);
    let orders = fs::read_to_string(
        rig.local_dir(Daemon::Supervisor(1)).join("supervisor/assignments.json"),
    )
    .unwrap();
    assert!(orders.contains(r#""tunnel":null"#));
}

#[test]
fn daemons_refuse_a_tree_that_is_not_theirs() {
    let rig = Rig::on_loopback(0, "");
    let refused = |setting: &str, expected: &str| {
        for (daemon, command) in
            [(Daemon::Nimbus(1), "nimbus"), (Daemon::Supervisor(1), "supervisor")]
        {
            let output = rig.as_daemon(daemon, command).arg(setting).output().unwrap();
            let message = String::from_utf8_lossy(&output.stderr);
            assert!(output.status.code() == Some(1) && message.contains(expected), "{message}");
        }
    };
    refused("-cstorm.zookeeper.root=/elsewhere", "run `squall init-cluster` first");
    rig.refused(
        &["init-cluster", "-csquall.credentials.dir=other"],
        "belongs to other credentials",
    );
    refused("-csquall.credentials.dir=other", "belongs to other credentials");
    crate::zookeeper::outside(&rig, "open_up", &[]);
    refused("-cstorm.zookeeper.root=/squall", "the ACL of /squall/assignments");
}
