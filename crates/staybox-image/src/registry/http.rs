//! Blocking HTTP, with TLS by the machine's roots, the usual proxy variables, and a bound on each wait.

use std::io::{self, Read};
use std::net::IpAddr;
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::{Buf, Bytes};
use http_body_util::{BodyExt, Full};
use hyper::body::Incoming;
use hyper::header::{HOST, HeaderName, USER_AGENT};
use hyper::http::request;
use hyper::http::uri::Authority;
use hyper::{HeaderMap, Request, StatusCode, Uri};
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::proxy::matcher::Matcher;
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::TcpStream;
use tokio::runtime::Runtime;
use tokio_rustls::TlsConnector;
use tokio_rustls::client::TlsStream;
use tokio_rustls::rustls::pki_types::ServerName;
use tokio_rustls::rustls::{self, ClientConfig, RootCertStore, crypto};
use tower_service::Service;

use crate::error::{Error, ErrorKind, Result};

type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Client {
    runtime: Runtime,
    timeout: Duration,
    tls: OnceLock<Arc<ClientConfig>>,
}

pub(super) struct Response<'a> {
    pub uri: Uri,
    pub status: StatusCode,
    headers: HeaderMap,
    body: Incoming,
    unread: Bytes,
    client: &'a Client,
}

impl Client {
    pub fn new(timeout: Duration) -> Result<Self> {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime = runtime.map_err(|cause| Error::io("cannot set up networking", cause))?;
        Ok(Self { runtime, timeout, tls: OnceLock::new() })
    }

    /// Sends one request, on a connection of its own.
    pub fn send(&self, request: request::Builder, body: String) -> Result<Response<'_>> {
        let uri = request.uri_ref().cloned().unwrap_or_default();
        let response = self.wait(&uri, async {
            let request = request
                .uri(uri.path_and_query().map_or("/", |it| it.as_str()))
                .header(HOST, uri.authority().map_or("", Authority::as_str))
                .header(USER_AGENT, concat!("staybox/", env!("CARGO_PKG_VERSION")))
                .body(Full::from(body))?;
            let stream = connect(&uri).await?;
            match uri.scheme_str() {
                Some("http") => exchange(stream, request).await,
                _ => exchange(self.secure(stream, &uri).await?, request).await,
            }
        })?;
        let (head, body) = response.into_parts();
        let (status, headers) = (head.status, head.headers);
        Ok(Response { uri, status, headers, body, unread: Bytes::new(), client: self })
    }

    /// Whether the server answers a handshake as TLS does, even with a bad certificate.
    pub fn speaks_tls(&self, authority: &Authority) -> bool {
        let Ok(uri) = format!("https://{authority}").parse() else { return true };
        let spoken = self.wait(&uri, async {
            let Err(error) = self.secure(connect(&uri).await?, &uri).await else { return Ok(true) };
            let cause = error.get_ref().and_then(|it| it.downcast_ref::<rustls::Error>());
            Ok(cause.is_some_and(|it| !matches!(it, rustls::Error::InvalidMessage(_))))
        });
        spoken.unwrap_or(false)
    }

    fn wait<T>(&self, uri: &Uri, work: impl Future<Output = Result<T, Cause>>) -> Result<T> {
        let (server, timeout) = (uri.authority().map_or("", Authority::as_str), self.timeout);
        match self.runtime.block_on(async { tokio::time::timeout(timeout, work).await }) {
            Ok(Ok(done)) => Ok(done),
            Ok(Err(cause)) => {
                let first: &dyn std::error::Error = &*cause;
                let causes = std::iter::successors(Some(first), |it| it.source());
                let message = causes.fold(server.to_owned(), |all, it| format!("{all}: {it}"));
                Err(Error::new(ErrorKind::Unreachable, message))
            }
            Err(_) => Err(Error::new(
                ErrorKind::Stalled,
                format!("{server} sent nothing for {timeout:?}"),
            )),
        }
    }

    // Ring has no post-quantum key exchange, but it builds with `cc` alone.
    #[allow(deprecated)]
    async fn secure(&self, stream: TcpStream, uri: &Uri) -> io::Result<TlsStream<TcpStream>> {
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let name = ServerName::try_from(host.to_owned()).map_err(io::Error::other)?;
        let builder =
            ClientConfig::builder_with_provider(Arc::new(crypto::ring::default_provider()))
                .with_safe_default_protocol_versions()
                .map_err(io::Error::other)?;
        let config = self.tls.get_or_init(|| {
            let mut roots = RootCertStore::empty();
            roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
            Arc::new(builder.with_root_certificates(roots).with_no_client_auth())
        });
        TlsConnector::from(config.clone()).connect(name, stream).await
    }
}

pub(super) fn is_loopback(host: &str) -> bool {
    host == "localhost"
        || host.trim_matches(['[', ']']).parse().is_ok_and(|it: IpAddr| it.is_loopback())
}

async fn connect(uri: &Uri) -> Result<TcpStream, Cause> {
    let mut direct = HttpConnector::new();
    direct.enforce_http(false);
    let is_remote = !uri.host().is_some_and(is_loopback);
    let Some(proxy) = Matcher::from_env().intercept(uri).filter(|_| is_remote) else {
        return Ok(direct.call(uri.clone()).await?.into_inner());
    };
    if proxy.uri().scheme_str() != Some("http") {
        return Err(format!("the proxy {} is not an http:// one", proxy.uri()).into());
    }
    let tunnel = Tunnel::new(proxy.uri().clone(), direct);
    let mut tunnel = proxy.basic_auth().cloned().into_iter().fold(tunnel, Tunnel::with_auth);
    Ok(tunnel.call(uri.clone()).await?.into_inner())
}

async fn exchange(
    stream: impl AsyncRead + AsyncWrite + Send + Unpin + 'static,
    request: Request<Full<Bytes>>,
) -> Result<hyper::Response<Incoming>, Cause> {
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?)
}

impl Response<'_> {
    pub fn header(&self, name: HeaderName) -> Option<&str> {
        self.headers.get(name)?.to_str().ok()
    }

    /// As [`Read::read`].
    pub fn receive(&mut self, buffer: &mut [u8]) -> Result<usize> {
        while self.unread.is_empty() {
            let next = async { Ok(self.body.frame().await.transpose()?) };
            let Some(frame) = self.client.wait(&self.uri, next)? else { break };
            self.unread = frame.into_data().unwrap_or_default();
        }
        let length = self.unread.len().min(buffer.len());
        self.unread.copy_to_slice(&mut buffer[..length]);
        Ok(length)
    }
}

impl Read for Response<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.receive(buffer).map_err(io::Error::other)
    }
}
