//! Runs an installed ZooKeeper, for development and tests.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result, bail, ensure};

use crate::nodes::Address;

/// Debian's jar names most of what it needs, but neither all that TLS takes nor a logger.
const DEBIAN_JARS: [&str; 4] = ["zookeeper", "netty-codec", "netty-resolver", "slf4j-simple"];

/// Prepares `directory` for a single ZooKeeper server, and returns the command that runs it. With a
/// `keystore` in PEM it speaks only TLS.
pub fn zookeeper(directory: &Path, address: &Address, keystore: Option<&Path>) -> Result<Command> {
    let mut java = java(directory, "warn")?;
    std::fs::create_dir_all(directory)
        .with_context(|| format!("cannot create {}", directory.display()))?;
    let Address { host, port } = address;
    // Paths are relative to `directory`, which spares them the escaping of Java's properties files.
    let listening = match keystore {
        None => format!("clientPortAddress={host}\nclientPort={port}"),
        Some(keystore) => {
            std::fs::copy(keystore, directory.join("keystore.pem"))?;
            format!(
                "secureClientPortAddress={host}\nsecureClientPort={port}\nssl.keyStore.location=keystore.pem\nssl.clientAuth=none\n\
                 serverCnxnFactory=org.apache.zookeeper.server.NettyServerCnxnFactory"
            )
        }
    };
    let config = format!(
        "tickTime=2000\ndataDir=./data\npreAllocSize=1024\nadmin.enableServer=false\nmaxClientCnxns=0\n{listening}\n"
    );
    std::fs::write(directory.join("zoo.cfg"), config)?;
    java.args(["org.apache.zookeeper.server.ZooKeeperServerMain", "./zoo.cfg"]);
    Ok(java)
}

/// A JVM in `directory` with ZooKeeper on its class path, which lacks only the main class.
pub fn java(directory: &Path, log_level: &str) -> Result<Command> {
    let mut java = Command::new("java");
    java.current_dir(directory).args(["-Xmx256m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]);
    java.arg(format!("-Dorg.slf4j.simpleLogger.defaultLogLevel={log_level}"));
    java.arg("-cp").arg(class_path()?);
    Ok(java)
}

fn class_path() -> Result<PathBuf> {
    if let Some(home) = std::env::var_os("ZOOKEEPER_HOME") {
        let libraries = std::path::absolute(Path::new(&home).join("lib"))?;
        ensure!(
            libraries.is_dir(),
            "ZOOKEEPER_HOME is set, but {} is missing; it should be an unpacked binary release",
            libraries.display()
        );
        return Ok(libraries.join("*"));
    }
    let jars = DEBIAN_JARS.map(|name| format!("/usr/share/java/{name}.jar"));
    if !Path::new(&jars[0]).exists() {
        bail!(
            "ZooKeeper is not installed: run `sudo apt-get install zookeeper`, or unpack a binary release and set ZOOKEEPER_HOME"
        );
    }
    Ok(jars.join(":").into())
}
