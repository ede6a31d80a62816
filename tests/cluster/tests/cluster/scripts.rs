//! Topologies of scripts.

use std::path::Path;

use squall_drills::{Rig, is_alive, until};

#[test]
fn the_output_of_sparse_quickstart_is_submitted_and_leaves_nothing_behind() {
    let rig = Rig::on_loopback(1, "");
    let project = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../target/streamparse/quickstart");
    let file = project.join("topologies/wordcount.py");
    rig.squall(&["submit", file.to_str().unwrap(), "--workers", "2"]);

    let mut pids = Vec::new();
    until("words are counted", || {
        let log = rig.squall(&["logs", "wordcount"]);
        let found = log.split("[pid=").skip(1).filter_map(|it| it.split_once(']'));
        pids.extend(found.map(|it| it.0.parse::<u32>().unwrap()));
        !pids.is_empty()
    });
    rig.squall(&["kill", "wordcount", "-w", "0"]);
    until("the scripts are gone", || !pids.iter().copied().any(is_alive));
}
