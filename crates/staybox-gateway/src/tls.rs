//! Ends the sandbox's TLS with an authority of this gateway's own, and begins it anew to the server.

use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::io;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use tokio::time::timeout;
use tokio_rustls::rustls::crypto::{CryptoProvider, ring};
use tokio_rustls::rustls::pki_types::{PrivatePkcs8KeyDer, ServerName};
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, ServerConfig};
use tokio_rustls::{TlsAcceptor, TlsConnector};

use crate::dial::DEADLINE;
use crate::host::Host;
use crate::socket::Client;

const MAX_CERTIFICATES: usize = 64;
const HTTP_1: &[u8] = b"http/1.1";
/// The sandbox's clock may be behind ours.
const SLACK: Duration = Duration::from_secs(7 * 86_400);
const LIFETIME: Duration = Duration::from_secs(3650 * 86_400);

/// Its keys are only ever in memory.
pub struct Tls {
    authority: CertifiedIssuer<'static, KeyPair>,
    acceptors: RefCell<HashMap<String, TlsAcceptor>>,
    connector: OnceCell<TlsConnector>,
}

impl Tls {
    pub fn new() -> io::Result<Self> {
        let make = || {
            let mut params = params("staybox gateway", Vec::new())?;
            params.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
            params.key_usages = vec![KeyUsagePurpose::KeyCertSign];
            CertifiedIssuer::self_signed(params, KeyPair::generate()?)
        };
        let authority = make().map_err(io::Error::other)?;
        Ok(Self { authority, acceptors: RefCell::default(), connector: OnceCell::new() })
    }

    /// The certificate that the sandbox is to trust, as PEM.
    pub fn authority(&self) -> String {
        self.authority.pem()
    }

    pub async fn accept(&self, host: &Host, client: Client) -> io::Result<Client> {
        let accepted = timeout(DEADLINE, self.acceptor(host.to_string())?.accept(client)).await?;
        let explain = |cause| io::Error::other(format!("TLS with the program failed: {cause}"));
        Ok(Box::new(accepted.map_err(explain)?))
    }

    /// Verifies the server by the host's roots, or those in `SSL_CERT_FILE`.
    pub async fn connect(&self, host: &Host, server: Client) -> io::Result<Client> {
        let connector = match self.connector.get() {
            Some(connector) => connector,
            None => {
                let mut roots = RootCertStore::empty();
                roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
                let config = client_config(roots).map_err(io::Error::other)?;
                self.connector.get_or_init(|| config.into())
            }
        };
        let name = ServerName::try_from(host.to_string()).map_err(io::Error::other)?;
        Ok(Box::new(timeout(DEADLINE, connector.connect(name, server)).await??))
    }

    fn acceptor(&self, name: String) -> io::Result<TlsAcceptor> {
        let mut acceptors = self.acceptors.borrow_mut();
        if let Some(acceptor) = acceptors.get(&name) {
            return Ok(acceptor.clone());
        }
        if acceptors.len() == MAX_CERTIFICATES {
            acceptors.clear();
        }
        let issue = || {
            let (mut params, key) = (params("staybox", vec![name.clone()])?, KeyPair::generate()?);
            params.use_authority_key_identifier_extension = true;
            params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
            params.signed_by(&key, &self.authority).map(|certificate| (certificate, key))
        };
        let (certificate, key) = issue().map_err(io::Error::other)?;
        let key = PrivatePkcs8KeyDer::from(key.serialize_der()).into();
        let config = ServerConfig::builder_with_provider(provider())
            .with_safe_default_protocol_versions()
            .and_then(|it| {
                it.with_no_client_auth().with_single_cert(vec![certificate.into()], key)
            });
        let mut config = config.map_err(io::Error::other)?;
        config.alpn_protocols = vec![HTTP_1.into()];
        Ok(acceptors.entry(name).or_insert(Arc::new(config).into()).clone())
    }
}

pub fn client_config(roots: RootCertStore) -> Result<Arc<ClientConfig>, rustls::Error> {
    let mut config = ClientConfig::builder_with_provider(provider())
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    config.alpn_protocols = vec![HTTP_1.into()];
    Ok(config.into())
}

#[expect(deprecated, reason = "the other provider needs a large C library")]
fn provider() -> Arc<CryptoProvider> {
    ring::default_provider().into()
}

fn params(subject: &str, names: Vec<String>) -> Result<CertificateParams, rcgen::Error> {
    let (mut params, now) = (CertificateParams::new(names)?, SystemTime::now());
    params.distinguished_name.push(DnType::CommonName, subject);
    (params.not_before, params.not_after) = ((now - SLACK).into(), (now + LIFETIME).into());
    Ok(params)
}
