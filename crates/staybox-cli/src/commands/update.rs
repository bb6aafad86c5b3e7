//! `staybox update`

use staybox::{Manager, Status};

use crate::failure::Outcome;
use crate::options::SandboxOptions;
use crate::targets::Targets;

const EXAMPLES: &str = "\
Examples:
  staybox update --allow example.com --allow example.org   These, in place of its rules
  staybox update web --secret TOKEN@example.com

Other changes need `staybox reset`.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    targets: Targets,
    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub(super) async fn run(args: Args) -> Outcome {
    args.sandbox.warn_of_command_options();
    let has_rules = |it: &Status| it.persistent && it.network.as_deref() == Some("allow-list");
    let update = async |manager: &Manager| manager.change_rules().await.and(Ok("has these rules"));
    args.targets.each(&args.sandbox.builder_to_make(), has_rules, update).await
}
