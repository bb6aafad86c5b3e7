//! PID 1 of a staybox sandbox.
//!
//! The guest has one thread and never starts another: it must go on serving at the process limit,
//! and its forked helpers rely on there being no lock that another thread could hold.
//!
//! Its modules are layers, and each uses only those before it: `sys`, `activity`, `process`,
//! `command`, `session`, `services`, `lifetime`, `server`.

#![cfg(target_os = "linux")]

mod activity;
mod command;
mod lifetime;
mod process;
mod server;
mod services;
mod session;
mod sys;

use std::ffi::OsString;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::path::Path;
use std::process::ExitCode;

use staybox_protocol::layout::{BRIDGE, Mode, SERVE, ServeArgs};

use crate::server::{adopted, bridge, serve, worker_host};
use crate::services::sudo;
use crate::sys::{arguments, memory, socket};

/// Runs the guest.
pub fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    let is_sudo = |arg: &OsString| Path::new(arg).ends_with(sudo::NAME);
    if let Some(place) = args.iter().take(2).position(is_sudo) {
        return sudo::main(args[place + 1..].to_vec());
    }
    let mut args = args.iter().skip(1).filter_map(|arg| arg.to_str());
    let outcome = match (args.next(), ServeArgs::parse(args)) {
        (Some(BRIDGE), _) => bridge::run(|| Ok(())),
        (Some(staybox_vault::COMMAND), _) => {
            staybox_vault::serve(io::stdin().as_fd(), io::stdout().as_fd())
        }
        (Some(staybox_vault::HOST_COMMAND), _) => worker_host::run(),
        (Some(SERVE), args) if args.mode == Mode::Adopted => {
            arguments::hide();
            bridge::run(|| adopted::ensure_daemon(&args))
        }
        // Stopping ends every process in sight, which must be a sandbox's own.
        (Some(SERVE), args) if std::process::id() == 1 => {
            memory::restart_without_thread_cache();
            socket::bind().and_then(|listener| serve::run(&args, listener, None))
        }
        _ => Err(io::Error::other("this program is started by staybox, as PID 1 of a sandbox")),
    };
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            let _ = writeln!(io::stderr(), "staybox guest: {error}");
            ExitCode::FAILURE
        }
    }
}
