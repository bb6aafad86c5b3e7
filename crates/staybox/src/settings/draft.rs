//! Where checked values are put.

use std::collections::BTreeMap;
use std::path::PathBuf;

use super::Settings;

/// The settings while they are being merged.
#[derive(Default)]
pub(super) struct Draft {
    pub settings: Settings,
    pub env: BTreeMap<String, String>,
    pub forward_env: Vec<String>,
    pub allow_sets: BTreeMap<String, Vec<String>>,
    pub hermes: bool,
    pub from: Option<String>,
    pub terminal: Terminal,
}

/// The values of those keys of Hermes's that have no like among ours.
#[derive(Default)]
pub(super) struct Terminal {
    pub keeps_folders: bool,
    pub mounts_cwd: bool,
    pub cwd: Option<String>,
    pub credential_files: Vec<String>,
    pub sandbox_directory: Option<PathBuf>,
    pub shared_key: Option<String>,
    pub drops_capabilities: bool,
}
