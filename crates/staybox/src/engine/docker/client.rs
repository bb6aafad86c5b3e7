//! HTTP to one engine: the API version, a deadline on every call, and replies of bounded size.

use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use http_body_util::{BodyExt, Either, Full, Limited};
use hyper::body::Incoming;
use hyper::client::conn::http1::{self, SendRequest};
use hyper::{Method, Response, StatusCode};
use hyper_util::rt::TokioIo;
use serde::de::DeserializeOwned;
use serde_json::Value;
use tokio::sync::OnceCell;

use super::dial::{self, Peer};
use super::discovery::Endpoint;
use crate::base::error::{Error, ErrorKind, Result};

/// Docker 19.03's API, the first with all that is used here.
const OLDEST_VERSION: Version = (1, 40);
/// The API that this module is written to. Docker 29 accepts none older.
const NEWEST_VERSION: Version = (1, 44);
/// Enough for a list of some 40,000 containers.
const MAX_REPLY_BYTES: usize = 128 << 20;
const MAX_MESSAGE_CHARS: usize = 2000;
/// A remote connection is costly, so one is kept for this long for the next call.
const KEEP_SPARE: Duration = Duration::from_secs(10);
const PAUSES_BEFORE_REPEATING: [Duration; 3] =
    [Duration::from_millis(10), Duration::from_millis(50), Duration::from_millis(250)];

type Version = (u32, u32);
type Connection = SendRequest<Body>;
type Body = Either<Full<Bytes>, Incoming>;
type Cause = Box<dyn std::error::Error + Send + Sync>;

pub(super) struct Client {
    endpoint: Endpoint,
    address: Arc<str>,
    pub deadline: Duration,
    session: OnceCell<Session>,
    spare: Mutex<Option<(Connection, Instant)>>,
}

/// What the first exchange with an engine tells.
pub(super) struct Session {
    version: Version,
    pub podman: bool,
    pub peer: Option<Peer>,
}

impl Client {
    pub fn new(endpoint: Endpoint, deadline: Duration) -> Self {
        let address = endpoint.address().into();
        Self { endpoint, address, deadline, session: OnceCell::new(), spare: Mutex::new(None) }
    }

    pub fn endpoint(&self) -> &Endpoint {
        &self.endpoint
    }

    pub fn address(&self) -> &str {
        &self.address
    }

    pub async fn session(&self) -> Result<&Session> {
        self.in_time(self.session.get_or_try_init(|| self.negotiate())).await
    }

    /// Gives the whole reply, whatever its status.
    pub async fn call(&self, request: Request) -> Result<Reply> {
        self.in_time(async {
            let podman = self.session().await?.podman;
            let (mut pauses, mut complaint) = (PAUSES_BEFORE_REPEATING.iter(), Bytes::new());
            loop {
                let reply = self.call_once(request.clone()).await?;
                if !may_have_raced(&request, &reply, podman) {
                    return Ok(reply);
                }
                // A purge deletes images one by one, and each may spoil a list of them.
                if request.lists_images() && reply.body != complaint {
                    (pauses, complaint) = (PAUSES_BEFORE_REPEATING.iter(), reply.body.clone());
                }
                let Some(pause) = pauses.next() else { return Ok(reply) };
                tokio::time::sleep(*pause).await;
            }
        })
        .await
    }

    async fn call_once(&self, request: Request) -> Result<Reply> {
        let (response, connection) = self.send(request, None).await?;
        let reply = self.collect(response).await?;
        self.keep(connection);
        Ok(reply)
    }

    /// Gives the reply's head. The caller bounds the wait, and the reading of the rest.
    pub async fn stream(&self, request: Request) -> Result<Response<Incoming>> {
        self.relay(request, None).await
    }

    /// The same, with another reply's body, if there is one, in place of the request's own.
    pub async fn relay(
        &self,
        request: Request,
        body: Option<Incoming>,
    ) -> Result<Response<Incoming>> {
        Ok(self.send(request, body).await?.0)
    }

    pub async fn collect(&self, response: Response<Incoming>) -> Result<Reply> {
        let status = response.status();
        let body = Limited::new(response.into_body(), MAX_REPLY_BYTES).collect().await;
        let body = body.map_err(|cause| self.broke_off(cause))?.to_bytes();
        Ok(Reply { status, body, address: self.address.clone() })
    }

    pub async fn in_time<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        tokio::time::timeout(self.deadline, work).await.unwrap_or_else(|_| {
            let (address, deadline) = (&self.address, self.deadline);
            let message = format!("the engine at {address} did not answer within {deadline:?}");
            Err(Error::new(ErrorKind::TimedOut, message)
                .with_hint("it is stuck or overloaded: if `docker ps` hangs too, restart it"))
        })
    }

    /// The error for a connection that failed after it was made.
    pub fn broke_off(&self, cause: impl Into<Cause>) -> Error {
        let message = format!("lost the connection to the engine at {}", self.address);
        Error::new(ErrorKind::EngineUnreachable, message)
            .caused_by(cause)
            .with_hint("it may be restarting: try again")
    }

    fn unreachable(&self, cause: impl Into<Cause>) -> Error {
        let cause = cause.into();
        let failure = cause.downcast_ref::<std::io::Error>().map(std::io::Error::kind);
        let message = format!("cannot reach the engine at {}", self.address);
        Error::new(ErrorKind::EngineUnreachable, message)
            .caused_by(cause)
            .with_hint(dial::hint(&self.endpoint, failure))
    }

    async fn negotiate(&self) -> Result<Session> {
        let (mut connection, peer) = self.connect().await?;
        let response = connection.send_request(Request::get("/_ping").build("")?).await;
        let response = response.map_err(|cause| self.unreachable(cause))?;
        let podman = response.headers().contains_key("libpod-api-version");
        let offered = response.headers().get("api-version").and_then(|value| {
            let (major, minor) = value.to_str().ok()?.split_once('.')?;
            Some((major.parse().ok()?, minor.parse().ok()?))
        });
        let reply = self.collect(response).await?;
        let Some(offered @ (major, minor)): Option<Version> = offered else {
            let cause = format!("what answers is not a Docker API: {}", reply.message());
            return Err(self.unreachable(cause));
        };
        if offered < OLDEST_VERSION {
            let message = format!("the engine at {} is too old: API {major}.{minor}", self.address);
            return Err(Error::new(ErrorKind::Unsupported, message)
                .with_hint("staybox needs Docker 19.03 or Podman 4, or later"));
        }
        self.keep(connection);
        Ok(Session { version: offered.min(NEWEST_VERSION), podman, peer })
    }

    async fn send(
        &self,
        request: Request,
        body: Option<Incoming>,
    ) -> Result<(Response<Incoming>, Connection)> {
        let (major, minor) = self.session().await?.version;
        let request = request
            .build(&format!("/v{major}.{minor}"))?
            .map(|own| body.map_or(own, Either::Right));
        let mut connection = match self.take_spare().await {
            Some(spare) => spare,
            None => self.connect().await?.0,
        };
        let (method, uri, began) =
            (request.method().clone(), request.uri().clone(), Instant::now());
        let response = connection.send_request(request).await.map_err(|it| self.broke_off(it))?;
        let (status, took) = (response.status().as_u16(), began.elapsed());
        tracing::debug!("{method} {}: {status} in {took:.1?}", uri.path());
        Ok((response, connection))
    }

    async fn connect(&self) -> Result<(Connection, Option<Peer>)> {
        let (stream, peer) = dial::dial(&self.endpoint).await.map_err(|it| self.unreachable(it))?;
        let handshake = http1::handshake(TokioIo::new(stream)).await;
        let (connection, driver) = handshake.map_err(|cause| self.unreachable(cause))?;
        // It ends when the connection and its response are dropped, and they report its errors.
        tokio::spawn(driver.with_upgrades());
        Ok((connection, peer))
    }

    fn keep(&self, connection: Connection) {
        // A new local connection costs next to nothing, and can never be stale.
        if !matches!(self.endpoint, Endpoint::Unix(_))
            && let Ok(mut spare) = self.spare.lock()
        {
            *spare = Some((connection, Instant::now()));
        }
    }

    async fn take_spare(&self) -> Option<Connection> {
        let spare = self.spare.lock().ok()?.take();
        let (mut connection, _) = spare.filter(|(_, since)| since.elapsed() < KEEP_SPARE)?;
        connection.ready().await.ok().map(|()| connection)
    }
}

/// Whether another client's work may be all that failed a call which is safe to repeat.
fn may_have_raced(request: &Request, reply: &Reply, podman: bool) -> bool {
    match request.method {
        // Podman builds its answers from `/proc` and from files that other calls change, and fails
        // if a container ends or goes in the middle. An upload does if it unmounts one that has stopped.
        Method::GET | Method::PUT if podman => reply.status == StatusCode::INTERNAL_SERVER_ERROR,
        // containerd's store reads all images to list any, or to find one's kin, and fails if one goes.
        Method::GET if request.lists_images() => !reply.is_ok(),
        Method::GET | Method::DELETE => reply.says(&["content digest"]),
        _ => false,
    }
}

/// `text` as one segment of a path.
pub(super) fn escape(text: &str) -> String {
    form_urlencoded::byte_serialize(text.as_bytes()).collect::<String>().replace('+', "%20")
}

#[derive(Clone)]
pub(super) struct Request {
    method: Method,
    target: String,
    headers: Vec<(&'static str, String)>,
    body: Bytes,
}

impl Request {
    fn lists_images(&self) -> bool {
        self.target.starts_with("/images/json")
    }

    fn new(method: Method, target: String) -> Self {
        Self { method, target, headers: Vec::new(), body: Bytes::new() }
    }

    pub fn get(path: impl Into<String>) -> Self {
        Self::new(Method::GET, path.into())
    }

    pub fn post(path: impl Into<String>) -> Self {
        Self::new(Method::POST, path.into())
    }

    pub fn put(path: impl Into<String>) -> Self {
        Self::new(Method::PUT, path.into())
    }

    pub fn delete(path: impl Into<String>) -> Self {
        Self::new(Method::DELETE, path.into())
    }

    pub fn query(mut self, key: &str, value: &str) -> Self {
        let separator = if self.target.contains('?') { '&' } else { '?' };
        self.target += &format!("{separator}{key}={}", escape(value));
        self
    }

    pub fn header(mut self, name: &'static str, value: impl Into<String>) -> Self {
        self.headers.push((name, value.into()));
        self
    }

    pub fn json(self, body: &Value) -> Self {
        Self { body: body.to_string().into(), ..self }.header("content-type", "application/json")
    }

    pub fn tar(self, archive: Vec<u8>) -> Self {
        Self { body: archive.into(), ..self }.header("content-type", "application/x-tar")
    }

    fn build(self, prefix: &str) -> Result<hyper::Request<Body>> {
        let mut request = hyper::Request::builder()
            .method(self.method)
            .uri(format!("{prefix}{}", self.target))
            .header("host", "localhost")
            .header("user-agent", concat!("staybox/", env!("CARGO_PKG_VERSION")));
        for (name, value) in self.headers {
            request = request.header(name, value);
        }
        request.body(Either::Left(Full::new(self.body))).map_err(|cause| {
            Error::new(ErrorKind::InvalidInput, "cannot put that to the engine").caused_by(cause)
        })
    }
}

pub(super) struct Reply {
    pub status: StatusCode,
    pub body: Bytes,
    pub address: Arc<str>,
}

impl Reply {
    /// Whether the engine did it, or had nothing to do.
    pub fn is_ok(&self) -> bool {
        self.status.is_success() || self.status == StatusCode::NOT_MODIFIED
    }

    /// The body of a successful reply. `action` completes "cannot …".
    pub fn json<T: DeserializeOwned>(&self, action: &str) -> Result<T> {
        if !self.is_ok() {
            return Err(self.error(action));
        }
        serde_json::from_slice(&self.body)
            .map_err(|cause| self.error(action).caused_by(format!("unreadable reply: {cause}")))
    }

    /// The engine's own words.
    pub fn message(&self) -> String {
        let json: Value = serde_json::from_slice(&self.body).unwrap_or_default();
        let plain = || String::from_utf8_lossy(&self.body);
        match json["message"].as_str().map_or_else(plain, Into::into).trim() {
            "" => self.status.to_string(),
            text => text.chars().take(MAX_MESSAGE_CHARS).collect(),
        }
    }

    /// Whether it is a refusal whose message has one of these lower-case phrases.
    pub fn says(&self, phrases: &[&str]) -> bool {
        !self.is_ok() && {
            let message = self.message().to_lowercase();
            phrases.iter().any(|phrase| message.contains(phrase))
        }
    }

    /// Whether the container's state was in the way. It may have changed again before a second look.
    pub fn says_state_conflicts(&self) -> bool {
        self.status == StatusCode::CONFLICT || self.says(&["state improper"])
    }

    /// Podman gives 500, and the name's holder may not be visible yet, or any longer.
    pub fn says_name_is_taken(&self) -> bool {
        self.status == StatusCode::CONFLICT || self.says(&["already in use", "name is in use"])
    }

    pub fn says_container_is_gone(&self) -> bool {
        self.says(&["no such container", "already been removed", "container not known"])
    }

    /// The refusal as an error. `action` completes "cannot …".
    pub fn error(&self, action: &str) -> Error {
        let message = format!("the engine at {} cannot {action}", self.address);
        Error::new(ErrorKind::Engine, crate::base::error::printable(&message))
            .caused_by(self.message())
    }
}
