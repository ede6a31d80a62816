//! `use: tcp` and `zeromq`.

use serde::Deserialize;
use squall_dataplane::{Result, bail, ensure};

use super::listening::resolve;
use super::{Endpoint, TcpSpout, ZeroMqSink, ZeroMqSpout};
use crate::format::{CsvOptions, FormatName, RowOptions, RowsIn, RowsOut};
use crate::registry::placement::Placement;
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
}

fn add_tcp(
    (placement, rows, with): (Placement, RowOptions, Tcp),
    mut setup: Setup,
) -> Result<Added> {
    let (Tcp { listen, trusted_network }, (format, fields)) = (with, rows.reader(None)?);
    if setup.runs_here() {
        resolve(&listen, trusted_network)?;
    }
    setup.emits(fields);
    placement.apply(&mut setup);
    Ok(setup.spout(move || {
        TcpSpout::new(&listen).trusted_network(trusted_network).format(format.clone())
    }))
}

#[derive(Deserialize)]
struct ZeroMqIn {
    subscribe: Option<Vec<String>>,
    format: Option<FormatName>,
    fields: Option<Fields>,
}

fn add_zeromq_spout(
    (placement, address, with): (Placement, Address, ZeroMqIn),
    mut setup: Setup,
) -> Result<Added> {
    let endpoint = address.endpoint(&setup)?;
    let format = message_format(with.format.unwrap_or(FormatName::Lines))?;
    let (format, fields) = RowsIn::new(format, with.fields, "message", CsvOptions::default())?;
    let topics =
        with.subscribe.map(|topics| if topics.is_empty() { vec![String::new()] } else { topics });
    setup.emits(fields);
    placement.apply(&mut setup);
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
    publish: Option<String>,
    format: Option<FormatName>,
}

fn add_zeromq_sink(
    (placement, address, with): (Placement, Address, ZeroMqOut),
    mut setup: Setup,
) -> Result<Added> {
    let endpoint = address.endpoint(&setup)?;
    let fields = setup.input_fields()?;
    let usual = if fields.len() == 1 { FormatName::Lines } else { FormatName::Json };
    let format = message_format(with.format.unwrap_or(usual))?;
    let format = RowsOut::new(format, fields, CsvOptions::default())?;
    placement.apply(&mut setup);
    Ok(setup.bolt(move || match &with.publish {
        Some(topic) => ZeroMqSink::publish(endpoint.clone(), topic, format.clone()),
        None => ZeroMqSink::push(endpoint.clone(), format.clone()),
    }))
}

#[derive(Deserialize)]
struct Address {
    bind: Option<String>,
    connect: Option<String>,
    #[serde(default)]
    trusted_network: bool,
}

impl Address {
    fn endpoint(self, setup: &Setup) -> Result<Endpoint> {
        let beside_the_file = |address: String| match address.strip_prefix("ipc://") {
            Some(path) if !path.is_empty() => format!("ipc://{}", setup.path(path).display()),
            _ => address,
        };
        let endpoint = match (self.bind, self.connect) {
            (Some(address), None) => Endpoint::bind(beside_the_file(address)),
            (None, Some(address)) => Endpoint::connect(beside_the_file(address)),
            _ => bail!("it needs either `bind` or `connect`"),
        };
        endpoint.check().map(|()| endpoint.trusted_network(self.trusted_network))
    }
}

fn message_format(format: FormatName) -> Result<FormatName> {
    let is_csv = matches!(format, FormatName::Csv | FormatName::Tsv);
    ensure!(!is_csv, "a message's format is text, json or bytes");
    Ok(format)
}
