//! A job that runs YAML topologies, as `squall run` does, and adds a bolt of its own to the stock ones.
//!
//! `cargo run --features yaml --example own_components -- examples/own_components.yaml`

use serde::Deserialize;
use squall::prelude::*;
use squall::{Added, Registry, Setup, Value, Values, YamlArgs};

/// What follows `with:`.
#[derive(Deserialize)]
struct Options {
    rate: f64,
}

/// The fields that the bolt reads, by name.
#[derive(Deserialize)]
struct Order<'a> {
    item: &'a str,
    net: f64,
}

fn add_tax(Options { rate }: Options, mut setup: Setup) -> Result<Added> {
    let fields = setup.input_fields()?.clone();
    // Asked now, so that a missing field is reported before anything starts.
    fields.index("item").and(fields.index("net"))?;
    setup.emits(["item", "gross"]);
    Ok(setup.bolt(move || {
        let fields = fields.clone();
        bolt_fn(move |tuple: Input<Values>, out: &mut Output<Values>| {
            let Order { item, net } = tuple.to_row(&fields)?;
            out.emit([Value::from(item), (net * (1.0 + rate)).into()]);
            Ok(())
        })
    }))
}

fn main() -> ExitCode {
    squall::main(|args: YamlArgs| args.load(Registry::stock().bolt("tax", add_tax)))
}
