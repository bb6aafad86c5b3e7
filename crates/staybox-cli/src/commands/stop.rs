//! `staybox stop`

use staybox::{Manager, State, Status};

use crate::failure::Outcome;
use crate::options::Selection;
use crate::targets::Targets;

const EXAMPLES: &str = "\
Examples:
  staybox stop
  staybox stop fix-login docs
  staybox stop --all --force

The next command wakes a sandbox again.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    targets: Targets,
    #[command(flatten)]
    selection: Selection,
}

pub(super) async fn run(args: Args) -> Outcome {
    let is_awake = |sandbox: &Status| matches!(sandbox.state, State::Running | State::Paused);
    let stop = async |manager: &Manager| {
        Ok(match manager.stop(args.targets.force).await? {
            Some(State::Running | State::Paused) => "stopped",
            Some(_) => "already stopped",
            None => "no container to stop",
        })
    };
    args.targets.each(&args.selection.builder(), is_awake, stop).await
}
