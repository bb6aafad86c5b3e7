//! What is running in the sandbox.

use staybox_protocol::{Activity, Failure, ProcessInfo, Reply, Sender};

use crate::failure::failure;
use crate::procfs::{self, Process};
use crate::serve::Guest;
use crate::users::Accounts;

const NAMES_REPORTED: usize = 5;
/// What `/proc` counts in, on every architecture that the guest is built for.
const TICKS_PER_SECOND: u64 = 100;

/// The processes that somebody would miss, oldest first.
pub fn work(guest: &Guest) -> Result<Vec<Process>, Failure> {
    let processes = procfs::processes().map_err(|it| failure("cannot list processes", it))?;
    let mut work: Vec<_> = processes.filter(|it| it.is_alive && !is_plumbing(guest, it)).collect();
    work.sort_by_key(|it| it.start_ticks);
    guest.activity.saw_processes(!work.is_empty());
    Ok(work)
}

fn is_plumbing(guest: &Guest, process: &Process) -> bool {
    process.pid == 1
        || process.pid.cast_unsigned() == std::process::id()
        || guest.helpers.contains(process.pid)
        || guest.placeholder.as_ref().is_some_and(|it| it.pid == process.pid)
        || (process.parent == 0 && is_bridge(process))
}

/// Whether a process that the engine started is a bridge, or may be about to become one.
fn is_bridge(process: &Process) -> bool {
    let command = process.command();
    process.name.starts_with("runc:[")
        || command.is_empty()
        || command.starts_with("/proc/1/exe ")
        || command.starts_with("/.staybox/")
}

pub async fn report(guest: &Guest, sender: &Sender) -> Result<(), Failure> {
    let work = work(guest)?;
    let activity = &guest.activity;
    let clients = activity.clients.get();
    let seconds_since =
        |then: tokio::time::Instant| if clients > 0 { 0 } else { then.elapsed().as_secs() };
    let status = Activity {
        clients,
        commands: activity.commands.get(),
        jobs: activity.jobs.get(),
        processes: work.len() as u32,
        process_names: work.into_iter().take(NAMES_REPORTED).map(|it| it.name).collect(),
        unattended_seconds: seconds_since(activity.last_client()),
        idle_seconds: seconds_since(activity.last_use()),
        policy: activity.policy(),
    };
    let _ = sender.reply(Reply::Status(status)).await;
    Ok(())
}

pub async fn list_processes(guest: &Guest, sender: &Sender) -> Result<(), Failure> {
    let accounts = Accounts::read();
    let uptime = rustix::system::sysinfo().uptime as u64;
    // SAFETY: it only reads a constant of the system.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    for process in work(guest)? {
        let Some(uid) = process.uid() else { continue };
        let command = process.command();
        let parent = if guest.helpers.contains(process.parent) { 1 } else { process.parent };
        let info = ProcessInfo {
            pid: process.pid.cast_unsigned(),
            parent: parent.cast_unsigned(),
            user: accounts.name_of(uid),
            age_seconds: uptime.saturating_sub(process.start_ticks.div_ceil(TICKS_PER_SECOND)),
            cpu_millis: process.cpu_ticks * 1000 / TICKS_PER_SECOND,
            memory_bytes: process.resident_pages * page_size,
            command: if command.is_empty() { process.name } else { command },
        };
        if sender.reply(Reply::Process(info)).await.is_err() {
            break;
        }
    }
    let _ = sender.reply(Reply::Done).await;
    Ok(())
}
