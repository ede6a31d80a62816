//! Finds out what a job's executable is, and what topology it builds.

use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use squall_control::launch::{DESCRIBE_FLAG, Description, Handover, Question};
use squall_control::nodes::platform;

const DESCRIBE_LIMIT: Duration = Duration::from_secs(60);

/// The platform that an executable with this beginning is for, named as [`platform`] does.
fn platform_of(header: &[u8]) -> Option<String> {
    Some(match *header {
        [0x7f, b'E', b'L', b'F', ..] => match header.get(18..20)? {
            [3, 0] => "linux-x86".into(),
            [40, 0] => "linux-arm".into(),
            [62, 0] => "linux-x86_64".into(),
            [183, 0] => "linux-aarch64".into(),
            [243, 0] => "linux-riscv64".into(),
            machine => format!("an ELF machine of type {machine:02x?}"),
        },
        [0xcf, 0xfa, 0xed, 0xfe, 7, ..] => "macos-x86_64".into(),
        [0xcf, 0xfa, 0xed, 0xfe, 12, ..] => "macos-aarch64".into(),
        [b'M', b'Z', ..] => "windows".into(),
        _ => return None,
    })
}

/// Runs the job, in `folder` if given, just far enough to have it describe its topology.
pub async fn describe(
    job: &Path,
    question: &Question,
    folder: Option<&Path>,
) -> Result<Description> {
    let name = job.display();
    let mut header = Vec::new();
    let read = std::fs::File::open(job).and_then(|file| file.take(20).read_to_end(&mut header));
    read.with_context(|| format!("cannot read {name}"))?;
    match platform_of(&header) {
        None => bail!(
            "{name} is not an executable; submit a .yaml file, or the program that `cargo build --release` made"
        ),
        Some(other) if other != platform() => {
            bail!(
                "{name} is built for {other}, and this host is {}; submit from a host like the supervisors, with a build for them",
                platform()
            )
        }
        Some(_) => {}
    }

    let directory =
        tempfile::Builder::new().permissions(std::fs::Permissions::from_mode(0o700)).tempdir()?;
    question.write(directory.path())?;
    let mut command = tokio::process::Command::new(std::path::absolute(job)?);
    command
        .arg(DESCRIBE_FLAG)
        .arg(directory.path())
        .current_dir(folder.unwrap_or(".".as_ref()))
        .stdin(Stdio::null())
        .kill_on_drop(true);
    let output = tokio::time::timeout(DESCRIBE_LIMIT, command.output()).await;
    let output = output
        .with_context(|| format!("{name} did not describe a topology within {DESCRIBE_LIMIT:?}"))?;
    let output = output.with_context(|| format!("cannot run {name}"))?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(
        output.status.success() || said.is_empty(),
        "{name} did not describe a topology:\n{}",
        said.trim_end()
    );
    ensure!(
        directory.path().join(Description::FILE).exists(),
        "{name} did not describe a topology ({}); is it a job, whose `main` calls `squall::main`?",
        output.status
    );
    Description::read(directory.path())
        .with_context(|| format!("{name} was built with an incompatible version of Squall"))
}
