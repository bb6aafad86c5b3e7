//! What a Dockerfile, a Compose file or a `devcontainer.json` asks for.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::spec::project::Step;
use super::spec::{Limits, Mount};

/// A file as it was read. It has no `Debug` outside tests, since variables may be secrets.
#[derive(Clone, Default, PartialEq, Eq)]
#[cfg_attr(test, derive(Debug))]
pub(crate) struct Definition {
    pub image: Option<String>,
    /// It wins over `image`.
    pub build: Option<Build>,
    pub variables: BTreeMap<String, String>,
    /// Set after `variables`, whose values and the image's they can use.
    pub remote_variables: BTreeMap<String, String>,
    pub user: Option<String>,
    pub directory: Option<String>,
    pub limits: Limits,
    pub shm_bytes: Option<u64>,
    pub platform: Option<String>,
    pub offline: bool,
    pub mounts: Vec<Mount>,
    pub setup: Vec<Step>,
    pub start: Vec<Step>,
    /// A service's own, each in place of the image's.
    pub entrypoint: Option<Vec<String>>,
    pub command: Option<Vec<String>>,
    pub is_dev_container: bool,
    /// Whether commands get a login shell's variables.
    pub login: bool,
    pub warnings: Vec<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub(crate) struct Build {
    pub context: PathBuf,
    pub dockerfile: PathBuf,
    /// What the Dockerfile holds.
    pub text: String,
    pub arguments: BTreeMap<String, String>,
    pub target: Option<String>,
}
