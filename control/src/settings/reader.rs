//! Reads the values of a settings file, and judges the keys that are left.

use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::de::DeserializeOwned;
use serde_norway::{Mapping, Value};
use squall_store::Location;

use crate::nodes::Address;

/// Takes keys out of the file, and remembers which it was asked for.
pub struct Reader {
    entries: Mapping,
    known: Vec<&'static str>,
}

impl Reader {
    pub fn new(yaml: &str, overrides: &[(String, serde_json::Value)]) -> Result<Self> {
        let entries: Option<Mapping> = serde_norway::from_str(yaml.trim_start_matches('\u{feff}'))?;
        let mut entries = entries.unwrap_or_default();
        for (key, value) in overrides {
            entries.insert(key.as_str().into(), serde_norway::to_value(value)?);
        }
        Ok(Self { entries, known: Vec::new() })
    }

    pub fn get<T: DeserializeOwned>(&mut self, key: &'static str) -> Result<Option<T>> {
        self.known.push(key);
        let value = self.entries.shift_remove(key).unwrap_or_default();
        let read = |value| serde_norway::from_value(value);
        read(value.clone()).or_else(|error| read(unquoted(value)).map_err(|_| error)).context(key)
    }

    pub fn path(&mut self, key: &'static str, folder: &Path) -> Result<Option<PathBuf>> {
        let Some(path) = self.get::<PathBuf>(key)? else { return Ok(None) };
        ensure!(
            !path.starts_with("~"),
            "{key}: only a shell knows what ~ means; write the path out"
        );
        Ok(Some(folder.join(path)))
    }

    pub fn location(&mut self, key: &'static str, folder: &Path) -> Result<Option<Location>> {
        let Some(text) = self.get::<String>(key)? else { return Ok(None) };
        Ok(Some(match text.parse().context(key)? {
            Location::Folder(path) => Location::Folder(folder.join(path)),
            remote => remote,
        }))
    }

    pub fn count(&mut self, key: &'static str, default: u32) -> Result<u64> {
        let count = self.get(key)?.unwrap_or(default);
        ensure!(count > 0, "{key} must be at least 1");
        Ok(count.into())
    }

    pub fn time(&mut self, key: &'static str, default: f64) -> Result<Duration> {
        let value = self.get(key)?.unwrap_or(default);
        ensure!(
            (0.01..=1e7).contains(&value),
            "{key} must be between 0.01 and 10000000, not {value}"
        );
        Ok(Duration::from_secs_f64(value))
    }

    /// A list of `host` or `host:port`, or the same as one text with commas.
    pub fn addresses(&mut self, key: &'static str, default_port: u16) -> Result<Vec<Address>> {
        if let Some(text @ Value::String(_)) = self.entries.get_mut(key) {
            *text = text.as_str().unwrap_or_default().split(',').map(str::trim).collect();
        }
        let entries: Vec<String> = self.get(key)?.unwrap_or(vec!["localhost".into()]);
        ensure!(!entries.is_empty(), "{key} must name at least one host");
        let parse = |entry: &str| {
            if is_host(entry) {
                return Some(Address { host: entry.into(), port: default_port });
            }
            let (host, port) = entry.rsplit_once(':')?;
            let host = host.trim_start_matches('[').trim_end_matches(']');
            is_host(host).then_some(Address { host: host.into(), port: port.parse().ok()? })
        };
        entries
            .iter()
            .map(|entry| {
                parse(entry).ok_or_else(|| anyhow!("{key}: {entry:?} is not a host or host:port"))
            })
            .collect()
    }

    /// Judges the keys that nobody asked for.
    pub fn leftovers(&self) -> Result<Vec<String>> {
        let note = |key: &Value| {
            let key =
                key.as_str().with_context(|| format!("{key:?} is not the name of a setting"))?;
            let (distance, nearest) = (self.known.iter())
                .map(|known| (strsim::damerau_levenshtein(&key.to_lowercase(), known), known))
                .min()
                .expect("keys have been asked for");
            if distance > 2 && is_for_the_jvm(key) {
                Ok(format!("{key} only means something to Storm's JVMs, and is ignored"))
            } else if key.starts_with("topology.") {
                bail!(
                    "{key} belongs to a topology: set it in the job, or with `squall submit -c` or `rebalance -t`"
                )
            } else if distance <= key.len() / 3 {
                bail!("unknown key {key}; did you mean {nearest}?")
            } else if let Some(dotted) =
                self.known.iter().find(|known| known.starts_with(&format!("{key}.")))
            {
                bail!("unknown key {key}; keys are written out in full, such as {dotted}")
            } else {
                bail!("unknown key {key}; the keys are {}", self.known.join(", "))
            }
        };
        self.entries.keys().map(note).collect()
    }
}

/// What a text means as a number or a switch, in Storm's older YAML or from a template that quotes
/// everything.
fn unquoted(value: Value) -> Value {
    match &value {
        Value::Sequence(items) => items.iter().cloned().map(unquoted).collect(),
        Value::String(text) => match text.to_lowercase().as_str() {
            "yes" | "on" | "true" => true.into(),
            "no" | "off" | "false" => false.into(),
            other => other.parse().map_or(value, Value::Number),
        },
        _ => value,
    }
}

pub fn is_host(text: &str) -> bool {
    let in_name = |byte: u8| byte.is_ascii_alphanumeric() || b"-._".contains(&byte);
    text.parse::<std::net::IpAddr>().is_ok() || (!text.is_empty() && text.bytes().all(in_name))
}

fn is_for_the_jvm(key: &str) -> bool {
    const WORDS: [&str; 11] = [
        "childopts",
        "java",
        "jvm",
        "heap",
        "onheap",
        "offheap",
        "kryo",
        "classpath",
        "log4j2",
        "thrift",
        "netty",
    ];
    key == "storm.messaging.transport"
        || (key.split('.').any(|word| WORDS.contains(&word)) && !key.contains(".tls."))
}
