//! `staybox fork`

use crate::failure::{Outcome, SUCCESS};
use crate::options::Selection;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox fork try-a try-b                         Two copies of the default task, as it is now
  staybox fork --task base --snapshot ready run-1  A copy of one of base's snapshots
  staybox run --task run-1 pytest";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The new tasks
    #[arg(required = true, value_name = "NEW")]
    names: Vec<String>,
    /// Copy this snapshot, and not the files as they are now
    #[arg(long, value_name = "NAME")]
    snapshot: Option<String>,
    #[command(flatten)]
    selection: Selection,
}

pub(super) async fn run(args: Args) -> Outcome {
    let manager = args.selection.builder().manager()?;
    let names: Vec<_> = args.names.iter().map(String::as_str).collect();
    for (name, fork) in names.iter().zip(manager.fork(&names, args.snapshot.as_deref()).await?) {
        fork.close().await?;
        output::say(format_args!("{name}: forked from {}", manager.task()));
    }
    Ok(SUCCESS)
}
