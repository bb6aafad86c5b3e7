//! Starting a sandbox. If any step fails, the container is left as it was.

use std::fs::{self, File};
use std::os::fd::AsFd;
use std::os::unix::net::UnixListener;

use super::cgroup::Cgroup;
use super::claim::Claim;
use super::sandbox::{self, Sandbox};
use super::supervise::Running;
use super::{files, network, userns};
use crate::api::control::SOCKET;
use crate::api::directory::{FROZEN, RUN};
use crate::api::failure::Context;
use crate::api::run::{Process, Run};
use crate::api::{Config, Directory, Failure, FailureKind, Result, Started, stored, wire};

/// Becomes the container's monitor. `None` if it has one.
pub fn start(directory: Directory, in_scope: bool) -> Result<Option<(Running, Started)>> {
    let Config { id, ids, .. } = directory.config()?;
    if id.is_empty() || !id.chars().all(|it| it.is_ascii_alphanumeric() || "_-".contains(it)) {
        return Err(Failure::new(FailureKind::Invalid, format!("bad container id: {id:?}")));
    }
    let cgroup = Cgroup::plan(&id, in_scope);
    userns::enter(ids, cgroup.for_monitors().as_ref().map(File::as_fd))?;

    let Some(Claim { alive, lock, previous }) = Claim::take(&directory)? else { return Ok(None) };
    // It may have been changed, or removed, while we waited.
    let config = Config { id, ids, ..directory.config()? };
    let run = Run { monitor: Process::current()?, cgroups: cgroup.directories(), exit: None };
    match launch(&directory, &config, &cgroup, &run) {
        Ok((control, sandbox)) => {
            drop(lock);
            let started = Started { unenforced: cgroup.unenforced(config.limits, ids) };
            let trash = config.trash;
            Ok(Some((Running { directory, alive, control, sandbox, cgroup, run, trash }, started)))
        }
        Err(failure) => match undo(&directory, &config, &run, previous) {
            Ok(()) => Err(failure),
            Err(also) => Err(Failure { message: format!("{failure}; and then {also}"), ..failure }),
        },
    }
}

fn launch(
    directory: &Directory,
    config: &Config,
    cgroup: &Cgroup,
    run: &Run,
) -> Result<(UnixListener, Sandbox)> {
    let _ = fs::remove_file(directory.path().join(FROZEN));
    // Whoever finds the record can connect, and is answered once the sandbox runs.
    let control = listen(directory).context("make the monitor's socket")?;
    stored::write(&directory.path().join(RUN), run)?;
    cgroup.create(config.limits)?;
    let (sandbox, network_descriptors) = sandbox::spawn(config, directory.path(), cgroup)?;
    if let Err(failure) = network::serve(config.network, network_descriptors) {
        sandbox.kill_and_wait();
        return Err(failure);
    }
    Ok((control, sandbox))
}

fn listen(directory: &Directory) -> std::io::Result<UnixListener> {
    let directory = File::open(directory.path())?;
    let path = wire::path_of(&directory).join(SOCKET);
    let _ = fs::remove_file(&path);
    let listener = UnixListener::bind(path)?;
    listener.set_nonblocking(true)?;
    Ok(listener)
}

fn undo(directory: &Directory, config: &Config, run: &Run, previous: Option<Run>) -> Result<()> {
    run.remove_cgroups()?;
    match previous {
        Some(previous) => directory.record_exit(&previous),
        None => _ = fs::remove_file(directory.path().join(RUN)),
    }
    let Some(trash) = &config.trash else { return Ok(()) };
    fs::rename(directory.path(), trash).context("remove the ephemeral container")?;
    files::delete(trash)
}
