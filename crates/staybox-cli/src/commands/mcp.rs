//! `staybox mcp`

use crate::failure::Outcome;
use crate::options::{SandboxOptions, Workdir};

const EXAMPLES: &str = "\
Examples:
  claude mcp add staybox -- staybox mcp --here
  staybox mcp --task research --image node:22 --network none

The options are the operator's: the model cannot change them. Commands time out after 180 s,
unless --timeout or the model says otherwise.";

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
