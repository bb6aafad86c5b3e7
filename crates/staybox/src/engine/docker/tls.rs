//! TLS to an engine, with the certificates that the `docker` command would use.
//!
//! The engine's certificate is always verified: secrets travel over this connection.

use std::io;
use std::path::Path;
use std::sync::Arc;

use tokio::net::TcpStream;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::pem::{self, PemObject};
use tokio_rustls::rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName};
use tokio_rustls::rustls::{ClientConfig, RootCertStore, crypto};

use crate::base::fork_safety::Unshared;
use crate::engine::trust;

pub(super) async fn secure(
    stream: Unshared<TcpStream>,
    host: &str,
    certificates: &Path,
) -> io::Result<TlsStream<Unshared<TcpStream>>> {
    let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
    TlsConnector::from(Arc::new(configure(certificates)?)).connect(name, stream).await
}

// Ring has no post-quantum key exchange, but `kube` uses it too, and it builds with `cc` alone.
#[allow(deprecated)]
fn configure(directory: &Path) -> io::Result<ClientConfig> {
    let [ca, cert, key] = ["ca.pem", "cert.pem", "key.pem"].map(|name| directory.join(name));
    let authorities =
        if ca.exists() { chain(&ca)? } else { rustls_native_certs::load_native_certs().certs };
    let builder = ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
        .with_safe_default_protocol_versions()
        .map_err(io::Error::other)?
        .with_root_certificates(RootCertStore::empty());
    let mut config = if cert.exists() {
        let secret = PrivateKeyDer::from_pem_file(&key).map_err(|error| unreadable(&key, error))?;
        builder.with_client_auth_cert(chain(&cert)?, secret).map_err(io::Error::other)?
    } else {
        builder.with_no_client_auth()
    };
    trust::only(authorities, &mut config)?;
    Ok(config)
}

fn chain(path: &Path) -> io::Result<Vec<CertificateDer<'static>>> {
    let certificates = CertificateDer::pem_file_iter(path).and_then(Iterator::collect);
    certificates.map_err(|error| unreadable(path, error))
}

fn unreadable(path: &Path, error: pem::Error) -> io::Error {
    io::Error::other(format!("cannot read {}: {error}", path.display()))
}
