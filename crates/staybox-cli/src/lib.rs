//! The staybox command line and MCP server.
//!
//! It parses, calls the [`staybox`] library, and prints. It is a library itself so that the
//! Python package can install the same command.

mod allocator;
mod attach;
mod blocked;
mod commands;
mod failure;
mod logging;
mod mcp;
mod notices;
mod options;
mod output;
mod printable;
mod signals;
mod targets;
mod usage;

use std::ffi::OsString;
use std::time::Duration;

use crate::commands::Command;
use crate::failure::{Failure, Outcome};

/// How long the process waits at exit for ephemeral sandboxes to be removed.
const CLEANUP_WAIT: Duration = Duration::from_secs(15);

/// Runs one `staybox` command, and returns the status that the process should exit with.
///
/// The first argument is the program's name, as in [`std::env::args_os`]. The command takes over
/// standard input and may take over signals, so exit once it returns.
///
/// Until a sandbox is open, Ctrl-C is left to end the process, which is safe at any point. An
/// interpreter that catches `SIGINT` should restore the default action first.
///
/// # Panics
///
/// If it is called from within an async runtime.
pub fn main(args: impl IntoIterator<Item = impl Into<OsString>>) -> u8 {
    let args: Vec<OsString> = args.into_iter().map(Into::into).collect();
    let outcome = match Command::read(&args) {
        Ok(command) => execute(command),
        Err(error) => usage::explain(error, &args),
    };
    outcome.unwrap_or_else(Failure::report)
}

fn execute(command: Command) -> Outcome {
    logging::start()?;
    allocator::keep_buffers();
    // One thread: starting a pool would take longer than a whole warm `run`.
    let runtime =
        tokio::runtime::Builder::new_current_thread().enable_all().build().map_err(|error| {
            Failure::new("cannot start the event loop")
                .caused_by(error)
                .with_hint("it needs a few file descriptors: see `ulimit -n`")
        })?;
    let status = runtime.block_on(async {
        let status = command.run().await.unwrap_or_else(Failure::report);
        wait_for_cleanup().await;
        status
    });
    // Dropping it would wait for a thread that may be reading standard input.
    runtime.shutdown_background();
    Ok(status)
}

async fn wait_for_cleanup() {
    tokio::select! {
        biased;
        finished = staybox::wait_for_cleanup(CLEANUP_WAIT) => if !finished {
            output::warn("a sandbox is still being removed; the engine or the next sweep will finish");
        },
        Ok(()) = tokio::signal::ctrl_c() => {}
    }
}
