//! Who may do what in the tree.
//!
//! Nimbus owns everything. Supervisors read what they must run and write only their own
//! registrations. A worker reads its topology's two nodes and writes only that topology's beats,
//! errors, positions and checkpoints.

use std::collections::BTreeSet;
use std::convert::Infallible;
use std::sync::Arc;

use anyhow::{Context, Result, bail, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use ring::digest::{SHA1_FOR_LEGACY_USE_ONLY, digest};
use zookeeper_client::{Acl, Acls, AuthId, CreateMode, Error, Permission};

use super::{
    ASSIGNMENTS, BEATS, CHECKPOINTS, CREDENTIALS, ERRORS, NIMBUSES, POSITIONS, STORMS, SUPERVISORS,
    Store,
};
use crate::nodes::{Ensemble, Login};

pub const NIMBUS_USER: &str = "nimbus";
pub const SUPERVISOR_USER: &str = "supervisor";

const TREE: [&str; 10] = [
    "/",
    STORMS,
    ASSIGNMENTS,
    CREDENTIALS,
    NIMBUSES,
    SUPERVISORS,
    BEATS,
    ERRORS,
    POSITIONS,
    CHECKPOINTS,
];

/// A user's id in ZooKeeper's `digest` scheme.
pub fn id(user: &str, password: &str) -> String {
    let hash = digest(&SHA1_FOR_LEGACY_USE_ONLY, format!("{user}:{password}").as_bytes());
    format!("{user}:{}", BASE64_STANDARD.encode(hash))
}

fn grant(permission: Permission, login: &Login) -> Acl {
    Acl::new(permission, AuthId::new("digest", &id(&login.user, &login.password)))
}

/// The ACL of a node in `directory` or of the directory itself; with `workers`, of their
/// topology's node.
pub fn of<'a>(
    directory: &str,
    supervisor: &Login,
    workers: impl IntoIterator<Item = &'a Login>,
) -> Vec<Acl> {
    let add_and_remove = Permission::READ | Permission::CREATE | Permission::DELETE;
    let for_supervisor = if directory == SUPERVISORS { add_and_remove } else { Permission::READ };
    let for_worker = match directory {
        STORMS | ASSIGNMENTS => Some(Permission::READ),
        BEATS | ERRORS => Some(add_and_remove),
        POSITIONS | CHECKPOINTS => Some(Permission::READ | Permission::WRITE),
        _ => None,
    };
    let nimbus = Acl::new(Permission::ALL, AuthId::new("digest", &supervisor.owner));
    let mut acl = vec![nimbus, grant(for_supervisor, supervisor)];
    acl.extend(workers.into_iter().filter_map(|worker| Some(grant(for_worker?, worker))));
    acl
}

/// Makes whatever is missing of the tree at `root`. The store must be nimbus's, and rooted at `/`.
pub async fn create_tree(store: &Store, root: &str, supervisor: &Login) -> Result<()> {
    for directory in TREE {
        let path = format!("{root}{}", directory.trim_end_matches('/'));
        let acl = of(directory, supervisor, None);
        match store.client.mkdir(&path, &CreateMode::Persistent.with_acls(Acls::new(&acl))).await {
            Ok(()) => {}
            Err(Error::NoAuth) => {
                bail!("{root} in ZooKeeper belongs to other credentials; {FOREIGN_TREE}")
            }
            Err(error) => return Err(error).with_context(|| format!("creating {path}")),
        }
    }
    Ok(())
}

const FOREIGN_TREE: &str =
    "use the credentials it was made with, or choose another storm.zookeeper.root";

/// Runs a daemon's `session` on one connection after another, but only on a tree that passes
/// [`check_tree`]. A bad tree at the start is a mistake to stop for. Later it is an accident to
/// wait out.
pub async fn serve_tree(
    ensemble: &Ensemble,
    login: &Login,
    supervisor: &Login,
    mut session: impl AsyncFnMut(Arc<Store>) -> Result<Infallible>,
) -> anyhow::Error {
    let mut accepted_once = false;
    let checked = async |store: Arc<Store>| match check_tree(&store, supervisor).await? {
        Err(refusal) if accepted_once => Err(refusal),
        Err(refusal) => Ok(refusal),
        Ok(()) => {
            accepted_once = true;
            match session(store).await? {}
        }
    };
    Store::keep_connected(ensemble, login, checked).await
}

/// Finds out whether the tree is this cluster's and shut to everyone else. The outer error is a
/// failure to find out; the inner one is the verdict.
pub async fn check_tree(store: &Store, supervisor: &Login) -> Result<Result<()>> {
    // ZooKeeper hides the hashes from all but an administrator. Being let in proves our own.
    let outline = |acl: &[Acl]| -> BTreeSet<String> {
        let user = |entry: &Acl| entry.id().split(':').next().unwrap_or_default().to_owned();
        acl.iter()
            .map(|entry| format!("{}:{} may {}", entry.scheme(), user(entry), entry.permission()))
            .collect()
    };
    for directory in TREE {
        let found = match store.client.get_acl(directory).await {
            Err(error) if !matches!(error, Error::NoNode | Error::NoAuth) => {
                return Err(error.into());
            }
            found => found,
        };
        let path = format!("{}{}", store.client.path(), directory.trim_end_matches('/'));
        let verdict = || match found {
            Ok((acl, _)) => {
                let (found, expected) = (outline(&acl), outline(&of(directory, supervisor, None)));
                ensure!(
                    found == expected,
                    "the ACL of {path} in ZooKeeper is {found:?}, and must be {expected:?}"
                );
                Ok(())
            }
            Err(Error::NoNode) => {
                bail!("{path} does not exist in ZooKeeper; run `squall init-cluster` first")
            }
            Err(_) => bail!("{path} in ZooKeeper belongs to other credentials; {FOREIGN_TREE}"),
        };
        if let Err(refusal) = verdict() {
            return Ok(Err(refusal));
        }
    }
    Ok(Ok(()))
}
