//! A real Kafka broker on loopback, from the jars that `tests/install kafka` fetches.

use std::fs::{self, File};
use std::net::TcpListener;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::time::{Duration, Instant};

use rdkafka::ClientConfig;
use rdkafka::admin::{
    AdminClient, AdminOptions, AlterConfig, NewTopic, ResourceSpecifier, TopicReplication,
};
use rdkafka::client::DefaultClientContext;

/// The password of the user `squall`, for PLAIN and for SCRAM-SHA-512.
pub const PASSWORD: &str = "open-sesame-4711";
const PATIENCE: Duration = Duration::from_secs(90);
const JARS: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../../target/kafka");

/// A broker that is its own controller. It and its files go when this process does, however it ends.
pub struct Broker {
    /// Its address without any security.
    pub plain: String,
    /// Its address for TLS, which wants a certificate from the client too.
    pub tls: String,
    /// Its address for SASL inside TLS.
    pub sasl: String,
    directory: PathBuf,
    java_options: &'static [&'static str],
    server: Option<Child>,
    _cleaner: Child,
}

impl Broker {
    /// Starts one, and waits until it serves.
    pub fn start(java_options: &'static [&'static str]) -> Self {
        assert!(fs::exists(JARS).unwrap(), "Kafka is missing: run `tests/install kafka`");
        let directory = tempfile::tempdir().unwrap().keep();
        // Ports below those that the system hands out stay free during a restart.
        let free = || TcpListener::bind(("127.0.0.1", fastrand::u16(20_000..32_000))).ok();
        let listeners = [(); 4].map(|()| std::iter::repeat_with(free).flatten().next().unwrap());
        let [plain, tls, sasl, controller] = listeners.map(|it| it.local_addr().unwrap());
        let settings = format!(
            "{}controller.quorum.voters=1@{controller}\n\
             listeners=PLAINTEXT://{plain},SSL://{tls},SASL_SSL://{sasl},CONTROLLER://{controller}\n\
             listener.name.sasl_ssl.plain.sasl.jaas.config=\
             org.apache.kafka.common.security.plain.PlainLoginModule required \
             user_squall=\"{PASSWORD}\";\n",
            include_str!("server.properties")
        );
        fs::write(directory.join("server.properties"), settings).unwrap();

        let mut cleaner = Command::new("sh");
        cleaner.args(["-c", "trap '' INT; read _; sleep 1; rm -rf \"$0\""]).arg(&directory);
        let mut broker = Self {
            plain: plain.to_string(),
            tls: tls.to_string(),
            sasl: sasl.to_string(),
            _cleaner: quietly(&mut cleaner),
            directory,
            java_options,
            server: None,
        };
        let key = "-x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=broker";
        let format =
            "kafka.tools.StorageTool format -c server.properties -t squall-test-cluster-AA";
        let user = format!("'SCRAM-SHA-512=[name=squall,password={PASSWORD}]'");
        let prepared = broker.shell(&format!(
            "openssl req {key} -addext subjectAltName=IP:127.0.0.1 -keyout key.pem -out cert.pem &&
             cat key.pem cert.pem >keystore.pem && java \"$@\" {format} --add-scram {user}"
        ));
        assert!({ prepared }.status().unwrap().success(), "{}", broker.log());
        broker.revive();
        broker
    }

    /// `cert.pem` or `key.pem`: the broker's own, which it also accepts from clients.
    pub fn file(&self, name: &str) -> String {
        self.directory.join(name).display().to_string()
    }

    /// Ends it as `kill -9` does.
    pub fn kill(&mut self) {
        // Waiting closes the shell's input.
        self.server.take().expect("it runs").wait().unwrap();
    }

    /// Starts it again, with the same files and addresses.
    pub fn revive(&mut self) {
        let script =
            "trap '' INT; java \"$@\" kafka.Kafka server.properties & read _; kill -9 $!; wait";
        self.server = Some(self.shell(script).stdin(Stdio::piped()).spawn().unwrap());
        let began = Instant::now();
        while !self.log().contains("Kafka Server started") {
            assert!(began.elapsed() < PATIENCE, "Kafka did not start:\n{}", self.log());
            std::thread::sleep(Duration::from_millis(50));
        }
    }

    /// Settings for a client of its plain address.
    pub fn client(&self) -> ClientConfig {
        ClientConfig::new().set("bootstrap.servers", &self.plain).clone()
    }

    /// Creates a topic, and waits until it is served.
    pub fn topic(&self, name: &str, partitions: i32, settings: &[(&str, &str)]) {
        let admin: AdminClient<DefaultClientContext> = self.client().create().unwrap();
        let mut topic = NewTopic::new(name, partitions, TopicReplication::Fixed(1));
        topic.config = settings.into();
        let options = AdminOptions::new().operation_timeout(Some(PATIENCE));
        let created = futures_executor::block_on(admin.create_topics([&topic], &options));
        created.unwrap().remove(0).unwrap();
        // The controller answers before the broker serves it.
        let (client, began) = (admin.inner(), Instant::now());
        while (0..partitions).any(|it| client.fetch_watermarks(name, it, PATIENCE).is_err()) {
            assert!(began.elapsed() < PATIENCE, "{name} is not served");
            std::thread::sleep(Duration::from_millis(10));
        }
    }

    /// Gives a topic this setting alone, and waits until it has it.
    pub fn configure(&self, topic: &str, key: &str, value: &str) {
        let admin: AdminClient<DefaultClientContext> = self.client().create().unwrap();
        let change = AlterConfig::new(ResourceSpecifier::Topic(topic)).set(key, value);
        let changed = admin.alter_configs([&change], &AdminOptions::new());
        futures_executor::block_on(changed).unwrap().remove(0).unwrap();
        let began = Instant::now();
        while self.setting(topic, key) != value {
            assert!(began.elapsed() < PATIENCE, "{topic} keeps its {key}");
        }
    }

    /// One of a topic's settings.
    pub fn setting(&self, topic: &str, key: &str) -> String {
        let admin: AdminClient<DefaultClientContext> = self.client().create().unwrap();
        let topics = [ResourceSpecifier::Topic(topic)];
        let asked = admin.describe_configs(&topics, &AdminOptions::new());
        let settings = futures_executor::block_on(asked).unwrap().remove(0).unwrap();
        settings.get(key).unwrap().value.clone().unwrap()
    }

    /// A shell in the broker's directory, with Java's options as its arguments and a new log.
    fn shell(&self, script: &str) -> Command {
        let log = File::create(self.directory.join("log")).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", script, "sh", "-cp", &format!("{JARS}/*")]).args(self.java_options);
        shell.current_dir(&self.directory).stdout(log.try_clone().unwrap()).stderr(log);
        shell
    }

    fn log(&self) -> String {
        String::from_utf8_lossy(&fs::read(self.directory.join("log")).unwrap()).into()
    }
}

fn quietly(command: &mut Command) -> Child {
    command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap()
}
