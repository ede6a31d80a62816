//! `use: drpc`, `drpc-gather` and `drpc-return`, with the fields of Storm's DRPC.

use serde::Deserialize;
use squall_dataplane::call::FUNCTION_PREFIX;
use squall_dataplane::{
    Bolt, Context, Input, Output, Result, SpoutEmission, bail, bolt_fn, ensure, keys,
};

use super::gather::{Gathering, Step};
use super::reply::Replier;
use super::spout::{CallSpout, Form};
use super::{Call, MOST_ROUNDS, round_stream, task_of};
use crate::{Added, Fields, Inlet, Registry, Routing, Setup, Value, Values};

const RETURN_INFO: &str = "return-info";
const NOTICE_FIELDS: [&str; 3] = [RETURN_INFO, "step", "seconds"];

pub fn register(registry: &mut Registry) {
    registry.spout("drpc", add_spout);
    registry.bolt("drpc-gather", add_gather);
    registry.bolt("drpc-return", add_return);
}

/// Storm's keys. Only the id is read back.
fn return_info(call: Call) -> String {
    format!(r#"{{"id":"{call}","host":"squall","port":{}}}"#, task_of(call))
}

fn call_of(info: Value) -> Result<Call> {
    #[derive(Deserialize)]
    struct Info<'a> {
        id: &'a str,
    }
    let read = || serde_json::from_str::<Info>(info.as_str()?).ok()?.id.parse().ok();
    read().with_context(|| format!("expected the spout's `{RETURN_INFO}`, not {info:?}"))
}

struct Dynamic;

impl Form for Dynamic {
    type Out = Values;
    type Notice = Values;

    fn call(
        &mut self,
        call: Call,
        text: String,
        to: SpoutEmission<CallSpout<Self>, Values>,
    ) -> Result {
        to.emit(call, Values::from([&text, &return_info(call)]));
        Ok(())
    }

    fn notice(call: Call, step: Step) -> Values {
        let (name, seconds) = match step {
            Step::Begin(seconds) => ("begin", seconds),
            Step::Complete => ("complete", 0),
            Step::Abandon => ("abandon", 0),
        };
        Values::from([Value::from(&return_info(call)), name.into(), seconds.into()])
    }
}

#[derive(Deserialize)]
struct SpoutOptions {
    function: Option<String>,
}

fn add_spout(with: SpoutOptions, mut setup: Setup) -> Result<Added> {
    let function = with.function.unwrap_or(setup.id.into());
    ensure!(!function.is_empty(), "its `function` is empty");
    setup.topology.set(format!("{FUNCTION_PREFIX}{}", setup.id), function);
    setup.settings.set(keys::ACKERS, 1);
    setup.emits(["args", RETURN_INFO]);
    for name in (1..=MOST_ROUNDS).map(|round| round_stream::<()>(round).name()) {
        if setup.readers().iter().any(|link| link.stream == name) {
            setup.emits_on(name, NOTICE_FIELDS);
        }
    }
    Ok(setup.spout(|| CallSpout::new(Dynamic)))
}

#[derive(Deserialize)]
struct ReturnOptions {
    field: Option<String>,
}

fn add_return(with: ReturnOptions, setup: Setup) -> Result<Added> {
    let fields = setup.input_fields()?;
    ensure!(
        fields.len() >= 2,
        "it needs a result and the `{RETURN_INFO}`, but its input has one field"
    );
    // As in Storm, they are the first two fields if their names do not say otherwise.
    let info = fields.index(RETURN_INFO).unwrap_or(1);
    let result = with.field.map_or(Ok(usize::from(info == 0)), |name| fields.index(&name))?;
    Ok(setup.bolt(move || {
        let mut replier = Replier::default();
        bolt_fn(move |tuple: Input<Values>, out: &mut Output<()>| {
            replier.reply(call_of(tuple.field(info)?)?, out.task(), |bytes| {
                match tuple.field(result)? {
                    Value::Text(text) => bytes.extend(text.as_bytes()),
                    other => other.write_json(bytes)?,
                }
                Ok(())
            })
        })
    }))
}

#[derive(Deserialize)]
struct GatherOptions {
    field: String,
}

/// Makes a list of one field of a call's parts.
#[derive(Default)]
struct Lists(Gathering<Values>);

impl Bolt for Lists {
    type In = Values;
    type Out = Values;

    fn execute(&mut self, notice: Input<Values>, out: &mut Output<Values>) -> Result {
        let (info, name, seconds) = (notice.field(0)?, notice.field(1)?, notice.field(2)?);
        let step = match (name.text()?, seconds) {
            ("begin", Value::Int(seconds)) => Step::Begin(u32::try_from(seconds)?.into()),
            ("complete", _) => Step::Complete,
            ("abandon", _) => Step::Abandon,
            _ => bail!("{notice:?} is no step of a call"),
        };
        if let Some(parts) = self.0.step(call_of(info)?, step, out.now())? {
            out.emit(Values::from([Value::List(parts.view()), info]));
        }
        Ok(())
    }
}

fn add_gather(with: GatherOptions, mut setup: Setup) -> Result<Added> {
    let is_notices = |inlet: &Inlet| inlet.fields == Fields::from(NOTICE_FIELDS);
    let notices: Vec<_> = setup.inputs().iter().filter(|it| is_notices(it)).collect();
    let [Inlet { link: notices, .. }] = notices[..] else {
        bail!("beside the parts it needs one stream from the `drpc` spout, such as `gather-1`");
    };
    let by_call = Routing::Fields([RETURN_INFO].into());
    let goes_with_notices = |inlet: &Inlet| match &notices.routing {
        Routing::All => true,
        routing => {
            inlet.link.routing == *routing && [&by_call, &Routing::Global].contains(&routing)
        }
    };
    ensure!(
        setup.tasks() == 1 || setup.inputs().iter().all(goes_with_notices),
        "a call's parts could miss each other: group all its inputs by FIELDS [{RETURN_INFO}], \
         or `{}` by ALL for a list from every task",
        notices.stream
    );
    let places = |inlet: &Inlet| match is_notices(inlet) {
        true => Ok(None),
        false => Ok(Some((inlet.fields.index(RETURN_INFO)?, inlet.fields.index(&with.field)?))),
    };
    let places = setup.inputs().iter().map(places).collect::<Result<Vec<_>>>()?;
    setup.emits(["result", RETURN_INFO]);
    Ok(setup.bolt_on(Lists::default, move |lists, input, tuple, out| {
        let Some((info, part)) = places[input] else { return lists.execute(tuple, out) };
        if let Some(parts) = lists.0.of(call_of(tuple.field(info)?)?) {
            parts.push(tuple.field(part)?);
        }
        Ok(())
    }))
}
