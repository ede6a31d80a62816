//! One run of a load test in a process of its own, for the commands that make many.

use std::ffi::OsString;
use std::io::{BufRead, BufReader, Seek};
use std::path::Path;
use std::process::{Command, Stdio};

use squall::LoadReport;
use squall::prelude::*;

/// Parses a command's own flags wherever they stand. All else becomes its positional arguments.
pub fn parse<P: clap::Parser>() -> P {
    let mut command = P::command();
    command.build();
    let mut own = vec![OsString::from(command.get_name())];
    let (mut others, mut arguments) = (vec!["--".into()], std::env::args_os().skip(2));
    while let Some(argument) = arguments.next().filter(|argument| argument != "--") {
        let text = argument.to_string_lossy();
        let long = text.strip_prefix("--").or((text == "-h").then_some("help"));
        let name = long.and_then(|long| long.split('=').next());
        match command.get_arguments().find(|flag| name.is_some() && flag.get_long() == name) {
            Some(flag) if flag.get_action().takes_values() && !text.contains('=') => {
                own.extend([argument].into_iter().chain(arguments.next()));
            }
            Some(_) => own.push(argument),
            None => others.push(argument),
        }
    }
    P::parse_from(own.into_iter().chain(others).chain(arguments))
}

/// The report is the last line of the output; a user's topology may print others before it.
pub fn run(program: &Path, arguments: &[String], flags: &[&str]) -> Result<LoadReport> {
    let (name, mut log) = (program.display(), tempfile::tempfile()?);
    let mut child = Command::new(program)
        .arg("--json")
        .args(flags)
        .args(arguments)
        .stdin(Stdio::null())
        .stdout(Stdio::piped())
        .stderr(log.try_clone()?)
        .spawn()
        .with_context(|| format!("cannot start {name}"))?;
    let last = child.stdout.take().and_then(|output| BufReader::new(output).split(b'\n').last());
    let status = child.wait()?;
    if !status.success() {
        log.rewind()?;
        std::io::copy(&mut log, &mut std::io::stderr())?;
        bail!("{name} failed ({status})");
    }
    let report = serde_json::from_slice(&last.transpose()?.unwrap_or_default());
    report.with_context(|| format!("{name} printed no report; is it a load test?"))
}
