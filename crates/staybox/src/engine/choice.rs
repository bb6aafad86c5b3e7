//! Which engine the settings mean.

use std::path::Path;
use std::sync::Arc;

use super::{EMBEDDED_SCHEME, Engine, docker};
use crate::base::error::{Error, ErrorKind, Result};
use crate::settings::Settings;

/// This is on the path of every warm command, so it contacts nothing and sets up no TLS: an engine
/// does that on its first call.
pub(crate) fn select(settings: &Settings) -> Result<Arc<dyn Engine>> {
    let usual_store = || settings.data_directory.join("embedded");
    match settings.engine.as_deref() {
        Some("kubernetes") => kubernetes(settings),
        Some("embedded") => embedded(&usual_store(), false),
        Some(url) if url.starts_with(EMBEDDED_SCHEME) => {
            embedded(url[EMBEDDED_SCHEME.len()..].as_ref(), false)
        }
        choice => {
            let found = docker::Docker::find(choice)?;
            // One that is installed and down is an error: its sandboxes must not seem to be gone.
            if cfg!(target_os = "linux") && found.is_a_guess() && !found.is_installed() {
                return embedded(&usual_store(), true);
            }
            Ok(Arc::new(found))
        }
    }
}

#[cfg(feature = "kubernetes")]
fn kubernetes(settings: &Settings) -> Result<Arc<dyn Engine>> {
    Ok(Arc::new(super::kubernetes::Kubernetes::new(settings)?))
}

#[cfg(not(feature = "kubernetes"))]
fn kubernetes(_: &Settings) -> Result<Arc<dyn Engine>> {
    Err(Error::new(ErrorKind::Unsupported, "this staybox was built without Kubernetes")
        .with_hint("build it with the Cargo feature `kubernetes`"))
}

#[cfg(target_os = "linux")]
fn embedded(store: &Path, is_a_guess: bool) -> Result<Arc<dyn Engine>> {
    if !store.is_absolute() || store.to_str().is_none() {
        let message = format!("the embedded engine cannot have its store at {store:?}");
        return Err(Error::new(ErrorKind::InvalidInput, message)
            .with_hint(format!("write {EMBEDDED_SCHEME}/PATH, with an absolute path in UTF-8")));
    }
    Ok(Arc::new(super::embedded::Embedded::at(store, is_a_guess)))
}

#[cfg(not(target_os = "linux"))]
fn embedded(_: &Path, _: bool) -> Result<Arc<dyn Engine>> {
    Err(Error::new(ErrorKind::Unsupported, "the embedded engine needs Linux")
        .with_hint("use Docker Desktop, Colima or Podman"))
}
