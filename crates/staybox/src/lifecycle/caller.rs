//! What is added to a caller's commands and file operations: a login, and their own account.

use std::borrow::Cow;

use rustix::fs::Mode;
use staybox_protocol::{self as wire, HostAccount, JobRequest, Request};

use super::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::model::spec::{HOST_USER, Spec};

/// The first guest that knows [`Request::For`], and the settings that came with it.
const KNOWS_CALLERS: u16 = 2;
const RESTART: &str = "`staybox stop` it, and the next command wakes it with this release's guest";

/// Whoever has opened a sandbox.
#[derive(Clone, Copy)]
pub(crate) struct Caller<'a> {
    pub context: &'a Context,
    pub spec: &'a Spec,
    /// Their ids in it.
    pub host_user: &'a str,
}

impl Caller<'_> {
    /// The request as it is sent to a guest of this version.
    pub fn for_guest<'a>(&self, request: &'a Request, version: u16) -> Result<Cow<'a, Request>> {
        let (user, is_command) = match request {
            Request::Run(command)
            | Request::Job(
                JobRequest::Start { command, .. } | JobRequest::StartAfter { command, .. },
            ) => (&command.user, true),
            Request::File(file) => (&file.user, false),
            _ => return Ok(Cow::Borrowed(request)),
        };
        let spec = self.spec;
        if version < KNOWS_CALLERS {
            self.do_without(spec, is_command)?;
            return Ok(Cow::Borrowed(request));
        }
        let is_host_user = match user {
            Some(user) => *user == self.host_user,
            None => spec.user.as_deref() == Some(HOST_USER),
        };
        let account = is_host_user.then(|| HostAccount {
            name: self.context.settings.login_name.clone(),
            umask: umask(),
            groups: groups(),
        });
        Ok(match (wire::Caller { login: spec.login && is_command, account }) {
            caller if caller == wire::Caller::default() => Cow::Borrowed(request),
            caller => Cow::Owned(Request::For(caller, request.clone().into())),
        })
    }

    /// An earlier release has started the sandbox. Only a wrong directory could do harm.
    fn do_without(&self, spec: &Spec, is_command: bool) -> Result<()> {
        let lacks = |key| format!("the sandbox's guest is too old for `{key}`");
        if spec.workdir.is_some() {
            return Err(Error::new(ErrorKind::Unsupported, lacks("workdir")).with_hint(RESTART));
        }
        // Where `login` is only the default, the sandbox goes on as it did.
        let login = spec.login && self.context.settings.foreign.is_none();
        let asked = [("login", login), ("sudo", spec.sudo), ("on_start", spec.on_start.is_some())];
        if let Some((key, _)) = asked.into_iter().find(|&(_, on)| on && is_command) {
            self.context.notifier.warn(format!("{}; {RESTART}", lacks(key)));
        }
        Ok(())
    }
}

#[cfg(target_os = "linux")]
fn umask() -> u32 {
    let status = std::fs::read("/proc/self/status").unwrap_or_default();
    let status = String::from_utf8_lossy(&status);
    let field = status.lines().find_map(|line| line.strip_prefix("Umask:"));
    field.and_then(|it| u32::from_str_radix(it.trim(), 8).ok()).unwrap_or_else(swap_umask)
}

#[cfg(not(target_os = "linux"))]
use swap_umask as umask;

/// The portable way to read it is to change it. A file that another thread makes meanwhile is private.
fn swap_umask() -> u32 {
    let mask = rustix::process::umask(Mode::RWXG | Mode::RWXO);
    rustix::process::umask(mask);
    #[allow(clippy::useless_conversion, reason = "it has 16 bits on macOS")]
    mask.bits().into()
}

/// On other systems the engine is in a virtual machine, where their numbers mean nothing.
fn groups() -> Vec<u32> {
    let groups = cfg!(target_os = "linux").then(rustix::process::getgroups);
    groups.into_iter().flatten().flatten().map(|it| it.as_raw()).collect()
}
