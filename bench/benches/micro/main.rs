//! The engine's parts, each alone: `cargo bench -p squall-bench [FILTER]`.

mod acker;
mod groupings;
mod queues;
mod tuples;

fn main() {
    let mut criterion = criterion::Criterion::default().configure_from_args();
    for benches in [acker::benches, tuples::benches, groupings::benches, queues::benches] {
        benches(&mut criterion);
    }
    criterion.final_summary();
}
