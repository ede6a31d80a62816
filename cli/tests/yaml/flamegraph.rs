use std::fs;

use crate::Project;

const SCRIPT: &str = "
import storm, time
class Slow(storm.BasicBolt):
    def process(self, tup):
        until = time.process_time() + 0.1
        while time.process_time() < until:
            pass
        time.sleep(0.1)
Slow().run()";

#[test]
fn a_scripts_work_and_sleep_are_shown_under_its_bolt() {
    let project = Project::new(
        "spouts: [{id: lines, use: file, with: {path: lines.txt}}]
bolts: [{id: slow, command: [python3, slow.py]}]
streams: [{from: lines, to: slow}]",
    );
    let project = project.with("job/lines.txt", "line\n".repeat(10)).with("job/slow.py", SCRIPT);
    let file = project.path("run.svg");
    project.run(&["--flamegraph", file.to_str().unwrap()]).lines();

    let svg = fs::read_to_string(file).unwrap();
    let bolt = svg.split_once("<title>bolt slow (").unwrap().1;
    let script = &bolt[bolt.find("<title>[child process] python").unwrap()..];
    let millis = |name: &str| -> f64 {
        let title = script.split_once(name).unwrap().1.split_once(" (").unwrap().1;
        title.split_once(' ').unwrap().0.parse().unwrap()
    };
    let (all, asleep) = (millis("[child process]"), millis("[waiting]"));
    assert!((600.0..1600.0).contains(&asleep) && all - asleep > 900.0, "{asleep} of {all}");
}
