//! `use: file`, `stdin` and `stdout`.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use squall_dataplane::{Context, Result, ensure, keys};

use super::pattern::Pattern;
use super::spout::is_pipe;
use super::{FileSink, FileSpout, STANDARD_STREAM};
use crate::format::{ColumnType, CsvOptions, FormatName, RowsIn, RowsOut, Totals};
use crate::{Added, Fields, Registry, SavedPosition, Setup};

pub fn register(registry: &mut Registry) {
    registry.spout("file", |with: In, setup| {
        let path = setup.path(with.path.as_ref().context("it needs a `path`")?);
        add_spout(path, with, setup)
    });
    registry.spout("stdin", |with: In, setup| add_spout(standard(&with.path)?, with, setup));
    registry.bolt("file", |with: Out, setup| {
        let path = setup.path(with.path.as_ref().context("it needs a `path`")?);
        add_sink(path, with, setup)
    });
    registry.bolt("stdout", |with: Out, setup| add_sink(standard(&with.path)?, with, setup));
}

fn standard(path: &Option<PathBuf>) -> Result<PathBuf> {
    ensure!(path.is_none(), "`path` goes with `use: file`");
    Ok(STANDARD_STREAM.into())
}

#[derive(Deserialize)]
struct In {
    path: Option<PathBuf>,
    format: Option<FormatName>,
    fields: Option<Fields>,
    #[serde(default)]
    types: BTreeMap<String, ColumnType>,
    separator: Option<char>,
    header: Option<bool>,
    totals: Option<Totals>,
    #[serde(default)]
    follow: bool,
    resume: Option<bool>,
    positions: Option<PathBuf>,
    host: Option<String>,
    #[serde(default)]
    shared: bool,
}

fn add_spout(path: PathBuf, with: In, mut setup: Setup) -> Result<Added> {
    let In { format, fields, types, separator, header, totals, follow, resume, .. } = with;
    let format = format.or(fields.as_ref().and(FormatName::of(&path)));
    let csv = CsvOptions { separator, header, types, totals, ..CsvOptions::default() };
    let (format, fields) = RowsIn::new(format.unwrap_or(FormatName::Lines), fields, "line", csv)?;
    if setup.runs_here() && !is_pipe(&path) {
        let pattern = Pattern::new(&path)?;
        if !follow {
            pattern.some_files()?;
        }
    }
    if is_on_common_host(&setup, &with.host) && !is_pipe(&path) {
        setup.files.insert(path.components().collect());
    }
    let positions = setup.path(with.positions.unwrap_or(SavedPosition::FOLDER.into()));
    setup.emits(fields);
    if setup.runs_here() && is_pipe(&path) {
        // No later run could resume this one, and others may run beside it.
        setup.topology.set(squall_dataplane::keys::STATE_START, "scratch");
    }
    place(&mut setup, with.host, with.shared);
    Ok(setup.spout(move || {
        let spout = FileSpout::new(&path).format(format.clone()).positions_in(&positions);
        let spout = spout.resume(resume.unwrap_or(follow));
        if follow { spout.follow() } else { spout }
    }))
}

#[derive(Deserialize)]
struct Out {
    path: Option<PathBuf>,
    format: Option<FormatName>,
    separator: Option<char>,
    header: Option<bool>,
    guard_formulas: Option<bool>,
    roll_bytes: Option<u64>,
    roll_secs: Option<f64>,
    #[serde(default)]
    at_least_once: bool,
    host: Option<String>,
    #[serde(default)]
    shared: bool,
}

fn add_sink(path: PathBuf, with: Out, mut setup: Setup) -> Result<Added> {
    let Out { format, separator, header, guard_formulas, roll_bytes, at_least_once, .. } = with;
    let format = format.or(FormatName::of(&path)).unwrap_or(FormatName::Lines);
    let csv = CsvOptions { separator, header, guard_formulas, ..CsvOptions::default() };
    let format = RowsOut::new(format, setup.input_fields()?, csv)?;
    let own = PathBuf::from_iter(path.components());
    let is_input = |input: &&PathBuf| Pattern::new(input).is_ok_and(|it| it.matches(&own));
    if let Some(input) = setup.files.iter().find(is_input) {
        ensure!(
            !is_on_common_host(&setup, &with.host),
            "what it writes would be read again as {}; choose another path",
            input.display()
        );
    }
    let period = with.roll_secs.map(Duration::try_from_secs_f64).transpose();
    let period = period.context("`roll_secs` is a number of seconds")?;
    place(&mut setup, with.host, with.shared || path == Path::new(STANDARD_STREAM));
    Ok(setup.bolt(move || {
        let sink = FileSink::new(&path, format.clone());
        let sink = if at_least_once { sink.at_least_once() } else { sink };
        let sink = roll_bytes.into_iter().fold(sink, FileSink::roll_at);
        period.into_iter().fold(sink, FileSink::roll_every)
    }))
}

/// In a cluster, the components that name no host share one.
fn is_on_common_host(setup: &Setup, host: &Option<String>) -> bool {
    setup.runs_here() || host.is_none()
}

/// The options `host` and `shared`.
pub fn place(setup: &mut Setup, host: Option<String>, is_shared: bool) {
    setup.set(keys::STAYS_ON_HOST, !is_shared);
    host.into_iter().for_each(|host| setup.set(keys::HOST, host));
}
