//! The monitor's program: it does one [`Job`], and answers on its standard input.

mod cgroup;
mod claim;
mod files;
mod gateway;
mod network;
mod proof;
mod sandbox;
mod start;
mod supervise;
mod sys;
mod userns;
mod vault;

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::ExitCode;

use rustix::fs::Mode;
use serde::Serialize;

use self::cgroup::{Cgroup, scope};
use self::claim::Claim;
use crate::api::failure::Context;
use crate::api::launch::Job;
use crate::api::{Abilities, Directory, Ids, Result, Started, wire};

/// Runs the monitor.
pub fn main() -> ExitCode {
    let args: Vec<_> = std::env::args_os().collect();
    let job = args.get(1).and_then(|job| serde_json::from_str(job.to_str()?).ok());
    let (Some(job), Ok(client)) = (job, inherit_nothing()) else {
        let _ = writeln!(io::stderr(), "this program is started by staybox");
        return ExitCode::FAILURE;
    };
    let in_scope = args.get(2).is_some_and(|it| it == scope::FLAG);
    if matches!(job, Job::Start { .. } | Job::Check { .. })
        && !in_scope
        && scope::rerun(&args[1], &client)
    {
        return ExitCode::SUCCESS;
    }
    match job {
        Job::Start { directory } => start(Directory::new(directory), in_scope, client),
        Job::Check { ids } => answer(&client, check(ids, in_scope)),
        Job::Remove { ids, directory, trash } => {
            answer(&client, remove(ids, &Directory::new(directory), &trash));
        }
        Job::Delete { ids, path } => {
            answer(&client, own_files(ids).and_then(|()| files::delete(&path)));
        }
        Job::Vault { ids, lock } => vault::serve(own_files(ids), lock.as_deref(), &client),
        Job::Chown { ids, root } => {
            answer(&client, own_files(ids).and_then(|()| files::chown(&root, &client)));
        }
        Job::Gateway => match gateway::start(&client) {
            Ok((running, missing)) => {
                answer(&client, Ok(missing));
                drop(client);
                running.serve();
            }
            Err(failure) => answer::<()>(&client, Err(failure)),
        },
    }
    ExitCode::SUCCESS
}

/// Lets go of all that the client passed on, and gives the socket to it.
fn inherit_nothing() -> io::Result<UnixStream> {
    sys::close_inherited();
    sys::reset_signals(sys::Sigpipe::Ignored);
    rustix::process::umask(Mode::from_raw_mode(0o022));
    let _ = rustix::thread::set_name(c"staybox-monitor");
    std::env::set_current_dir("/")?;
    let client = io::stdin().as_fd().try_clone_to_owned()?;
    rustix::stdio::dup2_stdin(File::open("/dev/null")?)?;
    Ok(client.into())
}

/// A client that has gone is no reason to stop.
fn answer<T: Serialize>(client: &UnixStream, outcome: Result<T>) {
    let _ = wire::send(client, &outcome, &[]);
}

fn start(directory: Directory, in_scope: bool, client: UnixStream) {
    match start::start(directory, in_scope) {
        Ok(Some((running, started))) => {
            answer(&client, Ok(started));
            drop(client);
            running.supervise();
        }
        Ok(None) => answer(&client, Ok(Started::default())),
        Err(failure) => answer::<Started>(&client, Err(failure)),
    }
}

fn check(ids: Ids, in_scope: bool) -> Result<Abilities> {
    let cgroup = Cgroup::plan("check", in_scope);
    userns::enter(ids, None)?;
    sandbox::check()?;
    Ok(Abilities { unenforced: cgroup.unenforceable(ids), can_freeze: cgroup.can_freeze() })
}

fn remove(ids: Ids, directory: &Directory, trash: &Path) -> Result<bool> {
    own_files(ids)?;
    let Some(claim) = Claim::take(directory)? else { return Ok(false) };
    std::fs::rename(directory.path(), trash).context(format_args!(
        "move {} to {}",
        directory.path().display(),
        trash.display()
    ))?;
    drop(claim);
    files::delete(trash).map(|()| true)
}

/// Gains the rights to every file that a sandbox can own.
fn own_files(ids: Ids) -> Result<()> {
    if ids == Ids::Host { Ok(()) } else { userns::enter(ids, None) }
}
