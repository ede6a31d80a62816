//! Checkpoints in a real MinIO, on loopback.

use std::fs;
use std::net::TcpListener;
use std::process::{Child, Command};

use squall_drills::{Daemon, Rig, until};
use tempfile::TempDir;

use crate::tally::{Tally, workers};

const STORE: &str = "s3://bucket/some/prefix";
const PASSWORD: &str = "only-for-this-test";

struct Minio {
    server: Child,
    address: String,
    folder: TempDir,
}

impl Minio {
    fn start() -> Self {
        let folder = TempDir::new().unwrap();
        fs::create_dir_all(folder.path().join("data/bucket")).unwrap();
        // An address of its own, so that the port stays free.
        let host = format!("127.{}.{}.1", fastrand::u8(1..), fastrand::u8(..));
        let address = TcpListener::bind((host, 0)).unwrap().local_addr().unwrap().to_string();
        let program = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/minio/bin/minio");
        let mut server = Command::new(program);
        server.args(["server", "--address", &address]).arg(folder.path().join("data"));
        server.envs([("MINIO_ROOT_USER", "squall"), ("MINIO_ROOT_PASSWORD", PASSWORD)]);
        // Or it would look for updates on the internet.
        server.envs([("MINIO_UPDATE", "off"), ("MINIO_BROWSER", "off")]).env("HOME", folder.path());
        let log = fs::File::create(folder.path().join("log")).unwrap();
        squall_control::os::end_with_parent(server.stdout(log.try_clone().unwrap()).stderr(log));
        let this = Self { server: server.spawn().unwrap(), address, folder };
        until("MinIO is up", || {
            fs::read_to_string(this.folder.path().join("log")).unwrap().contains("API: ")
        });
        this
    }

    /// With these, a client has no reason to ask any other host.
    fn environment(&self, password: &str) -> Vec<(&'static str, String)> {
        let endpoint = format!("http://{}", self.address);
        let mut variables = vec![("AWS_ALLOW_HTTP", "true"), ("AWS_ACCESS_KEY_ID", "squall")];
        variables.extend([("AWS_SECRET_ACCESS_KEY", password), ("NO_PROXY", "*")]);
        let names = ["AWS_ENDPOINT", "AWS_ENDPOINT_URL", "AWS_ENDPOINT_URL_S3"];
        variables.extend(names.map(|name| (name, &endpoint[..])));
        variables.into_iter().map(|(name, value)| (name, value.into())).collect()
    }

    fn objects(&self, folder: &str) -> usize {
        let folder = self.folder.path().join("data/bucket/some/prefix").join(folder);
        fs::read_dir(folder).map_or(0, Iterator::count)
    }
}

impl Drop for Minio {
    fn drop(&mut self) {
        let _ = self.server.kill().and_then(|()| self.server.wait());
    }
}

#[test]
fn a_local_run_resumes_from_s3_and_empties_it() {
    let (minio, mut tally) = (Minio::start(), Tally::new());
    let store = format!("-ctopology.state.store={STORE}");
    tally.environment = minio.environment("the-wrong-one");
    tally.start(&[&store]).ends(1, "SignatureDoesNotMatch");
    tally.environment = minio.environment(PASSWORD);
    tally.start(&["-ctopology.state.store=s3://missing"]).ends(1, "NoSuchBucket");

    let run = tally.start(&[&store]);
    tally.harass(|| run.workers());
    tally.expect_counts();
    drop(run);
    assert!((1..40).contains(&minio.objects("tally")));
    tally.feed(3000);
    tally.end_input();
    tally.start(&[&store]).ends(0, "resuming");
    tally.expect_all();
    assert_eq!(minio.objects("tally"), 0);
}

#[test]
fn a_cluster_keeps_state_in_s3_and_forgets_old_topologies() {
    let (minio, mut tally) = (Minio::start(), Tally::new());
    let mut rig = Rig::on_loopback(0, &format!("squall.state.store: {STORE}"));
    rig.environment = minio.environment(PASSWORD);
    rig.start(Daemon::Supervisor(1));
    rig.await_supervisors(1);
    for _ in 0..3 {
        let mut earlier = Tally::new();
        earlier.submit(&rig, &["--workers=1"]);
        earlier.feed(10);
        earlier.expect_counts();
        rig.squall(&["kill", "tally"]);
    }
    tally.submit(&rig, &[]);
    tally.feed(3000);
    tally.expect_counts();
    squall_drills::signal(workers(&rig)[0], squall_drills::Signal::KILL);
    tally.feed(3000);
    rig.squall(&["kill", "tally"]);
    tally.submit(&rig, &["--resume"]);
    tally.end_input();
    tally.expect_all();
    assert_eq!(minio.objects(""), 3);
}
