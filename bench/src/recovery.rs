//! `squall-bench recovery`: times the fault drills, each on a new cluster with default settings.

use std::collections::BTreeMap;
use std::process::{Command, ExitCode};
use std::thread::sleep;
use std::time::{Duration, Instant};

use clap::{Parser, ValueEnum};
use serde::Serialize;
use squall_drills::{Rig, drills, until};

/// Breaks real clusters, and measures how long they take to recover. It needs ZooKeeper, and the
/// whole workspace built
#[derive(Parser)]
#[command(name = "squall-bench recovery")]
struct Args {
    /// What to measure [default: everything]
    drills: Vec<Drill>,

    /// How often to measure each
    #[arg(long, value_name = "N", default_value_t = 3, value_parser = clap::value_parser!(u16).range(1..))]
    runs: u16,

    /// Print one JSON object
    #[arg(long)]
    json: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize, ValueEnum)]
#[serde(rename_all = "kebab-case")]
enum Drill {
    /// Seconds from `squall submit` to the first tuples
    Submit,
    /// Seconds from kill -9 of a worker until all has arrived and flows again
    KillWorker,
    /// The same after SIGSTOP
    FreezeWorker,
    /// The same after the death of a host
    LoseHost,
    /// The same after a host is cut off (needs root)
    CutOffHost,
    /// The same, when that host also has the leaders of nimbus and of ZooKeeper (needs root)
    CutOffLeaders,
    /// The longest pause, in seconds, across kill -9 and restart of a supervisor
    RestartSupervisor,
    /// Seconds from kill -9 of the leading nimbus until another leads
    KillLeader,
    /// The longest pause, in seconds, across an outage of ZooKeeper
    StopZookeeper,
    /// Seconds until a nimbus with an empty disk has its artifacts back
    WipeNimbus,
    /// The rate of wordcount on two hosts with TLS, as a share of one worker's (needs root)
    WordcountAcrossHosts,
}

impl Drill {
    /// Nothing, if it needs separate hosts and this process cannot make them.
    fn measure(self) -> Option<f64> {
        let drill = match self {
            Self::Submit => drills::submit,
            Self::KillWorker => drills::kill_worker,
            Self::FreezeWorker => drills::freeze_worker,
            Self::LoseHost => drills::lose_host,
            Self::RestartSupervisor => drills::restart_supervisor,
            Self::KillLeader => drills::kill_leader,
            Self::StopZookeeper => drills::stop_zookeeper,
            Self::WipeNimbus => drills::wipe_nimbus,
            Self::CutOffHost => {
                return Some(drills::cut_off_host(&mut Rig::across_hosts(3)?).as_secs_f64());
            }
            Self::CutOffLeaders => {
                return Some(
                    drills::cut_off_leaders(&mut Rig::as_in_the_manual("")?).as_secs_f64(),
                );
            }
            Self::WordcountAcrossHosts => return wordcount_across_hosts(),
        };
        Some(drill(&mut Rig::on_loopback(3, "")).as_secs_f64())
    }
}

pub fn main() -> ExitCode {
    let args = Args::parse_from(std::env::args_os().skip(1));
    let mut results = BTreeMap::new();
    for &drill in if args.drills.is_empty() { Drill::value_variants() } else { &args.drills } {
        let name = drill.to_possible_value().expect("no drill is hidden");
        let Some(mut values) = (0..args.runs).map(|_| drill.measure()).collect::<Option<Vec<_>>>()
        else {
            eprintln!("{} is skipped: making network namespaces needs root", name.get_name());
            continue;
        };
        values.sort_by(f64::total_cmp);
        if !args.json {
            let (least, median, most) =
                (values[0], values[values.len() / 2], values[values.len() - 1]);
            println!(
                "{:<24}{median:>7.3}  ({least:.3} to {most:.3})  {}",
                name.get_name(),
                name.get_help().unwrap_or_default()
            );
        }
        results.insert(drill, values);
    }
    if args.json {
        println!("{}", serde_json::json!(results));
    }
    ExitCode::SUCCESS
}

/// Both sides have two cores: one worker with two executors, against two hosts with one each.
fn wordcount_across_hosts() -> Option<f64> {
    let rig = Rig::across_hosts(2)?;
    let this = std::env::current_exe().expect("this program has a path");
    rig.squall(&[
        "submit",
        &this.to_string_lossy(),
        "--workers",
        "2",
        "--name",
        "numbers",
        "--",
        "wordcount",
    ]);
    sleep(Duration::from_secs(2));
    let acked = || rig.status().components.iter().map(|component| component.acked).sum::<u64>();
    // Counts arrive with the beats, once a second. Looking half a second after one, and whole
    // seconds later, makes both looks equally late.
    let earlier = acked();
    until("a beat comes", || acked() != earlier);
    sleep(Duration::from_millis(500));
    let (began, before) = (Instant::now(), acked());
    sleep(Duration::from_secs(10).saturating_sub(began.elapsed()));
    let across = (acked() - before) as f64 / 10.0;
    assert!(rig.status().components.iter().all(|component| component.failed == 0), "tuples failed");
    drop(rig);

    let alone = Command::new(this)
        .args(["wordcount", "--executors", "2", "--for", "10", "--json"])
        .output();
    let report: serde_json::Value =
        serde_json::from_slice(&alone.expect("this program runs").stdout).expect("it reports");
    let alone = report["spout_per_sec"].as_f64().expect("it reports a rate");
    eprintln!("wordcount: {across:.0} lines/s across hosts, {alone:.0} in one worker");
    Some(across / alone)
}
