//! What the engine would accept, and its machine would then not honour.

use super::info::Facts;
use super::selinux;
use crate::base::error::{Error, ErrorKind, Result};
use crate::model::spec::Spec;

pub(super) fn check(spec: &Spec, facts: &Facts) -> Result<()> {
    if spec.gpus.is_some() && facts.ignores_gpus {
        let message = format!("{} cannot give a sandbox GPUs", facts.description.product);
        return Err(Error::new(ErrorKind::Unsupported, message)
            .with_hint("its Docker API takes them from Podman 5.4 on"));
    }
    let is_confined = facts.selinux && facts.description.local && selinux::confines(spec);
    if is_confined && selinux::is_enforcing() { selinux::check_mounts(spec) } else { Ok(()) }
}
