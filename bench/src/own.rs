//! A user's topology in YAML, with the load in place of one of its spouts.

use std::path::Path;

use squall::prelude::*;
use squall::{LoadTest, Registry, StandIn};

use crate::Args;

pub fn build(file: &Path, args: &Args, load: &mut LoadTest) -> Result<Topology> {
    let (Some(spout), Some(input)) = (&args.spout, &args.input) else {
        bail!("name the spout to replace with --spout, and the records to replay with --input");
    };
    let mut registry = Registry::stock();
    let stand_in = StandIn::watching(&mut registry);
    let (mut topology, _) = args.properties.load(file, &registry, false)?;
    load.replace(&mut topology, spout, stand_in.read(spout, input)?)?;
    Ok(topology)
}
