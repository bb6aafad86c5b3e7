//! Serving in a container that another tool made, where the guest is a daemon and not PID 1.

use std::fs::{File, TryLockError};
use std::io;
use std::os::unix::fs::OpenOptionsExt;

use rustix::process::{getpid, set_child_subreaper};
use staybox_protocol::layout::ServeArgs;

use super::serve;
use crate::sys::procfs::{self, Process};
use crate::sys::{daemon, socket};

/// Starts the daemon, unless one is running.
pub fn ensure_daemon(args: &ServeArgs) -> io::Result<()> {
    let path = format!("{}.lock", socket::path());
    let lock = File::options().append(true).create(true).mode(0o600).open(path)?;
    match lock.try_lock() {
        Ok(()) => {}
        Err(TryLockError::WouldBlock) => return Ok(()),
        Err(TryLockError::Error(error)) => return Err(error),
    }
    // Bound before the fork, so that the caller can connect at once.
    let listener = socket::bind()?;
    if daemon::fork()? {
        // The daemon's copy of the lock is held until it exits.
        let served = detach().and_then(|()| serve::run(args, listener, placeholder()));
        std::process::exit(served.is_err().into())
    }
    Ok(())
}

fn detach() -> io::Result<()> {
    daemon::detach()?;
    Ok(set_child_subreaper(Some(getpid()))?)
}

/// The `sleep` that keeps the container running: PID 1 itself, or else init's oldest.
fn placeholder() -> Option<Process> {
    let sleeps = procfs::processes().ok()?.filter(|it| it.name == "sleep" && it.parent <= 1);
    sleeps.min_by_key(|it| (it.start_ticks, it.pid))
}
