//! `use: tcp` and `zeromq`.

use std::collections::BTreeMap;

use serde::Deserialize;
use squall_dataplane::{Result, bail, ensure};

use super::listening::resolve;
use super::{Endpoint, TcpSpout, ZeroMqSink, ZeroMqSpout};
use crate::file::place;
use crate::format::{ColumnType, CsvOptions, FormatName, RowsIn, RowsOut, Totals};
use crate::{Added, Fields, Registry, Setup};

pub fn register(registry: &mut Registry) {
    registry.spout("tcp", add_tcp);
    registry.spout("zeromq", add_zeromq_spout);
    registry.bolt("zeromq", add_zeromq_sink);
}

#[derive(Deserialize)]
struct Tcp {
    listen: String,
    #[serde(default)]
    trusted_network: bool,
    format: Option<FormatName>,
    fields: Option<Fields>,
    #[serde(default)]
    types: BTreeMap<String, ColumnType>,
    separator: Option<char>,
    header: Option<bool>,
    totals: Option<Totals>,
    host: Option<String>,
    #[serde(default)]
    shared: bool,
}

fn add_tcp(with: Tcp, mut setup: Setup) -> Result<Added> {
    let Tcp { listen, trusted_network, format, fields, types, separator, header, totals, .. } =
        with;
    let csv = CsvOptions { separator, header, types, totals, ..CsvOptions::default() };
    let (format, fields) = RowsIn::new(format.unwrap_or(FormatName::Lines), fields, "line", csv)?;
    if setup.runs_here() {
        resolve(&listen, trusted_network)?;
    }
    setup.emits(fields);
    place(&mut setup, with.host, with.shared);
    Ok(setup.spout(move || {
        TcpSpout::new(&listen).trusted_network(trusted_network).format(format.clone())
    }))
}

#[derive(Deserialize)]
struct ZeroMqIn {
    bind: Option<String>,
    connect: Option<String>,
    #[serde(default)]
    trusted_network: bool,
    subscribe: Option<Vec<String>>,
    format: Option<FormatName>,
    fields: Option<Fields>,
    host: Option<String>,
    #[serde(default)]
    shared: bool,
}

fn add_zeromq_spout(with: ZeroMqIn, mut setup: Setup) -> Result<Added> {
    let endpoint = endpoint(with.bind, with.connect, &setup)?.trusted_network(with.trusted_network);
    let format = message_format(with.format.unwrap_or(FormatName::Lines))?;
    let (format, fields) = RowsIn::new(format, with.fields, "message", CsvOptions::default())?;
    let topics =
        with.subscribe.map(|topics| if topics.is_empty() { vec![String::new()] } else { topics });
    setup.emits(fields);
    place(&mut setup, with.host, with.shared);
    Ok(setup.spout(move || {
        let spout = match &topics {
            Some(topics) => ZeroMqSpout::subscribe(endpoint.clone(), topics),
            None => ZeroMqSpout::pull(endpoint.clone()),
        };
        spout.format(format.clone())
    }))
}

#[derive(Deserialize)]
struct ZeroMqOut {
    bind: Option<String>,
    connect: Option<String>,
    #[serde(default)]
    trusted_network: bool,
    publish: Option<String>,
    format: Option<FormatName>,
    host: Option<String>,
    #[serde(default)]
    shared: bool,
}

fn add_zeromq_sink(with: ZeroMqOut, mut setup: Setup) -> Result<Added> {
    let endpoint = endpoint(with.bind, with.connect, &setup)?.trusted_network(with.trusted_network);
    let fields = setup.input_fields()?;
    let usual = if fields.len() == 1 { FormatName::Lines } else { FormatName::Json };
    let format = message_format(with.format.unwrap_or(usual))?;
    let format = RowsOut::new(format, fields, CsvOptions::default())?;
    place(&mut setup, with.host, with.shared);
    Ok(setup.bolt(move || match &with.publish {
        Some(topic) => ZeroMqSink::publish(endpoint.clone(), topic, format.clone()),
        None => ZeroMqSink::push(endpoint.clone(), format.clone()),
    }))
}

fn endpoint(bind: Option<String>, connect: Option<String>, setup: &Setup) -> Result<Endpoint> {
    let beside_the_file = |address: String| match address.strip_prefix("ipc://") {
        Some(path) if !path.is_empty() => format!("ipc://{}", setup.path(path).display()),
        _ => address,
    };
    let endpoint = match (bind, connect) {
        (Some(address), None) => Endpoint::bind(beside_the_file(address)),
        (None, Some(address)) => Endpoint::connect(beside_the_file(address)),
        _ => bail!("it needs either `bind` or `connect`"),
    };
    endpoint.check().map(|()| endpoint)
}

fn message_format(format: FormatName) -> Result<FormatName> {
    let is_csv = matches!(format, FormatName::Csv | FormatName::Tsv);
    ensure!(!is_csv, "a message's format is text, json or bytes");
    Ok(format)
}
