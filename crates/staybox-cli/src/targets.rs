//! The tasks that `stop`, `rm` and `reset` act on.

use std::collections::BTreeSet;

use futures_util::{StreamExt, stream};
use staybox::{Builder, Manager, State, Status};

use crate::failure::{Failure, Outcome, SUCCESS};
use crate::output;

/// How many tasks are dealt with at once.
const CONCURRENCY: usize = 8;

#[derive(clap::Args)]
pub(crate) struct Targets {
    /// The tasks [default: the one that --task or --here names]
    #[arg(value_name = "TASK", conflicts_with = "task")]
    tasks: Vec<String>,
    /// Every task of this owner and profile
    #[arg(long, conflicts_with_all = ["tasks", "task", "here"])]
    all: bool,
    /// Go ahead although a command is running
    #[arg(short, long)]
    pub force: bool,
}

impl Targets {
    /// Acts on each task, and says how it went: `act` gives the words that follow the task's
    /// name. One failure does not hold back the rest.
    ///
    /// `--all` means the tasks of the sandboxes for which `concerns` holds.
    pub(crate) async fn each(
        &self,
        builder: &Builder,
        concerns: impl Fn(&Status) -> bool,
        act: impl AsyncFn(&Manager) -> staybox::Result<&'static str>,
    ) -> Outcome {
        let managers = self.managers(builder, concerns).await?;
        if managers.is_empty() {
            output::say("nothing to do");
        }
        let act = &act;
        let mut results = stream::iter(&managers)
            .map(|manager| async move { (manager.task(), act(manager).await) })
            .buffered(CONCURRENCY);
        let mut status = SUCCESS;
        while let Some((task, result)) = results.next().await {
            match result.map_err(Failure::from) {
                Ok(done) => output::say(format_args!("{task}: {done}")),
                Err(failure) if managers.len() == 1 => return Err(failure),
                Err(failure) => status = failure.within(format!("{task}: failed")).report(),
            }
        }
        Ok(status)
    }

    /// A bad name or setting fails here, before anything has been done.
    async fn managers(
        &self,
        builder: &Builder,
        concerns: impl Fn(&Status) -> bool,
    ) -> staybox::Result<Vec<Manager>> {
        let mut tasks = self.tasks.clone();
        if self.all {
            for sandbox in builder.manager()?.list(false).await? {
                if !sandbox.persistent && matches!(sandbox.state, State::Running | State::Paused) {
                    output::note(format_args!("{} is left to its own process", sandbox.name));
                } else if concerns(&sandbox) {
                    tasks.push(sandbox.task);
                }
            }
        } else if tasks.is_empty() {
            return Ok(vec![builder.manager()?]);
        }
        let mut seen = BTreeSet::new();
        let distinct = tasks.iter().filter(|task| seen.insert(*task));
        distinct.map(|task| builder.clone().task(task).manager()).collect()
    }
}
