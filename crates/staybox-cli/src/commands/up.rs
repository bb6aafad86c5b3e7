//! `staybox up`

use crate::failure::{Outcome, SUCCESS};
use crate::options::{SandboxOptions, Workdir};
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox up
  staybox up --task web --image node:22 --memory 8g -v ~/data:/data:ro
  staybox up --task offline --network none --json

Settings given as flags stick to the task, so later commands need only --task.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Print the sandbox as a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    workdir: Workdir,
}

pub(super) async fn run(args: Args) -> Outcome {
    let sandbox = args.workdir.apply(args.sandbox.builder_to_make()).open().await?;
    args.sandbox.warn_of_command_options();
    // First, so that this process is not shown as a client.
    sandbox.close().await?;
    let status = sandbox.status().await?;
    if !status.persistent {
        output::warn("the sandbox was ephemeral, so it has already gone");
    }
    if args.json {
        output::json(&status)?;
    } else {
        output::line(status.name)?;
    }
    Ok(SUCCESS)
}
