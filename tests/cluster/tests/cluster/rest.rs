//! The REST API and the metrics, as nimbus serves them.

use std::fs;

use squall_drills::{Daemon, Rig, Signal, binary, signal, until};

use crate::http::{Api, assert_fields};

const TOPOLOGY: &str = "/topology/numbers";

#[test]
fn a_cluster_is_watched_through_the_loss_of_nimbus_and_of_a_worker() {
    let mut rig = Rig::on_loopback(2, "");
    rig.submit(&["--workers", "2"], &[]);
    let api = Api::of(&rig.squall(&["ui"]));
    let reader = Api::of(&rig.squall(&["ui", "--read-only"]));
    assert_eq!(reader.token, fs::read_to_string(rig.path("credentials/read-token")).unwrap());
    let acked = || reader.get(TOPOLOGY)["topologyStats"][3]["acked"].as_u64().unwrap();
    until("tuples are seen to flow", || {
        reader.get(TOPOLOGY)["live"]["ackRate"].as_f64() > Some(0.0)
    });

    let cluster = reader.get("/cluster/summary");
    assert_fields(&cluster, "slotsFree executorsTotal totalCpu availMem", "stormVersion");
    assert_eq!([&cluster["supervisors"], &cluster["topologies"]], [2, 1]);
    assert_fields(&reader.get("/nimbus/summary")["nimbuses"][0], "port", "nimbusUpTime status");
    assert_fields(&reader.get("/cluster/configuration"), "nimbus.port", "storm.zookeeper.root");
    let host = reader.get(&format!("/supervisor?id={}", rig.workers()[0].supervisor_id));
    assert_fields(&host["supervisors"][0], "slotsFree usedCpu", "uptime");
    assert_eq!(host["workers"][0]["topologyName"], "numbers");
    assert!(reader.metrics().contains("squall_nimbus_leader 1"));
    assert_eq!(reader.get("/session")["mayAct"], false);

    let peek =
        format!("{TOPOLOGY}/component/{}/peek?count=1&seconds=60", rig.status().spouts[0].name());
    assert!(api.get(&peek)["tuples"][0]["text"].is_string());
    for route in [&peek, &format!("{TOPOLOGY}/logs/0"), &format!("{TOPOLOGY}/flamegraph")] {
        reader.expect(403, route, &[]);
    }
    for action in ["", "/numbers/kill/0", "/numbers/deactivate", "/numbers/logconfig"] {
        reader.expect(403, &format!("/topology{action}"), &["-d", "{}"]);
    }

    let levels = r#"{"namedLoggerLevels": {"ROOT": {"target_level": "WARN"}}}"#;
    let (levels, before) = (api.post(&format!("{TOPOLOGY}/logconfig"), levels), acked());
    rig.kill(Daemon::Nimbus(0));
    rig.start(Daemon::Nimbus(0));
    until("nimbus leads again", || rig.attempt(&["list"]).status.success());
    until("the totals are back", || acked() > before);
    until("the levels are back", || api.get(&format!("{TOPOLOGY}/logconfig")) == levels);
    assert_eq!(api.call("/health", &[]).0, 200);

    let (pids, mut highest) = (rig.pids(), acked());
    pids.iter().for_each(|&pid| signal(pid, Signal::KILL));
    until("the new workers' tuples are counted on top", || {
        assert!(acked() >= highest);
        let has_grown = acked() > std::mem::replace(&mut highest, acked());
        has_grown
            && rig.status().workers.iter().all(|it| it.pid.is_some_and(|pid| !pids.contains(&pid)))
    });

    api.post(&format!("{TOPOLOGY}/rebalance/0"), r#"{"rebalanceOptions": {"numWorkers": 1}}"#);
    until("it has one worker", || rig.status().workers.len() == 1);
}

#[test]
fn the_read_token_gets_no_quote_from_a_record_or_a_log() {
    let rig = Rig::on_loopback(1, "");
    rig.squall(&["submit", binary("shop").to_str().unwrap(), "--", "--remark", "private"]);
    let [api, reader] = [&["ui"][..], &["ui", "--read-only"]].map(|it| Api::of(&rig.squall(it)));
    let quotes = |api: &Api, route: &str| api.get(route).to_string().contains("private");
    until("it has logged a record", || quotes(&api, "/topology/shop/logs/0"));
    until("it has recorded an error", || quotes(&api, "/topology/shop/errors"));
    let worker = api.get("/topology/shop")["workers"][0].take();
    signal(worker["pid"].as_u64().unwrap() as u32, Signal::KILL);

    let host = format!("/supervisor?id={}", worker["supervisorId"].as_str().unwrap());
    let pages = ["/topology/shop", "/topology/shop/errors", "/topology/shop/component/check"];
    for route in [&host[..]].into_iter().chain(pages) {
        until("the full token gets a quote", || quotes(&api, route));
        assert!(!quotes(&reader, route), "{}", reader.get(route));
    }
    assert!(reader.get(&host)["workers"][0]["trouble"].as_str().unwrap().contains("SIGKILL"));
}
