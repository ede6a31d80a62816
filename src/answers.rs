//! What a worker answers when nimbus, or its local run, asks.

use std::time::{Duration, Instant, SystemTime};

use serde_json::{Value, to_value};
use squall_control::inquiry::{Asker, Inquiry};
use squall_control::logging;
use squall_control::report::Report;
use squall_profiler::Profiler;

use crate::{Remote, Result, Worker};

/// How often a peek looks whether it has enough.
const PEEK_STEP: Duration = Duration::from_millis(20);

pub fn answerer(worker: &Worker) -> impl Fn(Inquiry, &Asker) -> Result<Value> + use<> {
    let (worker, started) = (worker.remote(), (SystemTime::now(), Instant::now()));
    move |inquiry, asker| answer(&worker, started, inquiry, asker)
}

fn answer(
    worker: &Remote,
    started: (SystemTime, Instant),
    inquiry: Inquiry,
    asker: &Asker,
) -> Result<Value> {
    Ok(match inquiry {
        Inquiry::Report => to_value(Report::of(worker, started)?)?,
        Inquiry::Profile { duration } => {
            let profiler = Profiler::start(&*worker.plan()?)?;
            asker.wait(duration)?;
            to_value(profiler.finish()?)?
        }
        Inquiry::Peek { component, stream, count, duration } => {
            let (peek, began) = (worker.peek(&component, &stream, count)?, Instant::now());
            while !peek.is_full() && began.elapsed() < duration {
                asker.wait(PEEK_STEP)?;
            }
            to_value(peek.finish()?)?
        }
        Inquiry::SetLevels(levels) => logging::set_levels(levels)?.into(),
        Inquiry::SetActive { active } => worker.set_active(active)?.into(),
        Inquiry::Calls { spout, nth } => {
            to_value(crate::drpc::admit(&spout, nth, asker.stream()?)?)?
        }
        Inquiry::Errors => to_value(worker.errors()?)?,
        Inquiry::Log { offset } => to_value(logging::tail(offset))?,
    })
}
