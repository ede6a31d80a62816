//! Storm's protocol, spoken with no library.

use std::time::Duration;

use serde_json::json;
use squall::testing::collect;
use squall::{Side, Values, keys};

use crate::kit::*;

#[test]
fn the_handshake_has_the_settings_and_the_context() {
    let source = r#"
        for tup in inputs():
            facts = dict(setup, origin=[tup[key] for key in ("comp", "stream", "task")])
            emit(json.dumps(dict(facts, zone=os.environ["ZONE"])))
            send(command="ack", id=tup["id"])"#;
    let run = through(bare(source).reads(["number"]), numbers(1)).set("own.key", json!([1, "a"]));
    let results = run.set("topology.environment", json!({"ZONE": "north"})).results();
    let seen: serde_json::Value = results[0].view().text(0).unwrap().parse().unwrap();
    assert_eq!(seen["conf"]["topology.name"], "scripts");
    assert_eq!(seen["conf"]["own.key"], json!([1, "a"]));
    assert_eq!((&seen["origin"], &seen["zone"]), (&json!(["in", "default", 1]), &json!("north")));
    let context = json!({
        "taskid": 2,
        "componentid": "script",
        "task->component": {"1": "in", "2": "script", "3": "results", "4": "letters"},
        "streams": ["default"],
        "stream->outputfields": {"default": ["value"]},
        "stream->target->grouping": {"default": {"results": {"type": "SHUFFLE"}}},
        "source->stream->grouping": {"in": {"default": {"type": "SHUFFLE"}}},
        "source->stream->fields": {"in": {"default": ["number"]}},
    });
    assert_eq!(seen["context"], context);
}

#[test]
fn named_and_direct_streams_reach_their_tasks_and_only_plain_emits_are_answered() {
    const DIRECT: Side<Values> = Side::new("direct");
    const UNREAD: Side<Values> = Side::new("unread");
    let source = r#"
        for tup in inputs():
            send(command="emit", tuple=["direct"], stream="direct", task=6, anchors=tup["id"])
            send(command="emit", tuple=["unread"], stream="unread")
            send(command="emit", tuple=["plain"], anchors=[tup["id"]])
            answers = []
            while len(answers) < 2:
                if type(message := read()) is list:
                    answers.append(message)
                else:
                    send(command="sync")
            emit(answers)
            send(command="metrics", name="seen", params=1)
            for kind in ["counter", "gauge", "histogram"] * 2:
                send(command="metrics", kind=kind, name="own", params=3)
            send(command="unheard of")
            send(command="ack", id=tup["id"])"#;
    let script = bare(source).emits_on(DIRECT, ["value"]).emits_on(UNREAD, ["value"]);
    let mut run = through(script, numbers(1));
    let sink = || squall::bolt_fn(|_: squall::Input<Values>, _: &mut squall::Output<()>| Ok(()));
    run.topology.bolt("direct", sink).tasks(2).direct(&run.bolt.side(DIRECT));
    let Outcome { results, metrics, .. } = run.run();
    assert_eq!(results, [row(r#""plain""#), row("[[], [3]]")]);
    let task = |id| metrics.tasks.iter().find(|task| task.id == id).unwrap();
    assert_eq!([5, 6].map(|id| task(id).counters.executed), [0, 1]);
    assert_eq!(task(2).custom["seen"], 1);
    let squall::Readings { counters, gauges, histograms } = &task(2).readings;
    assert_eq!((counters["own"], gauges["own"], histograms["own"].count()), (6, 3.0, 2));
}

#[test]
fn a_failure_downstream_fails_every_anchor_and_no_other_tuple() {
    let source = r#"
        ids = []
        for tup in inputs():
            ids.append(tup["id"])
            if len(ids) == 3:
                emit("joined", anchors=[ids[0], ids[2]])
                for id in ids:
                    send(command="ack", id=id)"#;
    let run = through(bare(source), numbers(3));
    run.bolt.sink("refuse", |_| squall::bail!("refused"));
    let mut failed = Vec::from_iter(run.run().letters.into_iter().map(|letter| letter.text));
    failed.sort();
    assert_eq!(failed, ["[0]", "[2]"]);
}

#[test]
fn ticks_arrive_as_inputs_that_may_be_acked() {
    let source = r#"
        held = []
        for tup in inputs():
            held.append(tup["id"])
            if tup["stream"] == "__tick":
                emit([tup["comp"], tup["task"], tup["tuple"]], anchors=held)
                while held:
                    send(command="ack", id=held.pop())"#;
    let results = through(bare(source), numbers(1)).set(keys::TICK, 1).results();
    assert_eq!(results[0], row(r#"["__system", -1, [1]]"#));
}

#[test]
fn a_spout_is_activated_first_and_hears_one_command_at_a_time() {
    let source = r#"
        import select
        while message := read():
            if message["command"] != "next":
                send(command="emit", tuple=[message["command"]])
                assert read() == [2]
            assert not select.select([sys.stdin], [], [], 0.01)[0]
            send(command="sync")"#;
    let (mut topology, script) = (topology(), bare(source));
    let spout = topology.spout("script", move || squall::ShellSpout::<Values>::new(&script));
    let (results, mut seen) = (collect(&spout, "results"), Vec::new());
    let worker = topology.start().unwrap();
    until("it is active", || {
        seen.extend(results.take());
        !seen.is_empty()
    });
    assert_eq!(worker.stop().unwrap().doubt(), None);
    seen.extend(results.take());
    assert_eq!(seen, [row(r#""activate""#), row(r#""deactivate""#)]);
}

#[test]
fn latency_is_the_time_that_the_script_takes() {
    let source = r#"
        for tup in inputs():
            time.sleep(0.05)
            send(command="ack", id=tup["id"])"#;
    let metrics = through(bare(source), numbers(20)).run().metrics;
    let median = metrics.components()[1].latency.quantile(0.5);
    assert!(
        (Duration::from_millis(40)..Duration::from_millis(400)).contains(&median),
        "{median:?}"
    );
}
