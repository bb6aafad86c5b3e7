//! Makes the container, at each start, the machine that commands expect.

use std::io::{self, Write};
use std::os::unix::net::UnixListener;
use std::time::Duration;

use staybox_protocol::layout::{Mode, ServeArgs};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::command::Defaults;
use crate::services::gateway::Gateway;
use crate::services::jobs::Jobs;
use crate::services::sudo;
use crate::sys::{arguments, host_names};

/// How long the first client waits for the start script to be listed. A profile may take longer.
const HEAD_START: Duration = Duration::from_millis(250);
/// How often, and how many times, the script looks for the gateway before it starts without one.
const GATEWAY_PAUSE: Duration = Duration::from_millis(10);
const GATEWAY_LOOKS: u32 = 1000;

/// Also returns the socket on which to serve `sudo`. The sandbox starts whatever fails here, since
/// its files may be read-only.
pub fn prepare(args: &ServeArgs) -> (Defaults, Option<UnixListener>) {
    let mut defaults = Defaults::new(args);
    defaults.prepare_directories(args);
    if args.owns_hosts && args.mode != Mode::Adopted {
        let _ = host_names::complete();
    }
    let wants_sudo = args.sudo || args.mode != Mode::Adopted;
    let installed = if wants_sudo { sudo::install(args.sudo) } else { Ok(None) };
    let installed = installed.inspect_err(|error| log("cannot install sudo", error)).ok().flatten();
    let listener = installed.map(|(listener, directory)| {
        defaults.ensure_in_path(directory);
        listener
    });
    (defaults, listener)
}

pub async fn run_script(args: &ServeArgs, jobs: &'static Jobs, gateway: &'static Gateway) {
    let Some(script) = args.on_start.clone() else { return };
    // Or `pgrep -f server` would find the guest.
    arguments::hide();
    let (login, last_id) = (args.login, args.last_job_id);
    let looks = if args.awaits_gateway { GATEWAY_LOOKS } else { 0 };
    let started = spawn_local(async move {
        for _ in (0..looks).take_while(|_| !gateway.is_configured.get()) {
            sleep(GATEWAY_PAUSE).await;
        }
        if let Err(failure) = jobs.start_script(&script, login, last_id).await {
            log("cannot run the start script", &failure.message);
        }
    });
    // The gateway is a client, so it cannot come meanwhile.
    if !args.awaits_gateway {
        let _ = timeout(HEAD_START, started).await;
    }
}

/// To the engine's log of the container.
fn log(what: &str, why: &dyn std::fmt::Display) {
    let _ = writeln!(io::stderr(), "staybox guest: {what}: {why}");
}
