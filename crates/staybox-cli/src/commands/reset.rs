//! `staybox reset`

use staybox::{Manager, ResetOptions, Status};

use crate::failure::Outcome;
use crate::options::{SandboxOptions, Workdir};
use crate::targets::Targets;

const EXAMPLES: &str = "\
Examples:
  staybox reset                       Installed packages go, and /workspace stays
  staybox reset web --image node:24   Change a setting that needs a new container
  staybox reset --all --pull          Move every task to the newest build of its image";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    targets: Targets,
    /// Start with an empty workspace, and no snapshots; mounted folders are never touched
    #[arg(long)]
    purge: bool,
    /// Pull the image first, even if the engine has a copy
    #[arg(long)]
    pull: bool,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    workdir: Workdir,
}

pub(super) async fn run(args: Args) -> Outcome {
    args.sandbox.warn_of_command_options();
    let options =
        ResetOptions::default().force(args.targets.force).purge(args.purge).pull(args.pull);
    let has_container = |sandbox: &Status| sandbox.persistent && sandbox.id.is_some();
    let reset = async |manager: &Manager| {
        let before = manager.status().await;
        let sandbox = manager.reset(options).await?;
        let after = sandbox.status().await;
        sandbox.close().await?;
        Ok(match before?.as_ref().map(mounts_workspace) {
            _ if mounts_workspace(&after?) => {
                "made a new container; /workspace is a mount, and was left alone"
            }
            Some(true) => "made a new container; /workspace is no longer a mount",
            Some(false) if args.purge => "made a new container, and purged the workspace",
            Some(false) => "made a new container, and kept the workspace",
            None => "made a new container, with a new workspace",
        })
    };
    args.targets
        .each(&args.workdir.apply(args.sandbox.builder_to_make()), has_container, reset)
        .await
}

fn mounts_workspace(sandbox: &Status) -> bool {
    sandbox.mounts.iter().any(|mount| mount.trim_end_matches(":ro").ends_with(":/workspace"))
}
