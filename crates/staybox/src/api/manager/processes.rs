//! What runs in a sandbox, seen without using it.

use serde::Serialize;
use staybox_protocol::{ProcessInfo, Reply, Request};

use super::Manager;
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::base::wait::DEADLINE;
use crate::lifecycle::find;
use crate::lifecycle::stop;
use crate::model::container::Phase;
use crate::model::foreign;
use crate::model::instance::{Instance, Kind};
use crate::transport::call::Call;

/// A listing is refused beyond this. The default limit on processes is 1,024.
const MAX_PROCESSES: usize = 32_768;
const MAX_COMMAND_BYTES: usize = 8 << 10;

/// One process in a sandbox. Its text comes from the sandbox: escape it for a terminal.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct Process {
    /// Its id in the sandbox.
    pub pid: u32,
    /// Its parent's id.
    pub parent: u32,
    /// Its user's name, or number.
    pub user: String,
    /// Seconds since it started.
    pub age_seconds: u64,
    /// Processor time used.
    pub cpu_millis: u64,
    /// Resident memory.
    pub memory_bytes: u64,
    /// Its arguments, joined by spaces and cut at 4 KiB.
    pub command: String,
}

impl Manager {
    /// The processes in the task's sandbox: none if it is stopped.
    pub async fn processes(&self) -> Result<Vec<Process>> {
        let Some(it) = find::current(&self.context).await? else {
            let message = format!("the task {} has no container", printable(self.task()));
            return Err(Error::new(ErrorKind::NotFound, message).with_hint("see `staybox ls`"));
        };
        let unseen = |why, hint: &str| Err(Error::new(ErrorKind::Unsupported, why).with_hint(hint));
        match (it.container.phase, it.kind) {
            (Phase::Paused, _) => return unseen("the sandbox is paused", "`staybox up` thaws it"),
            (Phase::Running, Kind::Foreign) => {
                let hint = format!("`staybox up {}` adopts it", foreign::FLAG);
                return unseen("the container has no guest yet", &hint);
            }
            (Phase::Running, _) => {}
            _ => return Ok(Vec::new()),
        }
        match self.ask_for_processes(&it).await {
            Err(_) if stop::was_on_its_way_out(&*self.context.engine, &it.container).await => {
                Ok(Vec::new())
            }
            answer => answer,
        }
    }

    async fn ask_for_processes(&self, it: &Instance) -> Result<Vec<Process>> {
        let connection = stop::observe(&self.context, it).await?;
        let mut call = Call::start(&connection, &Request::Processes, None)?;
        let gather = async {
            let mut processes = Vec::new();
            loop {
                match call.reply().await? {
                    Reply::Done => return Ok(processes),
                    Reply::Process(info)
                        if processes.len() < MAX_PROCESSES
                            && info.command.len() + info.user.len() <= MAX_COMMAND_BYTES =>
                    {
                        processes.push(Process::new(info));
                    }
                    _ => return Err(call.unexpected()),
                }
            }
        };
        tokio::time::timeout(DEADLINE, gather)
            .await
            .map_err(|_| crate::transport::call::silent())?
    }
}

impl Process {
    fn new(info: ProcessInfo) -> Self {
        let ProcessInfo { pid, parent, user, age_seconds, cpu_millis, memory_bytes, command } =
            info;
        Self { pid, parent, user, age_seconds, cpu_millis, memory_bytes, command }
    }
}
