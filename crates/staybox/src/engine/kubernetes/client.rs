//! Finds the cluster as `kubectl` does, and makes a client for it.

use std::time::Duration;

use hyper::header::{HeaderValue, USER_AGENT};
use hyper_rustls::{FixedServerNameResolver, HttpsConnector, HttpsConnectorBuilder};
use hyper_util::client::legacy::connect::{Connected, Connection, HttpConnector};
use hyper_util::rt::{TokioExecutor, TokioIo, TokioTimer};
use kube::client::ConfigExt;
use kube::client::retry::RetryPolicy;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use tokio::net::TcpStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tower::retry::RetryLayer;
use tower::{BoxError, ServiceBuilder, ServiceExt};

use crate::base::error::{Error, ErrorKind, Result};
use crate::base::fork_safety::Unshared;
use crate::engine::trust;
use crate::settings::KubernetesSettings;

/// Tells staybox's calls from others in an audit log.
const AGENT: &str = concat!("staybox/", env!("CARGO_PKG_VERSION"));
/// How long a connection may be silent before the kernel asks whether its peer is still there.
const KEEPALIVE: Duration = Duration::from_secs(30);

/// The kubeconfig's context, or else the service account of the pod that this runs in.
pub(super) fn configure(settings: &KubernetesSettings) -> Result<Config> {
    let mut config = match Kubeconfig::read() {
        Ok(kubeconfig) => pick_context(kubeconfig, settings.context.as_deref())?,
        Err(unread) => {
            // A context or a file that was named is never passed over for another cluster.
            let named = settings.context.is_some()
                || std::env::var_os("KUBECONFIG").is_some_and(|path| !path.is_empty());
            Config::incluster().ok().filter(|_| !named).ok_or_else(|| {
                Error::new(ErrorKind::EngineUnreachable, "no Kubernetes cluster is configured")
                    .caused_by(unread.to_string())
                    .with_hint("set KUBECONFIG, or run in a pod that has a service account")
            })?
        }
    };
    if let Some(namespace) = &settings.namespace {
        config.default_namespace.clone_from(namespace);
    }
    check_namespace(&config.default_namespace)?;
    config.headers.push((USER_AGENT, HeaderValue::from_static(AGENT)));
    Ok(config)
}

fn pick_context(mut kubeconfig: Kubeconfig, wanted: Option<&str>) -> Result<Config> {
    if let Some(wanted) = wanted {
        kubeconfig.current_context = Some(wanted.to_owned());
    }
    let known: Vec<_> = kubeconfig.contexts.iter().map(|context| context.name.clone()).collect();
    Config::try_from(kubeconfig).map_err(|error| {
        let known = if known.is_empty() { "none".to_owned() } else { known.join(", ") };
        Error::new(ErrorKind::InvalidInput, "cannot use the kubeconfig")
            .caused_by(error.to_string())
            .with_hint(format!("its contexts are: {}", crate::base::error::printable(&known)))
    })
}

/// It becomes part of every request's path.
fn check_namespace(namespace: &str) -> Result<()> {
    let allowed = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit() || c == '-';
    if (1..=63).contains(&namespace.len()) && namespace.chars().all(allowed) {
        return Ok(());
    }
    Err(Error::new(ErrorKind::InvalidInput, format!("{namespace:?} is not a namespace's name"))
        .with_hint("a namespace has up to 63 lower-case letters, digits and hyphens"))
}

/// This blocks while a credential plug-in runs.
///
/// It differs from `kube`'s own client in its sockets. That one leaves Nagle's algorithm on, which
/// holds a command's second small frame back for a round trip, or for a delayed ACK's 40 ms.
/// Through a proxy, `kube`'s client serves all the same.
pub(super) fn connect(config: Config) -> kube::Result<Client> {
    if config.proxy_url.is_some() {
        return Client::try_from(config);
    }
    let mut sockets = HttpConnector::new();
    sockets.enforce_http(false);
    sockets.set_nodelay(true);
    sockets.set_keepalive(Some(KEEPALIVE));
    sockets.set_keepalive_interval(Some(KEEPALIVE / 3));
    let sockets = sockets.map_response(|socket: TokioIo<TcpStream>| {
        TokioIo::new(Unshared::new(socket.into_inner()))
    });
    let http = hyper_util::client::legacy::Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .build(secure(&config, sockets)?);
    let service = ServiceBuilder::new()
        .layer(config.base_uri_layer())
        .layer(RetryLayer::new(RetryPolicy::server_retry()))
        .option_layer(config.auth_layer()?)
        .layer(config.extra_headers_layer()?)
        .map_err(BoxError::from)
        .service(http);
    Ok(Client::new(service, config.default_namespace))
}

/// As `kube` does it, but with the trust that `kubectl` has in a kubeconfig's authority.
fn secure<S>(config: &Config, sockets: S) -> kube::Result<HttpsConnector<S>> {
    // In a pod, `kube` reads the authority from its file again and again, as it may be renewed.
    let is_fixed = !config.accept_invalid_certs && config.root_cert_file.is_none();
    let Some(authorities) = config.root_cert.as_ref().filter(|_| is_fixed) else {
        return config.rustls_https_connector_with_connector(sockets);
    };
    let mut tls = config.rustls_client_config()?;
    let authorities = authorities.iter().map(|it| it.clone().into()).collect();
    trust::only(authorities, &mut tls).map_err(|error| kube::Error::Service(error.into()))?;
    let mut builder = HttpsConnectorBuilder::new().with_tls_config(tls).https_or_http();
    if let Some(name) = config.tls_server_name.clone() {
        let name =
            ServerName::try_from(name).map_err(|error| kube::Error::Service(error.into()))?;
        builder = builder.with_server_name_resolver(FixedServerNameResolver::new(name));
    }
    Ok(builder.enable_http1().wrap_connector(sockets))
}

impl Connection for Unshared<TcpStream> {
    fn connected(&self) -> Connected {
        TcpStream::connected(self)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const KUBECONFIG: &str = r#"
current-context: one
clusters:
  - { name: a, cluster: { server: "https://a.invalid" } }
  - { name: b, cluster: { server: "https://b.invalid" } }
users: [{ name: u, user: {} }]
contexts:
  - { name: one, context: { cluster: a, user: u } }
  - { name: two, context: { cluster: b, user: u, namespace: agents } }
"#;

    #[test]
    fn a_context_brings_its_cluster_and_namespace() {
        let pick = |name| pick_context(Kubeconfig::from_yaml(KUBECONFIG).unwrap(), name);
        let place = |config: Config| format!("{} {}", config.cluster_url, config.default_namespace);
        assert_eq!(place(pick(None).unwrap()), "https://a.invalid/ default");
        assert_eq!(place(pick(Some("two")).unwrap()), "https://b.invalid/ agents");
        assert_eq!(pick(Some("three")).unwrap_err().hint(), Some("its contexts are: one, two"));
    }

    #[test]
    fn a_namespace_cannot_change_a_requests_path() {
        assert!(check_namespace("team-7").is_ok());
        for bad in ["", "a/b", "..", "a?b", "A", &"a".repeat(64)] {
            assert!(check_namespace(bad).is_err(), "{bad}");
        }
    }
}
