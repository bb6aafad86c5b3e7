//! `staybox mcp`

use crate::failure::Outcome;
use crate::options::{SandboxOptions, Workdir};

const EXAMPLES: &str = "\
Examples:
  claude mcp add staybox -- staybox mcp --here
  staybox mcp --task research --image node:22 --network none

The options are the operator's: the model cannot change them. A command that takes over 50 s goes on
as a job, until it ends or --timeout ends it.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    workdir: Workdir,
}

pub(super) async fn run(args: Args) -> Outcome {
    crate::mcp::serve(args.workdir.apply(args.sandbox.builder_to_use())).await
}
