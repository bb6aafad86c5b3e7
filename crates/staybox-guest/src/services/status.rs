//! What is running in the sandbox.

use staybox_protocol::{Activity, Failure, ProcessInfo, Reply, Sender};

use crate::activity::Tracker;
use crate::process::Census;
use crate::sys::procfs::TICKS_PER_SECOND;
use crate::sys::users::Accounts;

const NAMES_REPORTED: usize = 5;

pub async fn report(activity: &Tracker, census: &Census, sender: &Sender) -> Result<(), Failure> {
    let work = census.work()?;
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

pub async fn list_processes(census: &Census, sender: &Sender) -> Result<(), Failure> {
    let accounts = Accounts::read();
    let uptime = rustix::system::sysinfo().uptime as u64;
    // SAFETY: it only reads a constant of the system.
    let page_size = unsafe { libc::sysconf(libc::_SC_PAGESIZE) } as u64;
    for process in census.work()? {
        let Some(uid) = process.uid() else { continue };
        let command = process.command();
        let parent = if census.helpers.contains(process.parent) { 1 } else { process.parent };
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
