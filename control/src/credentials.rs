//! The cluster's secrets: one file for each role, so that a host gets only what its role needs.

use std::io::Write;
use std::path::Path;

use anyhow::{Context, Result};
use rcgen::{
    BasicConstraints, CertificateParams, DnType, ExtendedKeyUsagePurpose, IsCa, Issuer, KeyPair,
};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::disk;
use crate::http::{Access, secret};
use crate::nodes::{Ensemble, Identity, Login, WorkerCredentials, decode, encode};
use crate::settings::Settings;
use crate::store::{Store, acl};
use crate::text::hex;

/// The name in every nimbus's certificate. Clients check the role, so hosts can come and go.
pub(crate) const NIMBUS_NAME: &str = "nimbus.squall.internal";
/// The name in the supervisors' certificate.
pub(crate) const SUPERVISOR_NAME: &str = "supervisor.squall.internal";

const NIMBUS_FILE: &str = "nimbus.json";
const SUPERVISOR_FILE: &str = "supervisor.json";
const TOKEN_FILE: &str = "token";
/// The authority's certificate, which is no secret.
const AUTHORITY_FILE: &str = "authority.pem";
/// A key and certificate for the ZooKeeper servers.
const ZOOKEEPER_FILE: &str = "zookeeper.pem";

/// What nimbus holds: everything.
#[derive(Serialize, Deserialize)]
pub(crate) struct NimbusCredentials {
    pub(crate) login: Login,
    pub(crate) token: String,
    pub(crate) supervisor: SupervisorCredentials,
    authority_key: String,
}

/// What a supervisor holds. Its password also opens the daemons' artifacts and logs to each other.
#[derive(Serialize, Deserialize)]
pub(crate) struct SupervisorCredentials {
    pub(crate) login: Login,
    pub(crate) identity: Identity,
}

/// What a user of the API holds.
pub(crate) struct ClientCredentials {
    pub(crate) token: String,
    pub(crate) authority: String,
}

impl NimbusCredentials {
    pub(crate) fn load(directory: &Path) -> Result<Self> {
        load_json(directory, NIMBUS_FILE)
    }

    pub(crate) fn generate() -> Result<Self> {
        let key = KeyPair::generate()?;
        let authority = authority_params().self_signed(&key)?.pem();
        let authority_key = key.serialize_pem();
        let password = secret()?;
        let owner = acl::id(acl::NIMBUS_USER, &password);
        let supervisor = SupervisorCredentials {
            login: Login {
                user: acl::SUPERVISOR_USER.into(),
                password: secret()?,
                owner: owner.clone(),
            },
            identity: issue(&authority, &authority_key, vec![SUPERVISOR_NAME.into()])?,
        };
        let login = Login { user: acl::NIMBUS_USER.into(), password, owner };
        Ok(Self { login, token: secret()?, supervisor, authority_key })
    }

    pub(crate) fn tokens(&self) -> [(Access, String); 3] {
        [Access::Full, Access::Read, Access::Call].map(|it| (it, token_for(it, &self.token)))
    }

    pub(crate) fn authority(&self) -> &str {
        &self.supervisor.identity.authority
    }

    /// A new identity that is valid for `names`.
    pub(crate) fn issue(&self, names: Vec<String>) -> Result<Identity> {
        issue(self.authority(), &self.authority_key, names)
    }

    /// New credentials for the workers of one topology.
    pub(crate) fn for_workers(&self, topology: &str, links_tls: bool) -> Result<WorkerCredentials> {
        let login =
            Login { user: topology.into(), password: secret()?, owner: self.login.owner.clone() };
        // A topology's id need not be a valid DNS label.
        let name = format!("t{}.topology.squall.internal", &secret()?[..32]);
        Ok(WorkerCredentials {
            login,
            tunnel: links_tls.then(|| self.issue(vec![name])).transpose()?,
        })
    }
}

impl SupervisorCredentials {
    pub(crate) fn load(directory: &Path) -> Result<Self> {
        load_json(directory, SUPERVISOR_FILE)
    }
}

impl ClientCredentials {
    /// Reads the authority, and the full token or else the one for what is `needed`.
    pub(crate) fn load(directory: &Path, needed: Access) -> Result<Self> {
        let has_only_that =
            !directory.join(TOKEN_FILE).exists() && directory.join(token_file(needed)).exists();
        let file = if has_only_that { token_file(needed) } else { TOKEN_FILE };
        Ok(Self {
            token: load(directory, file)?.trim().into(),
            authority: load(directory, AUTHORITY_FILE)?,
        })
    }
}

/// Writes the credential files that are missing. It never replaces one.
pub fn create_files(settings: &Settings) -> Result<()> {
    let directory = &settings.credentials_dir;
    disk::private_directory(directory)?;
    let write_new = |name: &str, bytes: &[u8]| {
        let path = directory.join(name);
        let write = || -> Result<()> {
            let mut file = tempfile::NamedTempFile::new_in(directory)?;
            file.write_all(bytes)?;
            file.as_file().sync_all()?;
            file.persist_noclobber(&path)?;
            Ok(())
        };
        if path.exists() {
            Ok(())
        } else {
            write().with_context(|| format!("cannot write {}", path.display()))
        }
    };
    if !directory.join(NIMBUS_FILE).exists() {
        anyhow::ensure!(
            [SUPERVISOR_FILE, TOKEN_FILE].iter().all(|name| !directory.join(name).exists()),
            "{} holds credentials of an existing cluster but no {NIMBUS_FILE}; run this where that file is",
            directory.display()
        );
        write_new(NIMBUS_FILE, &encode(&NimbusCredentials::generate()?))?;
    }
    let nimbus = NimbusCredentials::load(directory)?;
    let zookeeper = nimbus.issue(settings.zookeeper_hosts())?;
    write_new(SUPERVISOR_FILE, &encode(&nimbus.supervisor))?;
    for (access, token) in nimbus.tokens() {
        write_new(token_file(access), token.as_bytes())?;
    }
    write_new(AUTHORITY_FILE, nimbus.authority().as_bytes())?;
    write_new(ZOOKEEPER_FILE, (zookeeper.key + &zookeeper.certificate).as_bytes())
}

/// Makes the cluster's tree in ZooKeeper, shut to all but these credentials. It keeps one that
/// exists.
pub async fn create_tree(settings: &Settings) -> Result<()> {
    let nimbus = NimbusCredentials::load(&settings.credentials_dir)?;
    let ensemble = settings.ensemble(nimbus.authority())?;
    let top = Store::connect(&Ensemble { root: String::new(), ..ensemble.clone() }, &nimbus.login)
        .await?;
    acl::create_tree(&top, &ensemble.root, &nimbus.supervisor.login).await?;
    acl::check_tree(&Store::connect(&ensemble, &nimbus.login).await?, &nimbus.supervisor.login)
        .await?
}

fn load(directory: &Path, name: &str) -> Result<String> {
    let path = directory.join(name);
    std::fs::read_to_string(&path).with_context(|| {
        format!(
            "cannot read {} (`squall init-cluster` makes it; copy it from where that ran)",
            path.display()
        )
    })
}

fn load_json<T: DeserializeOwned>(directory: &Path, name: &str) -> Result<T> {
    decode(load(directory, name)?.as_bytes())
        .with_context(|| format!("cannot use {}", directory.join(name).display()))
}

/// A lesser token follows from the full one, and not the other way round.
pub(crate) fn token_for(access: Access, full: &str) -> String {
    let key = ring::hmac::Key::new(ring::hmac::HMAC_SHA256, full.as_bytes());
    match access {
        Access::Full => full.into(),
        _ => hex(ring::hmac::sign(&key, token_file(access).as_bytes()).as_ref()),
    }
}

fn token_file(access: Access) -> &'static str {
    match access {
        Access::Full => TOKEN_FILE,
        Access::Read => "read-token",
        Access::Call => "call-token",
    }
}

fn authority_params() -> CertificateParams {
    let mut params = CertificateParams::default();
    params.distinguished_name.push(DnType::CommonName, "Squall cluster authority");
    params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    params.key_usages = vec![rcgen::KeyUsagePurpose::KeyCertSign];
    params
}

fn issue(authority: &str, authority_key: &str, names: Vec<String>) -> Result<Identity> {
    let name = names[0].clone();
    let mut params = CertificateParams::new(names)?;
    params.distinguished_name.push(DnType::CommonName, &name);
    params.extended_key_usages =
        vec![ExtendedKeyUsagePurpose::ServerAuth, ExtendedKeyUsagePurpose::ClientAuth];
    params.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    let certificate = params
        .signed_by(&key, &Issuer::new(authority_params(), KeyPair::from_pem(authority_key)?))?;
    Ok(Identity {
        name,
        authority: authority.into(),
        certificate: certificate.pem(),
        key: key.serialize_pem(),
    })
}
