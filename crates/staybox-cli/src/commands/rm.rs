//! `staybox rm`

use staybox::{Manager, RemoveOptions, Status};

use crate::failure::Outcome;
use crate::options::Selection;
use crate::targets::Targets;

const EXAMPLES: &str = "\
Examples:
  staybox rm fix-login              Its next sandbox finds /workspace as it was
  staybox rm --purge fix-login      Nothing is left of the task
  staybox rm --all --purge --force";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Delete the workspace and the snapshots too, for good; mounted folders are never touched
    #[arg(long)]
    purge: bool,
    #[command(flatten)]
    selection: Selection,
}

pub(super) async fn run(args: Args) -> Outcome {
    let options = RemoveOptions::default().force(args.targets.force).purge(args.purge);
    let has_something = |sandbox: &Status| args.purge || sandbox.id.is_some();
    let remove = async |manager: &Manager| {
        let removed = manager.remove(options).await?;
        Ok(match (removed.container, removed.workspace) {
            (true, true) => "removed the container and the workspace",
            (true, false) if manager.status().await?.is_none() => {
                "removed the container; it had no workspace of its own, and mounts are left alone"
            }
            (true, false) => "removed the container, and kept the workspace",
            (false, true) => "removed the workspace",
            (false, false) if args.purge => "nothing to remove",
            (false, false) => "no container to remove",
        })
    };
    args.targets.each(&args.selection.builder(), has_something, remove).await
}
