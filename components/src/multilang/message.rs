//! What a child can say.

use squall_dataplane::{Context, Error, Result, TaskId, bail};

use super::script::{DEFAULT_STREAM, Declared, Script};
use crate::{Value, Values, ValuesRef};

pub(super) enum Message<'a> {
    /// The answer to the handshake. Our own clients list the optional calls that they want.
    Pid {
        handles: Option<ValuesRef<'a>>,
    },
    Emit(Emitted<'a>),
    Ack {
        id: Value<'a>,
    },
    Fail {
        id: Value<'a>,
        reason: Option<&'a str>,
    },
    Sync,
    /// The answer to `save` and to `restore`.
    State(&'a str),
    /// In the middle of `restore`: which of so many tasks has each of these keys?
    Owners {
        keys: ValuesRef<'a>,
        tasks: usize,
    },
    /// A spout's input has ended.
    End,
    Log {
        text: Value<'a>,
        level: Value<'a>,
    },
    Error {
        text: Value<'a>,
    },
    Metric {
        name: &'a str,
        kind: Option<&'a str>,
        value: Value<'a>,
    },
    Unknown,
}

pub(super) struct Emitted<'a> {
    /// An error if it holds a value that cannot be read.
    pub tuple: Result<ValuesRef<'a>, String>,
    pub stream: &'a str,
    pub task: Option<TaskId>,
    pub id: Value<'a>,
    anchors: Value<'a>,
    pub wants_task_ids: bool,
}

impl<'a> Message<'a> {
    /// `flaw` says why a part of the map could not be read.
    pub fn of(message: &'a Values, flaw: Option<Error>) -> Result<Self> {
        use Value::{Bool, Int, List, Null, Text};
        let Some(Value::Map(map)) = message.view().get(0) else { bail!("this is not a map") };
        let [mut command, mut tuple, mut id, mut anchors, mut stream, mut task, mut need_task_ids] =
            [Null; 7];
        for (key, value) in map.iter() {
            match key.as_str() {
                Some("command") => command = value,
                Some("tuple") => tuple = value,
                Some("id") => id = value,
                Some("anchors") => anchors = value,
                Some("stream") => stream = value,
                Some("task") => task = value,
                Some("need_task_ids") => need_task_ids = value,
                _ => {}
            }
        }
        let rare = |key| map.get(key).unwrap_or(Null);
        Ok(match command {
            Text("emit") => {
                let task = match task {
                    Null | Int(0) => None,
                    Int(id) => Some(id.try_into().ok().context("there is no such task")?),
                    _ => bail!("`task` is not a number"),
                };
                let tuple = match (tuple, flaw) {
                    (_, Some(flaw)) => Err(format!("{flaw:#}, in {tuple:.200}")),
                    (List(tuple), _) => Ok(tuple),
                    _ => bail!("`tuple` is not a list"),
                };
                let stream = if stream == Null { DEFAULT_STREAM } else { stream.text()? };
                let wants_task_ids = task.is_none() && need_task_ids != Bool(false);
                Self::Emit(Emitted { tuple, stream, task, id, anchors, wants_task_ids })
            }
            Text("ack") => Self::Ack { id },
            Text("fail") => Self::Fail { id, reason: rare("msg").as_str() },
            Text("sync") => Self::Sync,
            Text("state") => Self::State(rare("state").text()?),
            Text("owners") => match (rare("keys"), rare("tasks"), flaw) {
                (.., Some(flaw)) => return Err(flaw),
                (List(keys), Int(tasks @ 1..=0xffff), _) => {
                    Self::Owners { keys, tasks: tasks as usize }
                }
                _ => bail!("`owners` needs a list `keys` and a number `tasks`"),
            },
            Text("end") => Self::End,
            Text("log") => Self::Log { text: rare("msg"), level: rare("level") },
            Text("error") => Self::Error { text: rare("msg") },
            Text("metrics") => Self::Metric {
                name: rare("name").text()?,
                kind: rare("kind").as_str(),
                value: rare("params"),
            },
            Text(_) => Self::Unknown,
            _ if rare("pid") != Null => Self::Pid {
                handles: if let List(names) = rare("handles") { Some(names) } else { None },
            },
            _ => bail!("the message has no `command`"),
        })
    }
}

impl<'a> Emitted<'a> {
    /// The tuple and its stream, if the script declares one that it fits.
    pub fn checked<'s>(&self, script: &'s Script) -> Result<(ValuesRef<'a>, &'s Declared)> {
        let tuple = self.tuple.clone().map_err(Error::msg)?;
        Ok((tuple, script.stream_for(self.stream, tuple)?))
    }

    /// The ids that a bolt anchors to: a list of them, one alone, or none.
    pub fn anchors(&self) -> impl Iterator<Item = Value<'a>> + Clone {
        let (one, many) = match self.anchors {
            Value::Null => (None, None),
            Value::List(ids) => (None, Some(ids.iter())),
            id => (Some(id), None),
        };
        one.into_iter().chain(many.into_iter().flatten())
    }
}
