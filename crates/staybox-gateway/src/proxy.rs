//! Goes through the HTTP proxy that the host's environment names.

use std::io;
use std::net::IpAddr;

use hyper::body::Incoming;
use hyper::header::{HeaderMap, HeaderValue, PROXY_AUTHORIZATION};
use hyper::{Method, Request, Response, Uri, Version, client};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::TokioIo;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::dial::{DEADLINE, dial};
use crate::host::{Host, HostName};
use crate::resolver::Resolver;
use crate::rule::HTTP_PORT;

const MAX_HEAD: usize = 32 << 10;
const MAX_HEADERS: usize = 100;
const HOP_BY_HOP: [&str; 6] = [
    "connection",
    "keep-alive",
    "proxy-authenticate",
    "proxy-authorization",
    "proxy-connection",
    "upgrade",
];

/// The way to one port of one server, through a proxy.
pub struct Proxy {
    setting: Intercept,
    host: String,
    port: u16,
}

impl Proxy {
    /// `None` if the settings say to go there directly.
    pub fn to(host: &Host, port: u16, settings: &Matcher) -> Option<Self> {
        if matches!(host, Host::Name(name) if name.is_host_alias()) {
            return None;
        }
        let scheme = if port == HTTP_PORT { "http" } else { "https" };
        let setting = settings.intercept(&format!("{scheme}://{host}").parse().ok()?)?;
        Some(Self { setting, host: host.to_string(), port })
    }

    /// A connection to the server.
    pub async fn tunnel(&self, resolver: &Resolver) -> io::Result<TcpStream> {
        let mut socket = self.connect(resolver).await?;
        let Self { host, port, setting } = self;
        let mut head = format!("CONNECT {host}:{port} HTTP/1.1\r\nHost: {host}:{port}\r\n");
        if let Some(Ok(credentials)) = setting.basic_auth().map(HeaderValue::to_str) {
            head += &format!("Proxy-Authorization: {credentials}\r\n");
        }
        socket.write_all((head + "\r\n").as_bytes()).await?;
        match timeout(DEADLINE, read_status(&mut socket)).await?? {
            200..300 => Ok(socket),
            status => Err(io::Error::other(format!("the proxy answered {status}"))),
        }
    }

    /// Puts a request to the proxy, addressed to this server and no other.
    pub async fn ask(
        &self,
        mut request: Request<Incoming>,
        resolver: &Resolver,
        drive: impl FnOnce(client::conn::http1::Connection<TokioIo<TcpStream>, Incoming>),
    ) -> io::Result<Response<Incoming>> {
        *request.uri_mut() = self.target(request.method(), request.uri())?;
        remove_hop_by_hop(request.headers_mut());
        if let Some(credentials) = self.setting.basic_auth() {
            request.headers_mut().insert(PROXY_AUTHORIZATION, credentials.clone());
        }
        let (mut sender, connection) = client::conn::http1::Builder::new()
            .title_case_headers(true)
            .max_buf_size(MAX_HEAD)
            .handshake(TokioIo::new(self.connect(resolver).await?))
            .await
            .map_err(io::Error::other)?;
        // It ends when the response has been read or dropped.
        drive(connection);
        let mut response = sender.send_request(request).await.map_err(io::Error::other)?;
        remove_hop_by_hop(response.headers_mut());
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }

    fn target(&self, method: &Method, asked: &Uri) -> io::Result<Uri> {
        let path = asked.path_and_query().map_or("", |path| path.as_str());
        // A proxy may answer TRACE itself, with the request that holds its password.
        if !path.starts_with('/') || [Method::CONNECT, Method::TRACE].contains(method) {
            return Err(io::Error::other("the request is meant for the proxy"));
        }
        format!("http://{}{path}", self.host).parse().map_err(io::Error::other)
    }

    async fn connect(&self, resolver: &Resolver) -> io::Result<TcpStream> {
        let uri = self.setting.uri();
        if uri.scheme_str() != Some("http") {
            return Err(io::Error::other(format!("the proxy {uri} is not an http:// one")));
        }
        let host = uri.host().unwrap_or_default().trim_matches(['[', ']']);
        let addresses = match HostName::new(host) {
            Some(name) => resolver.resolve(&name, false).await?,
            None => vec![host.parse::<IpAddr>().map_err(io::Error::other)?],
        };
        dial(&addresses, uri.port_u16().unwrap_or(HTTP_PORT)).await
    }
}

fn remove_hop_by_hop(headers: &mut HeaderMap) {
    for name in HOP_BY_HOP {
        headers.remove(name);
    }
}

/// Reads byte by byte, because what follows the head is the server's.
async fn read_status(socket: &mut TcpStream) -> io::Result<u16> {
    let mut head = Vec::new();
    while !head.ends_with(b"\n\r\n") && !head.ends_with(b"\n\n") {
        if head.len() == MAX_HEAD {
            return Err(io::Error::other("the proxy's answer is too long"));
        }
        head.push(socket.read_u8().await?);
    }
    let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
    let mut response = httparse::Response::new(&mut headers);
    response.parse(&head).map_err(io::Error::other)?;
    response.code.ok_or_else(|| io::Error::other("the proxy's answer has no status"))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn proxy(name: &str, port: u16) -> Option<Proxy> {
        let settings = Matcher::builder().http("plain:1").https("secure:2").no(".direct.test");
        Proxy::to(&Host::Name(HostName::new(name).unwrap()), port, &settings.build())
    }

    #[test]
    fn the_port_and_the_name_choose_the_proxy() {
        let chosen = |name, port| Some(proxy(name, port)?.setting.uri().to_string());
        assert_eq!(chosen("a.test", 80).unwrap(), "http://plain:1/");
        assert_eq!(chosen("a.test", 443).unwrap(), "http://secure:2/");
        assert_eq!(chosen("a.test", 22).unwrap(), "http://secure:2/");
        assert_eq!(chosen("a.direct.test", 443), None);
        assert_eq!(chosen("host.docker.internal", 80), None);
    }

    #[test]
    fn a_request_cannot_name_another_server() {
        let proxy = proxy("a.test", 80).unwrap();
        let target = |method, uri: &str| {
            proxy.target(&method, &uri.parse().unwrap()).ok().map(|uri| uri.to_string())
        };
        assert_eq!(target(Method::GET, "/p?q").unwrap(), "http://a.test/p?q");
        assert_eq!(target(Method::GET, "http://b.test/p").unwrap(), "http://a.test/p");
        assert_eq!(target(Method::GET, "//b.test/p").unwrap(), "http://a.test//b.test/p");
        assert_eq!(target(Method::OPTIONS, "*"), None);
        assert_eq!(target(Method::CONNECT, "b.test:22"), None);
        assert_eq!(target(Method::CONNECT, "/"), None);
        assert_eq!(target(Method::TRACE, "/"), None);
    }
}
