//! Word count by the stock splitter and counter. Only partial counts reach the sinks, so its rate
//! is that of its lines.

use squall::prelude::*;
use squall::{Count, Replay, Split, Value, Values};
use squall_bench_text::{Text, line_digest};

use super::{Bench, SINK};

pub fn wordcount(bench: &mut Bench) -> Result {
    let (text, tasks) = (Text::load(bench.args.input.as_deref())?, bench.tasks_or(2));
    let lines = Replay::new(text.into_lines().iter().map(|line| Values::from([line.as_str()])))?;
    let lines = lines.with_digest(|line| line.view().text(0).map_or(0, line_digest));
    let lines = bench.source("lines", lines).tasks(tasks);

    let words = bench.topology.bolt("split", || Split::new(0)).tasks(tasks).none(&lines);
    let totals = Count::by([0]).combined(&mut bench.topology, SINK, &words).tasks(tasks);
    let digests = totals.flat_map("digest", |total, out: &mut Output<u64>| {
        let Value::Int(count) = total.field(1)? else { bail!("{total} has no count") };
        out.emit(line_digest(total.field(0)?.text()?).wrapping_mul(count as u64));
        Ok(())
    });
    bench.load.check(&digests);
    Ok(())
}
