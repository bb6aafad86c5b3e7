//! How the guest starts, and the tasks that run beside its clients'.

use std::io;
use std::os::unix::net::UnixListener;
use std::time::Duration;

use rustix::fs::Mode;
use staybox_protocol::layout::ServeArgs;
use tokio::task::{LocalSet, spawn_local};

use super::guest::Guest;
use super::{connection, start};
use crate::lifetime::hosts::Hosts;
use crate::lifetime::{shutdown, sleep};
use crate::services::sudo;
use crate::sys::procfs::Process;
use crate::sys::signals::Signals;
use crate::sys::{memory, socket, users};

/// How long after the last request a burst is taken to be over.
const QUIET: Duration = Duration::from_secs(1);

/// Serves until the sandbox stops. `placeholder` is what keeps an adopted container running.
pub fn run(args: &ServeArgs, bridge: UnixListener, placeholder: Option<Process>) -> io::Result<()> {
    memory::tune_allocator();
    rustix::process::umask(Mode::from_raw_mode(users::UMASK));
    let (defaults, sudo_socket) = start::prepare(args);
    // The workspace may be deleted or unmounted.
    std::env::set_current_dir("/")?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let _context = runtime.enter();
    let signals = Signals::take_over()?;
    let guest = Guest::assemble(args, defaults, placeholder);

    let tasks = LocalSet::new();
    let served = tasks.block_on(&runtime, async {
        if let Some(listener) = sudo_socket {
            spawn_local(sudo::listen(guest.launcher, socket::register(listener)?));
        }
        start::run_script(args, &guest.jobs, &guest.gateway).await;
        // Most starts have no host waiting at the handoff socket.
        spawn_local(connection::fetch_link(guest));
        spawn_local(connection::listen(guest, socket::register(bridge)?));
        spawn_local(handle_signals(guest, signals));
        spawn_local(sleep::watch(args.mode, guest.activity, &guest.census));
        spawn_local(tidy_after_bursts(guest));
        guest.activity.stopping().await;
        shutdown::run(guest.activity, &guest.census, shutdown::grace(args)).await;
        guest.hosts.iter().for_each(Hosts::save);
        Ok(())
    });
    // The process is about to exit, which is all the clean-up that its tasks need.
    std::mem::forget(tasks);
    served
}

/// Reaps children, and stops on a `TERM` from outside the sandbox.
async fn handle_signals(guest: &Guest, signals: Signals) {
    while let Some(info) = signals.next().await {
        match info.ssi_signo.cast_signed() {
            libc::SIGCHLD => guest.helpers.reap(),
            // A sender outside the pid namespace has no id in it.
            libc::SIGTERM if info.ssi_pid == 0 => guest.activity.stop(),
            _ => {}
        }
    }
}

/// Gives back spare helpers and memory, once after each burst of requests.
async fn tidy_after_bursts(guest: &Guest) {
    loop {
        guest.activity.requests.next_zero().await;
        tokio::time::sleep(QUIET).await;
        // Also now, in case the sandbox does not stop in order.
        guest.hosts.iter().for_each(Hosts::save);
        guest.helpers.retire_spares();
        memory::trim();
    }
}
