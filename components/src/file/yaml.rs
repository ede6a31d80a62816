//! `use: file`, `stdin` and `stdout`.

use std::path::{Path, PathBuf};
use std::time::Duration;

use serde::Deserialize;
use squall_dataplane::{Context, Result, ensure};

use super::pattern::Pattern;
use super::spout::is_pipe;
use super::{FileSink, FileSpout, STANDARD_STREAM};
use crate::format::{CsvOptions, FormatName, RowOptions, RowsOut};
use crate::registry::placement::Placement;
use crate::{Added, Registry, SavedPosition, Setup};

pub fn register(registry: &mut Registry) {
    registry.spout("file", |with: (_, _, In), setup| {
        let path = setup.path(with.2.path.as_ref().context("it needs a `path`")?);
        add_spout(path, with, setup)
    });
    registry
        .spout("stdin", |with: (_, _, In), setup| add_spout(standard(&with.2.path)?, with, setup));
    registry.bolt("file", |with: (_, Out), setup| {
        let path = setup.path(with.1.path.as_ref().context("it needs a `path`")?);
        add_sink(path, with, setup)
    });
    registry.bolt("stdout", |with: (_, Out), setup| add_sink(standard(&with.1.path)?, with, setup));
}

fn standard(path: &Option<PathBuf>) -> Result<PathBuf> {
    ensure!(path.is_none(), "`path` goes with `use: file`");
    Ok(STANDARD_STREAM.into())
}

#[derive(Deserialize)]
struct In {
    path: Option<PathBuf>,
    #[serde(default)]
    follow: bool,
    resume: Option<bool>,
    positions: Option<PathBuf>,
}

fn add_spout(
    path: PathBuf,
    (placement, rows, with): (Placement, RowOptions, In),
    mut setup: Setup,
) -> Result<Added> {
    let In { follow, resume, .. } = with;
    let (format, fields) = rows.reader(FormatName::of(&path))?;
    if setup.runs_here() && !is_pipe(&path) {
        let pattern = Pattern::new(&path)?;
        if !follow {
            pattern.some_files()?;
        }
    }
    if is_on_common_host(&setup, &placement) && !is_pipe(&path) {
        setup.files.insert(path.components().collect());
    }
    let positions = setup.path(with.positions.unwrap_or(SavedPosition::FOLDER.into()));
    setup.emits(fields);
    if setup.runs_here() && is_pipe(&path) {
        // No later run could resume this one, and others may run beside it.
        setup.topology.set(squall_dataplane::keys::STATE_START, "scratch");
    }
    placement.apply(&mut setup);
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
}

fn add_sink(
    path: PathBuf,
    (mut placement, with): (Placement, Out),
    mut setup: Setup,
) -> Result<Added> {
    let Out { format, separator, header, guard_formulas, roll_bytes, at_least_once, .. } = with;
    let format = format.or(FormatName::of(&path)).unwrap_or(FormatName::Lines);
    let csv = CsvOptions { separator, header, guard_formulas, ..CsvOptions::default() };
    let format = RowsOut::new(format, setup.input_fields()?, csv)?;
    let own = PathBuf::from_iter(path.components());
    let is_input = |input: &&PathBuf| Pattern::new(input).is_ok_and(|it| it.matches(&own));
    if let Some(input) = setup.files.iter().find(is_input) {
        ensure!(
            !is_on_common_host(&setup, &placement),
            "what it writes would be read again as {}; choose another path",
            input.display()
        );
    }
    let period = with.roll_secs.map(Duration::try_from_secs_f64).transpose();
    let period = period.context("`roll_secs` is a number of seconds")?;
    placement.shared |= path == Path::new(STANDARD_STREAM);
    placement.apply(&mut setup);
    Ok(setup.bolt(move || {
        let sink = FileSink::new(&path, format.clone());
        let sink = if at_least_once { sink.at_least_once() } else { sink };
        let sink = roll_bytes.into_iter().fold(sink, FileSink::roll_at);
        period.into_iter().fold(sink, FileSink::roll_every)
    }))
}

/// In a cluster, the components that name no host share one.
fn is_on_common_host(setup: &Setup, placement: &Placement) -> bool {
    setup.runs_here() || placement.host.is_none()
}
