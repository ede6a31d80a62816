//! All of the cluster's TLS, from PEM text to connections.

use std::io;
use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use futures_util::future::BoxFuture;
use squall_dataplane::{Guard, Wire};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::client::{WantsClientCert, verify_server_name};
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::server::danger::ClientCertVerifier;
use tokio_rustls::rustls::server::{ParsedCertificate, WebPkiClientVerifier};
use tokio_rustls::rustls::{ClientConfig, ConfigBuilder, RootCertStore, ServerConfig, crypto};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::nodes::{Address, Identity};

/// Guards the links between the workers of one topology, which share one identity.
pub struct MutualTls {
    name: ServerName<'static>,
    acceptor: TlsAcceptor,
    connector: TlsConnector,
}

impl MutualTls {
    /// Lets through only those who have a certificate for the same name, from the same authority.
    pub fn new(identity: &Identity) -> Result<Self> {
        let clients = WebPkiClientVerifier::builder_with_provider(
            roots(&identity.authority)?.into(),
            provider(),
        )
        .build()?;
        let client = client_config(&identity.authority)?
            .with_client_auth_cert(certificates(&identity.certificate)?, key(identity)?)?;
        Ok(Self {
            name: identity.name.clone().try_into()?,
            acceptor: acceptor(identity, Some(clients))?,
            connector: Arc::new(client).into(),
        })
    }
}

impl Guard for MutualTls {
    fn accept(&self, stream: TcpStream) -> BoxFuture<'_, io::Result<Box<dyn Wire>>> {
        Box::pin(async move {
            let stream = self.acceptor.accept(stream).await?;
            // The handshake has checked the authority, which also vouches for other topologies.
            let certificate = stream.get_ref().1.peer_certificates().and_then(<[_]>::first);
            let certificate =
                ParsedCertificate::try_from(certificate.ok_or(io::ErrorKind::PermissionDenied)?);
            certificate
                .and_then(|certificate| verify_server_name(&certificate, &self.name))
                .map_err(io::Error::other)?;
            Ok(Box::new(stream) as Box<dyn Wire>)
        })
    }

    fn connect(&self, stream: TcpStream) -> BoxFuture<'_, io::Result<Box<dyn Wire>>> {
        Box::pin(async move {
            Ok(Box::new(self.connector.connect(self.name.clone(), stream).await?) as Box<dyn Wire>)
        })
    }
}

/// Opens TLS connections to servers that one authority vouches for.
#[derive(Clone)]
pub(crate) struct Connector(TlsConnector);

impl Connector {
    pub fn trusting(authority: &str) -> Result<Self> {
        Ok(Self(Arc::new(client_config(authority)?.with_no_client_auth()).into()))
    }

    /// Connects to `address`, where the server must prove to be `name`.
    pub async fn connect(&self, address: &Address, name: &str) -> Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(name.to_owned())?;
        Ok(self.0.connect(name, dial(address).await?).await?)
    }
}

/// A plain connection that sends small messages at once.
pub(crate) async fn dial(address: &Address) -> Result<TcpStream> {
    let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

/// A server's side. Without a verifier for `clients`, it asks them for no certificate.
pub(crate) fn acceptor(
    identity: &Identity,
    clients: Option<Arc<dyn ClientCertVerifier>>,
) -> Result<TlsAcceptor> {
    let config = ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_client_cert_verifier(clients.unwrap_or_else(WebPkiClientVerifier::no_client_auth))
        .with_single_cert(certificates(&identity.certificate)?, key(identity)?)?;
    Ok(Arc::new(config).into())
}

fn client_config(authority: &str) -> Result<ConfigBuilder<ClientConfig, WantsClientCert>> {
    let versions =
        ClientConfig::builder_with_provider(provider()).with_safe_default_protocol_versions()?;
    Ok(versions.with_root_certificates(roots(authority)?))
}

#[allow(
    deprecated,
    reason = "no post-quantum key exchange, but the alternative slows every job's first build"
)]
fn provider() -> Arc<crypto::CryptoProvider> {
    crypto::ring::default_provider().into()
}

fn roots(authority: &str) -> Result<RootCertStore> {
    let mut roots = RootCertStore::empty();
    certificates(authority)?.into_iter().try_for_each(|certificate| roots.add(certificate))?;
    Ok(roots)
}

fn key(identity: &Identity) -> Result<PrivateKeyDer<'static>> {
    PrivateKeyDer::from_pem_slice(identity.key.as_bytes()).context("damaged PEM key")
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let found = found.context("damaged PEM certificate")?;
    ensure!(!found.is_empty(), "expected a certificate in PEM form");
    Ok(found)
}

#[cfg(all(test, feature = "daemons"))]
mod tests {
    use super::*;
    use crate::credentials::NimbusCredentials;

    /// Whether the server, and the client, let the other through.
    async fn meet(server: &Identity, client: &Identity) -> (bool, bool) {
        let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
        let outgoing = TcpStream::connect(listener.local_addr().unwrap()).await.unwrap();
        let (server, client) = (MutualTls::new(server).unwrap(), MutualTls::new(client).unwrap());
        let (accepted, connected) = tokio::join!(
            server.accept(listener.accept().await.unwrap().0),
            client.connect(outgoing)
        );
        (accepted.is_ok(), connected.is_ok())
    }

    #[tokio::test]
    async fn a_tunnel_joins_only_workers_of_one_topology() {
        let [cluster, other_cluster] = [(); 2].map(|()| NimbusCredentials::generate().unwrap());
        let [own, other] =
            ["own", "other"].map(|id| cluster.for_workers(id, true).unwrap().tunnel.unwrap());
        assert_eq!(meet(&own, &own).await, (true, true));
        // These two are happy with our certificate, and offer their own.
        let neighbour = Identity { name: own.name.clone(), ..other };
        let namesake = Identity {
            authority: own.authority.clone(),
            ..other_cluster.issue(vec![own.name.clone()]).unwrap()
        };
        for stranger in [neighbour, namesake] {
            assert!(!meet(&own, &stranger).await.0);
            assert!(!meet(&stranger, &own).await.1);
        }
    }
}
