//! Where a submitted topology keeps its checkpoints, and so which state it starts from.

use squall_dataplane::keys;
use squall_store::Location;

use crate::api::Lineage;
use crate::http::Refusal;
use crate::nodes::{Commits, Topology};
use crate::settings::STATE_STORE;
use crate::store::View;

/// The location of its checkpoints: a new one, or that of the topology which it goes on from.
pub fn locate(
    view: &View,
    (id, topology): (&str, &Topology),
    Lineage { is_checkpointed, fresh, resume }: &Lineage,
    commits: &Commits,
    usual: Option<&Location>,
) -> Result<Option<String>, Refusal> {
    let name = &topology.name;
    let predecessor = topology.replaces().and_then(|old| view.topologies.get(old));
    let inherited = match resume {
        None => predecessor.and_then(|old| old.checkpoints.clone()).filter(|_| !fresh),
        Some(_) if predecessor.is_some() || *fresh => {
            return Err(Refusal::conflict(format!("--resume is for a {name} that was killed")));
        }
        Some(wanted) => {
            let mut found =
                commits.commits.iter().filter(|it| [&it.topology, ""].contains(&&wanted[..]));
            let known = Vec::from_iter(commits.commits.iter().map(|it| &it.topology));
            let none =
                || format!("there is no such checkpoint to resume; {name} has those of {known:?}");
            Some(found.next_back().ok_or_else(|| Refusal::invalid(none()))?.location.clone())
        }
    };
    let named = topology.job.settings.get(keys::STATE_STORE).and_then(|it| it.as_str());
    let named = named.map(str::parse::<Location>).transpose();
    let named = named.map_err(|error| Refusal::invalid(format!("{error:#}")))?;

    let mistake = match (inherited, named.as_ref().or(usual)) {
        (None, _) if !is_checkpointed => return Ok(None),
        (Some(_), _) if !is_checkpointed => {
            format!("{name} has state, and this build keeps none; --fresh does without it")
        }
        (Some(location), _) if commits.at(&location).is_some_and(|last| !last.is_resumable) => {
            format!(
                "the state of {name} counts an input that cannot rewind; --fresh does without it"
            )
        }
        (Some(location), _) => {
            match named.filter(|it| !location.starts_with(&it.join("").to_string())) {
                Some(other) => {
                    format!("the state of {name} is in {location}, and cannot move to {other}")
                }
                None => return Ok(Some(location)),
            }
        }
        (None, Some(Location::Folder(folder))) if folder.is_relative() => {
            format!("on a cluster {} is an absolute path, not {folder:?}", keys::STATE_STORE)
        }
        (None, Some(store)) => return Ok(Some(store.join(id).to_string())),
        (None, None) => format!(
            "{name} has state, and this cluster has nowhere safe to keep it: set {STATE_STORE} \
             for nimbus, or {} for the topology, to s3://BUCKET/PREFIX or to a folder that all \
             hosts share",
            keys::STATE_STORE
        ),
    };
    Err(Refusal::invalid(mistake))
}
