//! The read-only half of the OCI distribution API.
//!
//! It is written on `hyper` and `rustls`, which staybox has anyway. `oci-client` would bring a second
//! HTTP stack, Unicode tables and a date library for these three requests.

mod auth;
mod http;

use std::io::{self, Read};
use std::sync::{Mutex, OnceLock, PoisonError};
use std::time::Duration;

use hyper::header::{ACCEPT, AUTHORIZATION, LOCATION, RANGE, WWW_AUTHENTICATE};
use hyper::http::uri::Authority;
use hyper::{Request, StatusCode, Uri};
use serde_json::Value;

pub use self::auth::Credentials;
use self::http::{Client, Response};
use crate::digest::Digest;
use crate::error::{Error, ErrorKind, Result};
use crate::manifest;
use crate::reference::Reference;

const MANIFEST_TYPES: &str = "application/vnd.oci.image.index.v1+json, \
    application/vnd.oci.image.manifest.v1+json, \
    application/vnd.docker.distribution.manifest.list.v2+json, \
    application/vnd.docker.distribution.manifest.v2+json";
const MAX_REDIRECTS: usize = 10;
/// How often a download that breaks off is taken up again.
const MAX_RESUMES: u32 = 5;

/// One repository of a registry.
pub(crate) struct Registry {
    client: Client,
    authority: Authority,
    repository: String,
    credentials: Option<Credentials>,
    scheme: OnceLock<&'static str>,
    authorization: Mutex<Option<String>>,
}

impl Registry {
    pub fn new(
        reference: &Reference,
        credentials: Option<Credentials>,
        timeout: Duration,
    ) -> Result<Self> {
        let authority = reference.authority();
        let malformed = |_| Error::invalid(format!("`{authority}` is not a registry's address"));
        Ok(Self {
            client: Client::new(timeout)?,
            authority: authority.parse().map_err(malformed)?,
            repository: reference.repository.clone(),
            credentials,
            scheme: OnceLock::new(),
            authorization: Mutex::default(),
        })
    }

    pub fn manifest(&self, tag_or_digest: &str) -> Result<Vec<u8>> {
        manifest::read(self.get(&format!("manifests/{tag_or_digest}"), 0)?, "the manifest")
    }

    pub fn blob(&self, digest: &Digest) -> Result<Blob<'_>> {
        let path = format!("blobs/{digest}");
        Ok(Blob { response: self.get(&path, 0)?, registry: self, path, offset: 0, resumes: 0 })
    }

    /// As for Docker, only a registry on this machine may do without TLS.
    fn scheme(&self) -> &'static str {
        self.scheme.get_or_init(|| {
            let plain = http::is_loopback(self.authority.host())
                && !self.client.speaks_tls(&self.authority);
            if plain { "http" } else { "https" }
        })
    }

    /// A successful response, after logging in if the registry asks.
    fn get(&self, path: &str, offset: u64) -> Result<Response<'_>> {
        let url = format!("{}://{}/v2/{}/{path}", self.scheme(), self.authority, self.repository);
        let authorization = || self.authorization.lock().unwrap_or_else(PoisonError::into_inner);
        let known = authorization().clone();
        let mut response = self.follow(&url, offset, known.as_deref())?;
        if response.status == StatusCode::UNAUTHORIZED
            && response.uri.authority() == Some(&self.authority)
            && let Some(fresh) =
                self.log_in(response.header(WWW_AUTHENTICATE).unwrap_or_default())?
        {
            response = self.follow(&url, offset, Some(&fresh))?;
            *authorization() = Some(fresh);
        }
        if response.status.is_success() { Ok(response) } else { Err(refusal(response)) }
    }

    fn follow(&self, url: &str, offset: u64, authorization: Option<&str>) -> Result<Response<'_>> {
        let mut uri = self.trusted(url)?;
        for _ in 0..MAX_REDIRECTS {
            let mut request = Request::get(&uri).header(ACCEPT, MANIFEST_TYPES);
            if offset > 0 {
                request = request.header(RANGE, format!("bytes={offset}-"));
            }
            // Blobs are often served by someone else, who must not learn the credentials.
            if let Some(value) = authorization.filter(|_| uri.authority() == Some(&self.authority))
            {
                request = request.header(AUTHORIZATION, value);
            }
            let response = self.client.send(request, String::new())?;
            uri = match response.header(LOCATION).filter(|_| response.status.is_redirection()) {
                Some(path) if path.starts_with('/') => {
                    let origin = uri.scheme().zip(uri.authority());
                    let origin = origin.map(|(scheme, host)| format!("{scheme}://{host}"));
                    self.trusted(&(origin.unwrap_or_default() + path))?
                }
                Some(url) => self.trusted(url)?,
                None => return Ok(response),
            };
        }
        Err(Error::new(ErrorKind::Unreachable, "the registry redirects without end"))
    }

    /// A URL that the registry named, unless it would give up TLS.
    fn trusted(&self, url: &str) -> Result<Uri> {
        let is_secure = |uri: &Uri| match uri.scheme_str() {
            Some("http") => self.scheme() == "http" && uri.host().is_some_and(http::is_loopback),
            scheme => scheme == Some("https"),
        };
        url.parse().ok().filter(is_secure).ok_or_else(|| {
            // The query may hold a signature.
            let shown = url.split('?').next().unwrap_or_default();
            Error::invalid(format!("the registry points to `{shown:.200}`, which is no HTTPS URL"))
        })
    }
}

/// The registry's own reason, where it gives one.
fn refusal(response: Response<'_>) -> Error {
    let status = response.status;
    let kind = match status {
        StatusCode::UNAUTHORIZED | StatusCode::FORBIDDEN => ErrorKind::Denied,
        StatusCode::NOT_FOUND => ErrorKind::NotFound,
        _ => ErrorKind::Unreachable,
    };
    let body = manifest::read(response, "the refusal").unwrap_or_default();
    let body: Value = serde_json::from_slice(&body).unwrap_or_default();
    match body["errors"][0]["message"].as_str().or(body["details"].as_str()) {
        Some(reason) => Error::new(kind, format!("{reason:.500}")),
        None => Error::new(kind, format!("the registry answered {status}")),
    }
}

/// A download, which goes on where it broke off. Its errors hold an [`Error`].
pub(crate) struct Blob<'a> {
    registry: &'a Registry,
    path: String,
    response: Response<'a>,
    offset: u64,
    resumes: u32,
}

impl Read for Blob<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        loop {
            let error = match self.response.receive(buffer) {
                Ok(read) => {
                    self.offset += read as u64;
                    return Ok(read);
                }
                Err(error) => error,
            };
            self.resumes += 1;
            if error.kind == ErrorKind::Stalled || self.resumes > MAX_RESUMES {
                return Err(io::Error::other(error));
            }
            self.response = self.registry.get(&self.path, self.offset).map_err(io::Error::other)?;
            if self.offset > 0 && self.response.status != StatusCode::PARTIAL_CONTENT {
                return Err(io::Error::other(error));
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_registry_without_tls_cannot_send_a_client_off_the_machine_without_it() {
        let reference = "localhost:1/a".parse().unwrap();
        let registry = Registry::new(&reference, None, Duration::ZERO).unwrap();
        registry.scheme.set("http").unwrap();
        let urls = ["http://127.0.0.1:2/token", "https://a.test/token", "http://a.test/token"];
        assert_eq!(urls.map(|url| registry.trusted(url).is_ok()), [true, true, false]);
    }
}
