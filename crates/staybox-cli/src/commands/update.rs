//! `staybox update`

use staybox::{Manager, Status};

use crate::failure::Outcome;
use crate::options::{SandboxOptions, Workdir};
use crate::targets::Targets;

const EXAMPLES: &str = "\
Examples:
  staybox update -v ~/data:/data:ro   Installed packages stay, and processes end
  staybox update web --network none
  staybox update --memory 8g          A limit changes in place, and processes go on
  staybox update --allow example.com  So do the rules of a sandbox that has some

Another image needs `staybox reset`.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(flatten)]
    targets: Targets,
    #[command(flatten)]
    sandbox: SandboxOptions,
    #[command(flatten)]
    workdir: Workdir,
}

pub(super) async fn run(args: Args) -> Outcome {
    args.sandbox.warn_of_command_options();
    let has_container = |sandbox: &Status| sandbox.persistent && sandbox.id.is_some();
    let update = async |manager: &Manager| {
        Ok(match manager.update(args.targets.force).await? {
            true => "made a new container, and kept every file",
            false => "is as asked, in the same container",
        })
    };
    let builder = args.workdir.apply(args.sandbox.builder_to_make());
    args.targets.each(&builder, has_container, update).await
}
