//! A registry's credentials, from where `docker login` or `podman login` put them.

use std::time::Duration;

use base64::Engine as _;
use docker_credential::{CredentialRetrievalError as Failure, DockerCredential};
use serde_json::{Value, json};

use super::discovery;
use crate::base::notice::Notifier;

/// The name under which Docker Hub's credentials are stored.
const DOCKER_HUB: &str = "https://index.docker.io/v1/";

pub(in crate::engine) fn registry_of(reference: &str) -> &str {
    match reference.split_once('/') {
        Some(("docker.io" | "index.docker.io", _)) => DOCKER_HUB,
        Some((host, _)) if host == "localhost" || host.contains(['.', ':']) => host,
        _ => DOCKER_HUB,
    }
}

/// Most images need none, so a failure is only a warning.
pub(in crate::engine) async fn find(
    registry: &str,
    podman: bool,
    deadline: Duration,
    notifier: &Notifier,
) -> Option<DockerCredential> {
    let warn = |why| notifier.warn(format!("pulling without credentials for {registry}: {why}"));
    let from_variable = from_variable(registry).unwrap_or_else(|why| {
        notifier.warn(format!("DOCKER_AUTH_CONFIG is passed over: {why}"));
        None
    });
    let (sender, receiver) = tokio::sync::oneshot::channel();
    let server = registry.to_owned();
    // A runtime would wait at its end for a blocking task, and a helper may hang on a keychain.
    let find = move || from_variable.map_or_else(|| look_up(&server, podman), |it| Ok(Some(it)));
    let _ = std::thread::Builder::new().spawn(move || sender.send(find()));
    let found = match tokio::time::timeout(deadline, receiver).await {
        Ok(Ok(found)) => found,
        _ => Err(format!("the credential helper did not answer within {deadline:?}")),
    };
    found.map_err(warn).ok()?
}

/// The value of `X-Registry-Auth`.
pub(super) async fn header(
    registry: &str,
    podman: bool,
    deadline: Duration,
    notifier: &Notifier,
) -> Option<String> {
    let auth = match find(registry, podman, deadline, notifier).await? {
        DockerCredential::IdentityToken(token) => {
            json!({ "identitytoken": token, "serveraddress": registry })
        }
        DockerCredential::UsernamePassword(username, password) => {
            json!({ "username": username, "password": password, "serveraddress": registry })
        }
    };
    Some(base64::engine::general_purpose::URL_SAFE.encode(auth.to_string()))
}

/// The variable has `auths` as `config.json` does, and comes before it. No complaint quotes it.
fn from_variable(registry: &str) -> Result<Option<DockerCredential>, &'static str> {
    let text = std::env::var("DOCKER_AUTH_CONFIG").unwrap_or_default();
    if text.trim().is_empty() {
        return Ok(None);
    }
    let config: Value = serde_json::from_str(&text).map_err(|_| "it is not JSON")?;
    let auths = json!({ "auths": config["auths"] }).to_string();
    match docker_credential::get_credential_from_reader(auths.as_bytes(), registry) {
        Ok(found) => Ok(Some(found)),
        Err(Failure::NoCredentialConfigured) => Ok(None),
        Err(_) => {
            Err(r#"write it as {"auths": {"REGISTRY": {"auth": "USER:PASSWORD in base64"}}}"#)
        }
    }
}

fn look_up(registry: &str, podman: bool) -> Result<Option<DockerCredential>, String> {
    if podman && let Ok(found) = docker_credential::get_podman_credential(podman_name(registry)) {
        return Ok(Some(found));
    }
    let path = discovery::config_directory(&|name| std::env::var_os(name)).join("config.json");
    let Some(Value::Object(mut config)) = discovery::read(&path).map_err(|it| it.to_string())?
    else {
        return Ok(None);
    };
    // For Docker a store beats `auths`, which the crate would read first.
    let has_store =
        config.get("credsStore").and_then(Value::as_str).is_some_and(|it| !it.is_empty());
    config.remove(if has_store { "auths" } else { "credsStore" });
    let config = Value::Object(config).to_string();
    match docker_credential::get_credential_from_reader(config.as_bytes(), registry) {
        Ok(found) => Ok(Some(found)),
        Err(Failure::NoCredentialConfigured) => Ok(None),
        Err(Failure::HelperFailure { stdout, .. }) if stdout.contains("not found") => Ok(None),
        Err(Failure::HelperFailure { helper, stderr, .. }) => {
            Err(format!("{helper} failed: {}", stderr.trim()))
        }
        Err(other) => Err(format!("{other} ({})", path.display())),
    }
}

fn podman_name(registry: &str) -> &str {
    if registry == DOCKER_HUB { "docker.io" } else { registry }
}
