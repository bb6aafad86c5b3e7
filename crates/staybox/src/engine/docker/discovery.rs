//! Finds the engine as the `docker` command does, and then in the usual other places.
//!
//! Every warm command comes through here: it reads at most two small files, and contacts nothing.

use std::ffi::OsString;
use std::io::ErrorKind::{NotADirectory, NotFound, PermissionDenied};
use std::path::{Path, PathBuf};

use hyper::Uri;
use rustix::fs::Access;
use serde::Deserialize;
use serde::de::DeserializeOwned;
use serde_json::Value;
use sha2::{Digest, Sha256};

use crate::base::error::{Error, ErrorKind, Result};

const DOCKER_SOCKET: &str = "/var/run/docker.sock";

/// Looks up an environment variable.
pub(super) type Env<'a> = &'a dyn Fn(&str) -> Option<OsString>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Endpoint {
    Unix(PathBuf),
    /// With TLS if there is a directory for `ca.pem`, `cert.pem` and `key.pem`.
    Tcp {
        host: String,
        port: u16,
        certificates: Option<PathBuf>,
    },
    Ssh {
        user: Option<String>,
        host: String,
        port: Option<u16>,
        socket: Option<String>,
    },
}

impl Endpoint {
    pub fn address(&self) -> String {
        match self {
            Self::Unix(path) => format!("unix://{}", path.display()),
            Self::Tcp { host, port, .. } => format!("tcp://{host}:{port}"),
            Self::Ssh { user, host, port, socket } => {
                let user = user.as_ref().map(|user| format!("{user}@")).unwrap_or_default();
                let port = port.map(|port| format!(":{port}")).unwrap_or_default();
                format!("ssh://{user}{host}{port}{}", socket.as_deref().unwrap_or_default())
            }
        }
    }

    /// One socket has one address, however it was spelled, so that clients share their state.
    fn unix(path: PathBuf) -> Self {
        Self::Unix(path.canonicalize().unwrap_or(path))
    }
}

/// The endpoint, and whether anything named it.
pub(super) fn discover(choice: Option<&str>, env: Env) -> Result<(Endpoint, bool)> {
    let env: Env = &|name| env(name).filter(|value| !value.is_empty());
    let named = match choice {
        None => match configured(env)? {
            Some(endpoint) => endpoint,
            None => {
                return Ok((first_usable(docker_sockets(env).chain(podman_sockets(env))), false));
            }
        },
        Some("docker") => configured(env)?.unwrap_or_else(|| first_usable(docker_sockets(env))),
        Some("podman") => match text(env, "CONTAINER_HOST") {
            Some(url) => parse(&url, "CONTAINER_HOST", None, env)?,
            None => first_usable(podman_sockets(env)),
        },
        Some(url) => parse(url, "the `engine` setting", certificates_from(env), env)?,
    };
    Ok((named, true))
}

/// `socket` is the likeliest one. The usual folders count whatever `PATH` says, which cron cuts short.
pub(super) fn is_installed(socket: &Path, env: Env) -> bool {
    let path = env("PATH").unwrap_or_default();
    let usual = ["/usr/bin", "/usr/local/bin", "/snap/bin"].map(PathBuf::from);
    let mut folders = usual.into_iter().chain(std::env::split_paths(&path));
    let has_one = |folder: PathBuf| ["docker", "podman"].iter().any(|it| folder.join(it).is_file());
    socket.exists() || folders.any(|folder| folder.is_absolute() && has_one(folder))
}

/// The directory of the `docker` command's own settings.
pub(super) fn config_directory(env: Env) -> PathBuf {
    let chosen = env("DOCKER_CONFIG").filter(|value| !value.is_empty());
    chosen.map_or_else(|| home(env).join(".docker"), PathBuf::from)
}

/// The engine that the `docker` command has been told to use, if any.
fn configured(env: Env) -> Result<Option<Endpoint>> {
    #[derive(Deserialize)]
    #[serde(rename_all = "camelCase")]
    struct Config {
        current_context: Option<String>,
    }

    if let Some(url) = text(env, "DOCKER_HOST") {
        return parse(&url, "DOCKER_HOST", certificates_from(env), env).map(Some);
    }
    let directory = config_directory(env);
    let name = match text(env, "DOCKER_CONTEXT") {
        Some(name) => Some(name),
        None => read::<Config>(&directory.join("config.json"))?.and_then(|it| it.current_context),
    };
    match name.as_deref() {
        None | Some("" | "default") => Ok(None),
        Some(name) => context(name, &directory.join("contexts"), env).map(Some),
    }
}

fn context(name: &str, contexts: &Path, env: Env) -> Result<Endpoint> {
    let id = hex::encode(Sha256::digest(name));
    let meta = read::<Value>(&contexts.join("meta").join(&id).join("meta.json"))?;
    let Some(url) = meta.as_ref().and_then(|meta| meta["Endpoints"]["docker"]["Host"].as_str())
    else {
        let message = format!("the Docker context {name:?} is not in {}", contexts.display());
        return Err(Error::new(ErrorKind::InvalidInput, message)
            .with_hint("`docker context ls` lists them, and `docker context use` picks one"));
    };
    let certificates = Some(contexts.join("tls").join(&id).join("docker")).filter(|it| it.exists());
    parse(url, &format!("the Docker context {name:?}"), certificates, env)
}

/// One of the `docker` command's JSON files. As for that command, one that is missing, empty or
/// closed to this user says nothing. A damaged one is an error, lest the wrong engine be used.
pub(super) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let message = || format!("cannot read {}", path.display());
    let bytes = match std::fs::read(path) {
        Ok(bytes) => bytes,
        Err(error) if matches!(error.kind(), NotFound | NotADirectory | PermissionDenied) => {
            return Ok(None);
        }
        Err(error) => return Err(Error::io(message(), error)),
    };
    match bytes.strip_prefix(b"\xef\xbb\xbf").unwrap_or(&bytes).trim_ascii() {
        [] => Ok(None),
        json => serde_json::from_slice(json).map_err(|cause| {
            Error::new(ErrorKind::InvalidInput, message())
                .caused_by(cause)
                .with_hint("mend the file, or point DOCKER_CONFIG at another directory")
        }),
    }
}

fn certificates_from(env: Env) -> Option<PathBuf> {
    env("DOCKER_TLS_VERIFY").or_else(|| env("DOCKER_TLS")).map(|_| certificate_directory(env))
}

fn certificate_directory(env: Env) -> PathBuf {
    env("DOCKER_CERT_PATH").map_or_else(|| config_directory(env), PathBuf::from)
}

fn parse(url: &str, origin: &str, certificates: Option<PathBuf>, env: Env) -> Result<Endpoint> {
    let endpoint = match url.split_once("://") {
        Some(("unix", "")) => Some(Endpoint::unix(DOCKER_SOCKET.into())),
        Some(("unix", path)) => Some(Endpoint::unix(path.into())),
        Some(("tcp" | "http", _)) => tcp(url, certificates),
        Some(("https", _)) => tcp(url, certificates.or_else(|| Some(certificate_directory(env)))),
        Some(("ssh", _)) => ssh(url),
        None if url.starts_with('/') => Some(Endpoint::unix(url.into())),
        None if url.contains(':') => tcp(&format!("tcp://{url}"), certificates),
        _ => None,
    };
    endpoint.ok_or_else(|| {
        // What precedes an `@` may be a password.
        let shown = url.rsplit_once('@').map_or(url.to_owned(), |(_, rest)| format!("…@{rest}"));
        Error::new(ErrorKind::InvalidInput, format!("{origin} names no engine: {shown:?}"))
            .with_hint(
                "an engine's URL is unix:///PATH, tcp://HOST:PORT or ssh://USER@HOST; \
                 the `engine` setting also takes embedded, docker, podman or kubernetes",
            )
    })
}

struct Parts {
    user: Option<String>,
    host: String,
    port: Option<u16>,
    path: Option<String>,
}

fn split(url: &str) -> Option<Parts> {
    let uri: Uri = url.parse().ok()?;
    let authority = uri.authority()?;
    let (user, place) = match authority.as_str().rsplit_once('@') {
        Some((user, place)) => (Some(user.to_owned()), place),
        None => (None, authority.as_str()),
    };
    let host = authority.host();
    let port = match place.strip_prefix(host)?.strip_prefix(':') {
        Some(port) => Some(port.parse().ok()?),
        None => None,
    };
    let host = if host.is_empty() { "localhost" } else { host }.to_owned();
    let path = Some(uri.path().to_owned()).filter(|path| path.len() > 1);
    uri.query().is_none().then_some(Parts { user, host, port, path })
}

fn tcp(url: &str, certificates: Option<PathBuf>) -> Option<Endpoint> {
    let Parts { user: None, host, port, path: None } = split(url)? else { return None };
    let port = port.unwrap_or(if certificates.is_some() { 2376 } else { 2375 });
    Some(Endpoint::Tcp { host, port, certificates })
}

fn ssh(url: &str) -> Option<Endpoint> {
    let Parts { user, host, port, path } = split(url)?;
    let has_password = user.as_ref().is_some_and(|user| user.contains(':'));
    (!has_password).then_some(Endpoint::Ssh { user, host, port, socket: path })
}

fn docker_sockets(env: Env) -> impl Iterator<Item = PathBuf> {
    let in_home = [
        ".docker/run/docker.sock",
        ".docker/desktop/docker.sock",
        ".colima/default/docker.sock",
        ".config/colima/default/docker.sock",
        ".orbstack/run/docker.sock",
        ".rd/docker.sock",
    ];
    let home = home(env);
    [DOCKER_SOCKET.into(), runtime_directory(env).join("docker.sock")]
        .into_iter()
        .chain(in_home.into_iter().map(move |path| home.join(path)))
}

fn podman_sockets(env: Env) -> impl Iterator<Item = PathBuf> {
    let mut sockets =
        vec![runtime_directory(env).join("podman/podman.sock"), "/run/podman/podman.sock".into()];
    if rustix::process::geteuid().is_root() {
        sockets.reverse();
    }
    sockets.push(home(env).join(".local/share/containers/podman/machine/podman.sock"));
    // Only on macOS is the temporary directory the user's own.
    if let Some(temporary) = env("TMPDIR").filter(|_| cfg!(target_os = "macos")) {
        sockets.push(Path::new(&temporary).join("podman/podman-machine-default-api.sock"));
    }
    sockets.into_iter()
}

/// The first that this user may connect to; else one whose error will tell the user what to do.
fn first_usable(sockets: impl Iterator<Item = PathBuf>) -> Endpoint {
    let mut unusable = Vec::new();
    for socket in sockets {
        if rustix::fs::access(&socket, Access::WRITE_OK).is_ok() {
            return Endpoint::unix(socket);
        }
        unusable.push(socket);
    }
    let telling = unusable.iter().find(|socket| socket.exists()).or(unusable.first());
    Endpoint::unix(telling.map_or(DOCKER_SOCKET.into(), PathBuf::clone))
}

fn text(env: Env, name: &str) -> Option<String> {
    env(name).map(|value| value.to_string_lossy().trim().to_owned())
}

fn home(env: Env) -> PathBuf {
    // Never relative: the working directory may be one that an agent writes to.
    let home = env("HOME").map(PathBuf::from).or_else(std::env::home_dir);
    home.filter(|home| home.is_absolute()).unwrap_or_else(|| "/".into())
}

fn runtime_directory(env: Env) -> PathBuf {
    let usual = || format!("/run/user/{}", rustix::process::getuid().as_raw()).into();
    env("XDG_RUNTIME_DIR").map_or_else(usual, PathBuf::from)
}

#[cfg(test)]
mod tests;
