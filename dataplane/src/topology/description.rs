//! A topology as plain data, for people and for other processes.

use std::fmt::{self, Display};

use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64;

use super::{Plan, Subscription};
use crate::Settings;

/// A topology without its code.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Description {
    /// The topology's name.
    pub name: String,
    /// Its components, in the order of their task ids.
    pub components: Vec<ComponentDescription>,
    /// The settings that it was given.
    pub settings: Settings,
    /// Whether it takes checkpoints.
    #[serde(default)]
    pub is_checkpointed: bool,
    /// A hash of the graph, with task counts and settings left out.
    pub fingerprint: String,
}

/// A spout or a bolt.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct ComponentDescription {
    /// Its name.
    pub name: String,
    /// Whether it is a spout.
    pub is_spout: bool,
    /// How many tasks it has.
    pub tasks: usize,
    /// Whether any of its inputs is grouped by key.
    pub is_keyed: bool,
    /// Whether its tasks share one host and never leave it.
    pub stays_on_host: bool,
    /// That host, if it is named.
    pub host: Option<String>,
    /// The streams that it reads.
    pub inputs: Vec<InputDescription>,
}

/// A bolt's subscription.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct InputDescription {
    /// The component that emits the stream.
    pub source: String,
    /// The stream's name; `default` for the main one.
    pub stream: String,
    /// The grouping's name.
    pub grouping: String,
    /// The Rust type of its tuples.
    pub tuple: String,
}

impl Plan {
    /// The topology without its code.
    pub fn description(&self) -> Description {
        let input = |input: &Subscription| InputDescription {
            source: self.components[input.source].component.name.clone(),
            stream: input.side.unwrap_or("default").into(),
            grouping: input.grouping.name().into(),
            tuple: input.grouping.tuple_type().1.into(),
        };
        let components = self.components.iter().map(|planned| ComponentDescription {
            name: planned.component.name.clone(),
            is_spout: planned.component.is_spout,
            tasks: planned.tasks.len(),
            is_keyed: planned.component.inputs.iter().any(|input| input.grouping.is_keyed()),
            stays_on_host: planned.tuning.host.is_some()
                || planned.tuning.stays_on_host.unwrap_or(planned.component.stays_on_host),
            host: planned.tuning.host.clone(),
            inputs: planned
                .component
                .inputs
                .iter()
                .filter(|it| it.copy_of.is_none())
                .map(input)
                .collect(),
        });
        let components: Vec<_> = components.collect();
        let graph: Vec<_> = components.iter().map(|it| (&it.name, &it.inputs)).collect();
        let fingerprint = format!("{:016x}", xxh3_64(format!("{graph:?}").as_bytes()));
        Description {
            name: self.name().into(),
            components,
            settings: self.settings.clone(),
            is_checkpointed: self.is_checkpointed(),
            fingerprint,
        }
    }
}

impl Display for Description {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        writeln!(f, "topology {}", self.name)?;
        for ComponentDescription { name, is_spout, tasks, inputs, .. } in &self.components {
            writeln!(f, "  {} {name} x{tasks}", if *is_spout { "spout" } else { "bolt" })?;
            for InputDescription { source, stream, grouping, .. } in inputs {
                writeln!(f, "    <- {source}/{stream} ({grouping})")?;
            }
        }
        self.settings.iter().try_for_each(|(key, value)| writeln!(f, "  {key} = {value}"))
    }
}
