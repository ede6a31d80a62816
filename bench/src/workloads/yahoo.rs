//! The steps of Yahoo's streaming benchmark, each a bolt of its own, without its Kafka and Redis:
//! views of ads are counted by campaign and by window of event time.

use std::sync::Arc;

use fastrand::Rng;
use serde::Deserialize;
use squall::Replay;
use squall::prelude::*;

use super::{Bench, KeyCounts, SINK};

const CAMPAIGNS: u64 = 100;
const ADS_IN_A_CAMPAIGN: u64 = 10;
const EVENTS: u64 = 100_000;
const WINDOW_MS: u64 = 10_000;

#[derive(Tuple)]
struct Event {
    user_id: String,
    page_id: String,
    ad_id: String,
    ad_type: String,
    event_type: String,
    event_time: u64,
    ip_address: String,
}

/// An event as it is written. No value has an escape, so all can be borrowed.
#[derive(Deserialize)]
struct Written<'a> {
    user_id: &'a str,
    page_id: &'a str,
    ad_id: &'a str,
    ad_type: &'a str,
    event_type: &'a str,
    event_time: &'a str,
    ip_address: &'a str,
}

type Campaigns = foldhash::HashMap<String, u64>;

pub fn campaigns(bench: &mut Bench) -> Result {
    let (mut rng, tasks) = (Rng::with_seed(2015), bench.tasks_or(2));
    let ads: Vec<_> = (0..CAMPAIGNS * ADS_IN_A_CAMPAIGN).map(|_| uuid(&mut rng)).collect();
    let campaigns: Campaigns = ads.iter().cloned().zip((0..CAMPAIGNS).cycle()).collect();
    let events = Replay::new((0..EVENTS).map(|number| event(number, &ads, &mut rng)))?;
    let events = events.with_digest(|json| expected(json, &campaigns).unwrap_or(0));
    let campaigns = Arc::new(campaigns);

    let json = bench.source("events", events).tasks(tasks);
    let topology = &mut bench.topology;
    let events = topology.bolt("parse", || bolt_fn(parse)).tasks(tasks).none(&json);
    let views = topology.bolt("filter", || bolt_fn(keep_views)).tasks(tasks).none(&events);
    let ads = topology.bolt("project", || bolt_fn(project)).tasks(tasks).none(&views);
    let look_up = move |view: Input<(String, u64)>, out: &mut Output<u64>| {
        let (ad, time) = *view;
        out.emit(window(*campaigns.get(ad).context("the ad is in no campaign")?, time));
        Ok(())
    };
    let windows =
        topology.bolt("look-up", move || bolt_fn(look_up.clone())).tasks(tasks).none(&ads);
    let counter = bench.sink::<KeyCounts>(SINK).tasks(tasks);
    counter.fields(&windows, |window, key| key.of(window % CAMPAIGNS));
    Ok(())
}

fn parse(json: Input<String>, out: &mut Output<Event>) -> Result {
    let Written { user_id, page_id, ad_id, ad_type, event_type, event_time, ip_address } =
        serde_json::from_str(&json)?;
    let event_time = event_time.parse()?;
    out.emit(EventRef { user_id, page_id, ad_id, ad_type, event_type, event_time, ip_address });
    Ok(())
}

fn keep_views(event: Input<Event>, out: &mut Output<Event>) -> Result {
    if event.event_type == "view" {
        out.emit(event);
    }
    Ok(())
}

fn project(view: Input<Event>, out: &mut Output<(String, u64)>) -> Result {
    out.emit((view.ad_id, view.event_time));
    Ok(())
}

/// One number for a campaign in a window.
fn window(campaign: u64, time_ms: u64) -> u64 {
    time_ms / WINDOW_MS * CAMPAIGNS + campaign
}

/// What an event adds to the counters' digest, if anything.
fn expected(json: &str, campaigns: &Campaigns) -> Option<u64> {
    let event = serde_json::from_str::<Written>(json).ok().filter(|it| it.event_type == "view")?;
    Some(KeyCounts::weight(window(*campaigns.get(event.ad_id)?, event.event_time.parse().ok()?)))
}

fn event(number: u64, ads: &[String], rng: &mut Rng) -> String {
    let (user, page, ad) = (uuid(rng), uuid(rng), &ads[rng.usize(..ads.len())]);
    let kind = ["banner", "modal", "sponsored-search", "mail", "mobile"][rng.usize(..5)];
    let (action, time) =
        (["view", "click", "purchase"][rng.usize(..3)], 1_450_000_000_000 + number);
    format!(
        r#"{{"user_id": "{user}", "page_id": "{page}", "ad_id": "{ad}", "ad_type": "{kind}", "event_type": "{action}", "event_time": "{time}", "ip_address": "192.0.2.1"}}"#
    )
}

fn uuid(rng: &mut Rng) -> String {
    let hex = format!("{:032x}", rng.u128(..));
    [&hex[..8], &hex[8..12], &hex[12..16], &hex[16..20], &hex[20..]].join("-")
}
