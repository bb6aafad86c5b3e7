//! Passes on HTTP/1 requests one by one, since each names a server of its own.

use std::cell::Cell;
use std::convert::Infallible;
use std::io;
use std::rc::Rc;

use http_body_util::{Either, Full};
use hyper::body::{Bytes, Incoming};
use hyper::client::conn::http1::SendRequest;
use hyper::header::{CONNECTION, HOST, HeaderValue, PROXY_AUTHORIZATION, UPGRADE};
use hyper::http::uri::Authority;
use hyper::service::service_fn;
use hyper::{Method, Request, Response, StatusCode, Uri, client, server, upgrade};
use hyper_util::rt::TokioIo;

use crate::error::Error;
use crate::gateway::{Gateway, Route, Server, rule_for};
use crate::host::{Host, Target};
use crate::rule::HTTP_PORT;
use crate::secrets;
use crate::socket::{Client, Socket};

/// The most that is held of a connection in each direction, and so the longest head.
const MAX_BUFFER: usize = 128 << 10;

type Answer = Response<Either<Incoming, Full<Bytes>>>;

/// One connection of the sandbox's.
pub struct Session {
    gateway: Rc<Gateway>,
    /// Absent if the client takes us for a proxy, and says in each request where it is to go.
    route: Option<Route>,
    /// Whether we have ended the client's TLS, to put secrets in.
    is_tls: bool,
    unused: Cell<Option<Socket>>,
    last: Cell<Option<(Target, SendRequest<Incoming>)>>,
    /// The tunnel that it ended by asking for, which is the caller's to carry.
    pub tunnel: Cell<Option<(Route, Server, upgrade::OnUpgrade)>>,
}

impl Session {
    pub fn to(gateway: &Rc<Gateway>, route: &Route, server: Option<Socket>, is_tls: bool) -> Self {
        Self {
            route: Some(route.clone()),
            is_tls,
            unused: server.into(),
            ..Self::as_proxy(gateway)
        }
    }

    pub fn as_proxy(gateway: &Rc<Gateway>) -> Self {
        let (unused, last, tunnel) = Default::default();
        Self { gateway: gateway.clone(), route: None, is_tls: false, unused, last, tunnel }
    }

    pub async fn serve(&self, client: Client) -> Result<(), Error> {
        let answer = async |request| Ok::<_, Infallible>(self.answer(request).await);
        let served = server::conn::http1::Builder::new()
            .half_close(true)
            .auto_date_header(false)
            .preserve_header_case(true)
            .title_case_headers(true)
            .max_buf_size(MAX_BUFFER)
            .serve_connection(TokioIo::new(client), service_fn(|request| Box::pin(answer(request))))
            .with_upgrades()
            .await;
        served.map_err(|cause| match &self.route {
            Some(route) if cause.is_parse() => {
                self.gateway.refuse(&route.target, "its request is not well-formed HTTP/1")
            }
            _ => io::Error::other(cause).into(),
        })
    }

    async fn answer(&self, request: Request<Incoming>) -> Answer {
        let target =
            self.route.as_ref().map(|it| it.target.clone()).or_else(|| asked_for(&request));
        let Some(target) = target else {
            return own(
                StatusCode::BAD_REQUEST,
                "staybox: this is no request for a proxy\n".into(),
            );
        };
        let route = match &self.route {
            Some(route) => Ok(route.clone()),
            None => self.gateway.route(target.clone()).await,
        };
        let Target { host, port } = &target;
        let (rule, outcome) = match route {
            Ok(route) => (None, self.pass_on(route, request).await),
            Err(error) => (rule_for(host, Some(*port)), Err(error)),
        };
        // The cause may name the host's proxy, which the sandbox is not told of.
        let advice = rule.map_or("`staybox net` on the host says why".into(), |rule| {
            format!("on the host, `--allow {rule}` allows it")
        });
        outcome.unwrap_or_else(|error| match error {
            Error::Refused => {
                own(StatusCode::FORBIDDEN, format!("staybox blocked {host}:{port}: {advice}\n"))
            }
            _ => own(StatusCode::BAD_GATEWAY, format!("staybox cannot reach {host}:{port}\n")),
        })
    }

    async fn pass_on(&self, route: Route, mut request: Request<Incoming>) -> Result<Answer, Error> {
        let (gateway, target) = (&self.gateway, &route.target);
        if request.method() == Method::CONNECT {
            return match self.route {
                Some(_) => Err(gateway.refuse(target, "it was asked for a tunnel to elsewhere")),
                None => {
                    let server = gateway.open(&route).await?;
                    self.tunnel.set(Some((route, server, upgrade::on(request))));
                    Ok(Response::new(Either::Right(Full::default())))
                }
            };
        }
        if gateway.checks_names(&route) || self.is_tls {
            check_names(&request, &target.host).map_err(|it| gateway.refuse(target, it))?;
        }
        if self.is_tls {
            let (policy, values) = (gateway.policy(), gateway.values.borrow());
            secrets::put_in(&mut request, policy.secrets_for(target), &values)
                .map_err(|it| gateway.refuse(target, it))?;
        }
        let proxy = gateway.proxy(target).filter(|_| target.port == HTTP_PORT && !self.is_tls);
        if let Some(proxy) = proxy {
            let drive = |connection| gateway.spawn_while_allowed(&route, connection);
            let response = Box::pin(proxy.ask(request, &gateway.resolver, drive)).await;
            return Ok(gateway.noted(target, response)?.map(Either::Left));
        }
        for_the_server(&mut request);
        let client = upgrade::on(&mut request);
        let mut sender = self.sender(&route).await?;
        let response = sender.send_request(request).await.map_err(io::Error::other);
        self.last.set(Some((target.clone(), sender)));
        let mut response = response.map_err(|cause| gateway.fail(target, cause))?;
        if response.status() == StatusCode::SWITCHING_PROTOCOLS {
            let (owner, server) = (gateway.clone(), upgrade::on(&mut response));
            gateway.spawn_while_allowed(&route, async move {
                let Ok((client, server)) = tokio::try_join!(client, server) else { return };
                let _ = owner.relay.join(TokioIo::new(client), TokioIo::new(server)).await;
            });
        }
        Ok(response.map(Either::Left))
    }

    /// The connection of the last request, if it leads there and is still open, or a new one.
    async fn sender(&self, route: &Route) -> Result<SendRequest<Incoming>, Error> {
        let (gateway, target) = (&self.gateway, &route.target);
        if let Some((_, mut sender)) = self.last.take().filter(|(last, _)| last == target)
            && sender.ready().await.is_ok()
        {
            return Ok(sender);
        }
        let mut server: Client = match self.unused.take() {
            Some(socket) => Box::new(socket),
            None => Box::new(gateway.connect(route).await?),
        };
        if self.is_tls {
            let secured = Box::pin(gateway.tls()?.connect(&target.host, server)).await;
            server = secured.map_err(|cause| gateway.fail(target, cause))?;
        }
        let (sender, connection) = client::conn::http1::Builder::new()
            .preserve_header_case(true)
            .max_buf_size(MAX_BUFFER)
            .handshake(TokioIo::new(server))
            .await
            .map_err(io::Error::other)?;
        // It ends when the sender and the last response have been dropped.
        gateway.spawn_while_allowed(route, connection.with_upgrades());
        Ok(sender)
    }
}

/// Where a request to a proxy is to go.
fn asked_for<B>(request: &Request<B>) -> Option<Target> {
    let uri = request.uri();
    let port = match request.method() == Method::CONNECT {
        true => uri.port_u16()?,
        false => (uri.scheme_str()? == "http").then(|| uri.port_u16().unwrap_or(HTTP_PORT))?,
    };
    Some(Target { host: Host::parse(uri.host()?)?, port })
}

fn check_names<B>(request: &Request<B>, host: &Host) -> Result<(), String> {
    let in_headers = request.headers().get_all(HOST).iter().map(HeaderValue::as_bytes);
    let in_line = request.uri().authority().map(|it| it.as_str().as_bytes());
    let is_other = |name: &&[u8]| {
        let named = Authority::try_from(*name).ok().filter(|_| !name.contains(&b'@'));
        named.and_then(|it| Host::parse(it.host())).as_ref() != Some(host)
    };
    match in_headers.chain(in_line).find(is_other) {
        Some(name) => Err(format!("its request names {}", String::from_utf8_lossy(name))),
        None => Ok(()),
    }
}

fn for_the_server<B>(request: &mut Request<B>) {
    if let Some(path) = request.uri().path_and_query().filter(|_| request.uri().host().is_some()) {
        *request.uri_mut() = Uri::from(path.clone());
    }
    let headers = request.headers_mut();
    headers.remove(PROXY_AUTHORIZATION);
    headers.remove("proxy-connection");
    // After another upgrade, such as to HTTP/2, requests would pass unread.
    if headers.get_all(UPGRADE).iter().any(|it| !it.as_bytes().eq_ignore_ascii_case(b"websocket")) {
        headers.remove(UPGRADE);
    }
}

/// An answer of the gateway's own. The rest of the request is not read, so the connection ends.
fn own(status: StatusCode, text: String) -> Answer {
    let mut response = Response::new(Either::Right(Full::from(text)));
    *response.status_mut() = status;
    response.headers_mut().insert(CONNECTION, HeaderValue::from_static("close"));
    response
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_name_in_a_request_must_be_the_servers() {
        let passes = |uri, hosts: &[&str]| {
            let request = hosts.iter().fold(Request::get(uri), |it, host| it.header(HOST, *host));
            check_names(&request.body(()).unwrap(), &Host::parse("a.test").unwrap()).is_ok()
        };
        assert!(passes("/", &["A.test.:8080"]) && passes("http://a.test/", &["a.test"]));
        assert!(!passes("/", &["b.test"]) && !passes("http://b.test/", &["a.test"]));
        for hosts in [&["a.test", "b.test"][..], &["b.test@a.test"], &["a.test, b.test"], &[""]] {
            assert!(!passes("/", hosts), "{hosts:?}");
        }
    }

    #[test]
    fn only_a_websocket_may_take_the_connection_over() {
        for (protocol, is_kept) in [("WebSocket", true), ("h2c", false), ("websocket, h2c", false)]
        {
            let request = Request::get("http://a.test/p?q").header(UPGRADE, protocol);
            let mut request = request.body(()).unwrap();
            for_the_server(&mut request);
            assert_eq!(request.headers().contains_key(UPGRADE), is_kept, "{protocol}");
            assert_eq!(request.uri(), "/p?q");
        }
    }
}
