//! The REST API and the metrics of a local run.

use serde_json::{Value, json};

use crate::http::{Api, assert_fields};
use crate::job::*;

const TOPOLOGY: &str = "/topology/test";

fn printed(job: &Job, lead: &str) -> String {
    let find = || Some(job.err().split_once(lead)?.1.split_once('\n')?.0.to_owned());
    wait_until(|| find().is_some());
    find().unwrap()
}

fn start(arguments: &str) -> (Job, Api) {
    let job = Job::start(&format!("--ui {arguments}"));
    let api = Api::of(&printed(&job, "web UI: "));
    (job, api)
}

/// Returns the first reply that is as wanted.
#[track_caller]
fn await_reply(api: &Api, route: &str, is_wanted: impl Fn(&Value) -> bool) -> Value {
    let mut reply = Value::Null;
    wait_until(|| {
        std::thread::sleep(std::time::Duration::from_millis(200));
        reply = api.get(&format!("{TOPOLOGY}{route}"));
        println!("{}", reply["diagnosis"]);
        is_wanted(&reply)
    });
    reply
}

fn await_finding(api: &Api, kind: &str) -> Value {
    let is_found = |it: &Value| it["kind"] == kind && it["component"] == "store";
    await_reply(api, "", |page| is_found(&page["diagnosis"]))["diagnosis"].take()
}

#[test]
fn the_slow_task_is_named_and_pages_have_storms_fields() {
    let (_job, api) = start("--workers 2 -c db.password=hunter2 flawed slow");
    await_reply(&api, "", |page| {
        page["diagnosis"]["task"] == 4 && page["uptimeSeconds"].as_u64() > Some(2)
    });
    assert_has(await_finding(&api, "bottleneck")["sentence"].as_str().unwrap(), "(task 4) is the");

    let page = api.get(&format!("{TOPOLOGY}?window=600&sys=false"));
    let (counts, figures) =
        ("emitted transferred acked failed", "executeLatency processLatency capacity");
    assert_fields(&page, "msgTimeout uptimeSeconds executorsTotal", "encodedId uptime windowHint");
    assert_eq!((&page["window"], &page["windowHint"]), (&json!("600"), &json!("10m 0s")));
    assert_eq!(page["configuration"]["db.password"], "*****");
    assert_eq!(page["topologyStats"][3]["window"], ":all-time");
    assert_fields(&page["topologyStats"][0], counts, "windowPretty completeLatency");
    assert_fields(&page["spouts"][0], counts, "spoutId completeLatency lastError");
    assert_fields(&page["bolts"][1], "executed tasks executors", figures);
    assert_eq!(page["workers"][1]["componentNumTasks"], json!({"relay": 1, "store": 1}));
    assert_eq!(page["edges"][1]["transferred"], page["bolts"][0]["transferred"]);
    assert!(page["edges"][1]["rate"].as_f64() > Some(0.0));

    let spout = api.get(&format!("{TOPOLOGY}/component/numbers"));
    assert_fields(&spout["spoutSummary"][0], "completeLatency acked", "window");
    assert_eq!(spout["outputStats"][0]["emitted"], spout["spoutSummary"][3]["emitted"]);
    let store = api.get(&format!("{TOPOLOGY}/component/store"));
    assert_eq!(store["inputStats"][0]["executed"], store["boltStats"][3]["executed"]);
    let slow = &store["executorStats"][1];
    assert_eq!((&slow["id"], &slow["worker"]), (&json!("[4-4]"), &json!(1)));
    assert!(slow["core"].is_null(), "a task that blocks is on no core of its own");
    assert!(slow["live"]["p50Us"].as_f64() > Some(4900.0), "{slow}");
    assert_eq!(
        (&store["metrics"][1]["value"], &store["metrics"][2]["p99"]),
        (&json!(3.0), &json!(4.0))
    );
    assert_fields(&api.get(&format!("{TOPOLOGY}/history"))["points"][0], "time rate failRate", "");

    let caught =
        api.get(&format!("{TOPOLOGY}/component/relay/peek?count=3&seconds=60"))["tuples"].take();
    assert_eq!((caught.as_array().unwrap().len(), &caught[0]["task"]), (3, &json!(2)));
    assert!(caught[0]["text"].as_str().unwrap().starts_with("\"<b>"));
    assert_has(
        &api.call(&format!("/api/v1{TOPOLOGY}/flamegraph?seconds=0.2"), &[]).1,
        "bolt store",
    );
}

#[test]
fn skewed_keys_are_told_from_a_slow_task() {
    let (_job, api) = start("flawed skew");
    assert_has(await_finding(&api, "skew")["sentence"].as_str().unwrap(), "33% would be even");
}

#[test]
fn failures_are_explained_and_metrics_have_an_address_of_their_own() {
    let (job, api) = start("--metrics 127.0.0.1:0 flawed errors");
    let finding = await_finding(&api, "failing");
    assert_has(finding["sentence"].as_str().unwrap(), "a second: the disk is <full>");
    let store = api.get(&format!("{TOPOLOGY}/component/store"));
    assert_eq!(store["componentErrors"][0]["error"], "the disk is <full>");
    assert_eq!(store["failures"]["errors"], store["boltStats"][3]["failed"]);

    let origin = printed(&job, "metrics: ").replace("/metrics", "");
    let open = Api { origin, token: "none".into() };
    let text = open.metrics();
    assert_has(&text, r#"task="3",name="a \"quoted\\\nname"} "#);
    assert_has(&text, r#"task="3",name="sizes",le="2"} 0"#);
    assert_eq!(open.call("/health", &[]), (200, r#"{"status":"ok"}"#.into()));
    assert_eq!(open.call("/api/v1/topology/summary", &[]).0, 404);
}

#[test]
fn a_run_is_paused_and_stopped_and_its_log_level_changed() {
    let mut command = test_job("--ui flawed skew");
    let mut job = Job::spawn(command.env("SQUALL_LOG_FORMAT", "json"));
    let api = Api::of(&printed(&job, "web UI: "));
    let levels = r#"{"namedLoggerLevels": {"test_job": {"target_level": "debug", "timeout": 3}}}"#;
    let set = api.post(&format!("{TOPOLOGY}/logconfig"), levels);
    assert_eq!(set["namedLoggerLevels"]["test_job"]["target_level"], "DEBUG");
    let log = await_reply(&api, "/logs/0", |log| log["text"].as_str().unwrap().contains("storing"));
    let line = log["text"].as_str().unwrap().lines().rfind(|it| it.contains("storing")).unwrap();
    assert_fields(&serde_json::from_str(line).unwrap(), "", "timestamp level message text");
    await_reply(&api, "/logconfig", |levels| levels["namedLoggerLevels"] == json!({}));
    wait_until_steady(|| job.err().len());

    assert_eq!(api.post(&format!("{TOPOLOGY}/deactivate"), "")["status"], "success");
    await_reply(&api, "", |page| page["status"] == "INACTIVE" && page["live"]["rate"] == 0.0);
    api.post(&format!("{TOPOLOGY}/activate"), "");
    await_reply(&api, "", |page| page["live"]["rate"].as_f64() > Some(0.0));
    api.call(&format!("/api/v1{TOPOLOGY}/kill/0"), &["-d", ""]);
    assert_eq!(job.exit_code(), Some(0));
}

#[test]
fn doors_are_shut_and_mistakes_are_named() {
    let (_job, api) = start("obey");
    let stranger = Api { origin: api.origin.clone(), token: "0".repeat(64) };
    stranger.expect(401, TOPOLOGY, &[]);
    stranger.expect(
        401,
        &format!("{TOPOLOGY}/kill"),
        &["-d", "", "-b", &format!("token={}", api.token)],
    );
    assert_eq!(stranger.call("/metrics", &[]).0, 401);
    let preflight = ["-i", "-X", "OPTIONS", "-H", "Origin: http://elsewhere.test"];
    let (_, reply) = stranger.call(&format!("/api/v1{TOPOLOGY}/kill"), &preflight);
    assert!(!reply.contains("access-control"), "{reply}");
    let (status, file) = stranger.call("/robots.txt", &["-i"]);
    assert!(
        status == 200 && file.contains("content-security-policy: default-src 'none'"),
        "{file}"
    );

    let loud = r#"{"namedLoggerLevels": {"ROOT": {"target_level": "LOUD"}}}"#;
    for (status, route, body, cause) in [
        (400, "?window=5", None, "10800"),
        (400, "/component/lines/peek?count=0", None, "from 1 to 100"),
        (400, "/logconfig", Some(loud), "DEBUG"),
        (400, "/rebalance", Some("{"), "body"),
        (404, "s", None, "no topology"),
        (404, "/component/nobody", None, "no component"),
        (404, "/logs/1", None, "no worker 1"),
        (404, "/nothing", None, "no such route"),
        (409, "/component/lines/peek?stream=other", None, "no bolt reads"),
        (409, "/rebalance/0", Some(""), "keeps its shape"),
    ] {
        let arguments = body.map_or(vec![], |body| vec!["-d", body]);
        let refusal = api.expect(status, &format!("{TOPOLOGY}{route}"), &arguments);
        assert_has(refusal["errorMessage"].as_str().unwrap(), cause);
    }

    let mut second = Job::start(&format!("--metrics {} obey", api.origin.replace("http://", "")));
    assert_eq!(second.exit_code(), Some(1));
    assert_has(&second.err(), "cannot listen on");
}
