//! `use: kafka`, as a spout and as a bolt.

use std::collections::BTreeMap;

use serde::Deserialize;
use squall_dataplane::{Context, Result, bail, ensure};

use super::{Decoded, Kafka, KafkaRecordRef, KafkaSink, KafkaSpout, Outgoing};
use crate::{Added, Fields, Registry, Setup, Value, Values, ValuesRef};

pub(crate) fn register(registry: &mut Registry) {
    registry.spout("kafka", spout).bolt("kafka", sink);
}

#[derive(Deserialize)]
struct SpoutOptions {
    brokers: Vec<String>,
    topic: Vec<String>,
    group: Option<String>,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    key_format: Format,
    fields: Option<Vec<Part>>,
    #[serde(default)]
    settings: BTreeMap<String, String>,
}

#[derive(Deserialize)]
struct SinkOptions {
    brokers: Vec<String>,
    topic: String,
    key: Option<String>,
    value: Option<String>,
    headers: Option<String>,
    #[serde(default)]
    at_least_once: bool,
    #[serde(default)]
    format: Format,
    #[serde(default)]
    key_format: Format,
    #[serde(default)]
    settings: BTreeMap<String, String>,
}

#[derive(Clone, Copy, Default, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Format {
    #[default]
    Text,
    Bytes,
    Json,
}

#[derive(Clone, Copy, Debug, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Part {
    Topic,
    Partition,
    Offset,
    Key,
    Value,
    Timestamp,
    Headers,
}

/// Those of Storm's Kafka spout.
const PARTS: [Part; 5] = [Part::Topic, Part::Partition, Part::Offset, Part::Key, Part::Value];

fn connection(brokers: &[String], settings: BTreeMap<String, String>) -> Kafka {
    let kafka = Kafka::new(brokers.join(","));
    settings.into_iter().fold(kafka, |kafka, (key, value)| kafka.set(key, value))
}

fn spout(with: SpoutOptions, mut setup: Setup) -> Result<Added> {
    let SpoutOptions { brokers, topic: topics, group, format, key_format, fields, settings } = with;
    ensure!(!topics.is_empty(), "`topic:` names no topic");
    let mut kafka = connection(&brokers, settings);
    if let Some(group) = group {
        kafka = kafka.set("group.id", group);
    }
    kafka.consumer(setup.id())?;
    let parts = fields.unwrap_or(PARTS.into());
    setup.emits(parts.iter().map(|part| format!("{part:?}").to_lowercase()).collect::<Fields>());

    Ok(setup.spout(move || {
        let spout = topics[1..].iter().fold(KafkaSpout::new(&kafka, &topics[0]), KafkaSpout::topic);
        let (parts, mut tuple) = (parts.clone(), Values::new());
        spout.decode(move |record, out| {
            tuple.clear();
            for part in &parts {
                read(*part, record, &out, (key_format, format), &mut tuple)?;
            }
            out.emit(&tuple)
        })
    }))
}

fn read(
    part: Part,
    record: KafkaRecordRef,
    out: &Decoded<Values>,
    formats: (Format, Format),
    to: &mut Values,
) -> Result {
    match part {
        Part::Topic => to.push(record.topic),
        Part::Partition => to.push(record.partition),
        Part::Offset => to.push(record.offset),
        Part::Timestamp => to.push(record.timestamp_ms),
        Part::Key => formats.0.read(record.key, to).context("the key (see `key_format:`)")?,
        Part::Value => formats.1.read(record.value, to).context("the value (see `format:`)")?,
        Part::Headers => to.push_map(|map| {
            for (name, bytes) in &out.headers() {
                let bytes = bytes.as_deref();
                let text = bytes.and_then(|bytes| str::from_utf8(bytes).ok());
                map.extend([Value::from(name.as_str()), text.map_or(bytes.into(), Value::from)]);
            }
        }),
    }
    Ok(())
}

fn sink(with: SinkOptions, setup: Setup) -> Result<Added> {
    let SinkOptions {
        brokers,
        topic,
        key,
        value,
        headers,
        at_least_once,
        format,
        key_format,
        settings,
    } = with;
    let kafka = connection(&brokers, settings);
    (if at_least_once { Kafka::producer } else { Kafka::transactional_producer })(&kafka, None)?;
    let fields = setup.input_fields()?.clone();
    let index = |name: Option<String>| name.map(|name| fields.index(&name)).transpose();
    let (key, headers) = (index(key)?, index(headers)?);
    let value = index(value)?.or((fields.len() == 1).then_some(0));

    Ok(setup.bolt(move || {
        let (fields, mut row) = (fields.clone(), Values::new());
        let (mut key_json, mut value_json) = (Vec::new(), Vec::new());
        let sink = KafkaSink::<Values, _>::new(&kafka, &topic, move |tuple, mut record| {
            if let Some(index) = headers {
                record = add_headers(tuple.field(index)?, record)?;
            }
            let key = key.map_or(Ok(Value::Null), |index| tuple.field(index))?;
            let record = match key_format.write(key, &mut key_json)? {
                Some(key) => record.key(key),
                None => record,
            };
            let value = match value {
                Some(index) => tuple.field(index)?,
                None => by_name(tuple, &fields, &mut row)?,
            };
            match format.write(value, &mut value_json)? {
                Some(value) => record.send(value),
                None => record.send_tombstone(),
            }
        });
        if at_least_once { sink.at_least_once() } else { sink }
    }))
}

/// The whole tuple as one map.
fn by_name<'a>(tuple: ValuesRef, fields: &Fields, row: &'a mut Values) -> Result<Value<'a>> {
    let (values, names) = (tuple.len(), fields.len());
    ensure!(values == names, "the tuple has {values} values for {names} fields");
    row.clear();
    row.push_map(|map| {
        map.extend(fields.iter().zip(tuple.iter()).flat_map(|(name, value)| [name.into(), value]));
    });
    row.view().field(0)
}

fn add_headers<'a>(headers: Value, mut record: Outgoing<'a>) -> Result<Outgoing<'a>> {
    match headers {
        Value::Null => {}
        Value::Map(headers) => {
            for (name, value) in headers.iter() {
                record = record.header(name.text()?, Format::Text.write(value, &mut Vec::new())?);
            }
        }
        other => bail!("the headers must be a map, not {other:?}"),
    }
    Ok(record)
}

impl Format {
    fn read(self, bytes: Option<&[u8]>, to: &mut Values) -> Result {
        match (self, bytes) {
            (Self::Text, Some(bytes)) => to.push(simdutf8::compat::from_utf8(bytes)?),
            (Self::Json, Some(bytes)) => to.push_json(bytes)?,
            (_, bytes) => to.push(bytes),
        }
        Ok(())
    }

    fn write<'a>(self, value: Value<'a>, json: &'a mut Vec<u8>) -> Result<Option<&'a [u8]>> {
        Ok(match (self, value) {
            (_, Value::Null) => None,
            (Self::Text | Self::Bytes, Value::Text(text)) => Some(text.as_bytes()),
            (Self::Text | Self::Bytes, Value::Bytes(bytes)) => Some(bytes),
            _ => {
                json.clear();
                value.check_standard_json()?;
                value.write_json(json)?;
                Some(json)
            }
        })
    }
}
