//! Turns PEM text into rustls configurations.

use std::sync::Arc;

use anyhow::{Context, Result, ensure};
use tokio::net::TcpStream;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::pem::PemObject;
use tokio_rustls::rustls::pki_types::{CertificateDer, ServerName};
use tokio_rustls::rustls::{self, crypto};

use crate::nodes::Address;

/// Opens TLS connections to servers that one authority vouches for.
#[derive(Clone)]
pub struct Connector(tokio_rustls::TlsConnector);

impl Connector {
    pub fn trusting(authority: &str) -> Result<Self> {
        let mut roots = rustls::RootCertStore::empty();
        for certificate in certificates(authority)? {
            roots.add(certificate)?;
        }
        let config = rustls::ClientConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()?
            .with_root_certificates(roots)
            .with_no_client_auth();
        Ok(Self(Arc::new(config).into()))
    }

    /// Connects to `address`, where the server must prove to be `name`.
    pub async fn connect(&self, address: &Address, name: &str) -> Result<TlsStream<TcpStream>> {
        let name = ServerName::try_from(name.to_owned())?;
        Ok(self.0.connect(name, dial(address).await?).await?)
    }
}

/// A plain connection that sends small messages at once.
pub async fn dial(address: &Address) -> Result<TcpStream> {
    let stream = TcpStream::connect((address.host.as_str(), address.port)).await?;
    stream.set_nodelay(true)?;
    Ok(stream)
}

#[cfg(feature = "daemons")]
pub fn acceptor(identity: &crate::nodes::Identity) -> Result<tokio_rustls::TlsAcceptor> {
    let key = rustls::pki_types::PrivateKeyDer::from_pem_slice(identity.key.as_bytes())?;
    let config = rustls::ServerConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_no_client_auth()
        .with_single_cert(certificates(&identity.certificate)?, key)?;
    Ok(Arc::new(config).into())
}

#[allow(
    deprecated,
    reason = "ring lacks post-quantum key exchange, but the alternative adds minutes to a job's first build"
)]
fn provider() -> Arc<crypto::CryptoProvider> {
    crypto::ring::default_provider().into()
}

fn certificates(pem: &str) -> Result<Vec<CertificateDer<'static>>> {
    let found: Result<Vec<_>, _> = CertificateDer::pem_slice_iter(pem.as_bytes()).collect();
    let found = found.context("damaged PEM certificate")?;
    ensure!(!found.is_empty(), "expected a certificate in PEM form");
    Ok(found)
}
