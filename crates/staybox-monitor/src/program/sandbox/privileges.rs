//! The last step before PID 1: giving up all that the setup needed, and all that the client had.

use std::{fs, io};

use rustix::io::Errno;
use rustix::process::{
    Resource, Rlimit, getpriority_process, getrlimit, setpriority_process, setrlimit,
};
use rustix::thread::{
    CapabilitySet, CapabilitySets, remove_capability_from_bounding_set, set_capabilities,
    set_no_new_privs, set_thread_groups,
};

use super::seccomp;
use crate::api::failure::Context;
use crate::api::{Config, Failure, FailureKind, Result, Ulimit};
use crate::program::sys;

/// Some programs loop over every possible descriptor, so more than this does harm.
const MOST_DESCRIPTORS: u64 = 1 << 20;

const RESOURCES: [(&str, Resource); 16] = [
    ("as", Resource::As),
    ("core", Resource::Core),
    ("cpu", Resource::Cpu),
    ("data", Resource::Data),
    ("fsize", Resource::Fsize),
    ("locks", Resource::Locks),
    ("memlock", Resource::Memlock),
    ("msgqueue", Resource::Msgqueue),
    ("nice", Resource::Nice),
    ("nofile", Resource::Nofile),
    ("nproc", Resource::Nproc),
    ("rss", Resource::Rss),
    ("rtprio", Resource::Rtprio),
    ("rttime", Resource::Rttime),
    ("sigpending", Resource::Sigpending),
    ("stack", Resource::Stack),
];

pub fn drop_all(config: &Config, lacks_pids_controller: bool) -> Result<()> {
    let kept = capabilities(&config.capabilities)?;
    sys::reset_signals(sys::Sigpipe::Fatal);

    set_ulimits(&config.ulimits, config.limits.pids.filter(|_| lacks_pids_controller))?;
    // A plain user may have only 200 keys. The filter refuses every call on keys in any case.
    let _ = sys::leave_keyring();
    match set_thread_groups(&[]) {
        // With one id, the kernel has the caller keep their groups.
        Ok(()) | Err(Errno::PERM) => {}
        other => other.context("leave the client's groups")?,
    }
    set_no_new_privs(true).context("forbid new privileges")?;
    seccomp::install(kept, config.ids).context("install the seccomp filter")?;
    keep_only(kept).context("drop capabilities")
}

/// Real-time scheduling would get round `cpus`, and a process that cannot be killed for memory
/// would stall at its limit.
pub fn lose_the_clients_priority() -> io::Result<()> {
    sys::leave_real_time()?;
    if getpriority_process(None)? < 0 {
        setpriority_process(None, 0)?;
    }
    for resource in [Resource::Nice, Resource::Rtprio] {
        setrlimit(resource, Rlimit { current: Some(0), maximum: Some(0) })?;
    }
    let score = "/proc/self/oom_score_adj";
    if fs::read(score)?.starts_with(b"-") { fs::write(score, "0") } else { Ok(()) }
}

fn capabilities(names: &[String]) -> Result<CapabilitySet> {
    let unknown =
        |name| Failure::new(FailureKind::Invalid, format!("unknown capability: {name:?}"));
    names.iter().map(|name| CapabilitySet::from_name(name).ok_or_else(|| unknown(name))).collect()
}

fn keep_only(kept: CapabilitySet) -> rustix::io::Result<()> {
    // Every bit, since the kernel may know capabilities that we do not.
    let all = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    for capability in all.filter(|it| !kept.contains(*it)) {
        match remove_capability_from_bounding_set(capability) {
            Err(Errno::INVAL) => break,
            other => other?,
        }
    }
    let inheritable = CapabilitySet::empty();
    set_capabilities(None, CapabilitySets { effective: kept, permitted: kept, inheritable })
}

fn set_ulimits(ulimits: &[Ulimit], processes: Option<u64>) -> Result<()> {
    // What the first client was held to must not stick to a sandbox that outlives it.
    for resource in [Resource::As, Resource::Cpu, Resource::Data, Resource::Fsize] {
        let Rlimit { maximum, .. } = getrlimit(resource);
        setrlimit(resource, Rlimit { current: maximum, maximum }).context("raise a ulimit")?;
    }
    let descriptors = getrlimit(Resource::Nofile);
    let current = descriptors.maximum.map(|most| most.min(MOST_DESCRIPTORS));
    setrlimit(Resource::Nofile, Rlimit { current, ..descriptors }).context("raise `nofile`")?;
    for Ulimit { name, soft, hard } in ulimits {
        let resource = RESOURCES.iter().find(|it| it.0 == name).ok_or(Errno::INVAL);
        let limit = Rlimit { current: *soft, maximum: *hard };
        let set = resource.and_then(|(_, resource)| setrlimit(*resource, limit));
        set.or_fail(FailureKind::Invalid, format_args!("set the ulimit {name:?}"))?;
    }
    let Some(processes) = processes else { return Ok(()) };
    let lower = |limit: Option<u64>| Some(limit.map_or(processes, |it| it.min(processes)));
    let Rlimit { current, maximum } = getrlimit(Resource::Nproc);
    setrlimit(Resource::Nproc, Rlimit { current: lower(current), maximum: lower(maximum) })
        .context("limit the number of processes")
}
