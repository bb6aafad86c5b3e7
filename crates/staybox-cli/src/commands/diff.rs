//! `staybox diff`

use crate::failure::{Outcome, SUCCESS};
use crate::options::Selection;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox diff                  What has changed in /workspace since the latest snapshot
  staybox diff ready --system

A is added, M is changed and D is deleted.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// The snapshot [default: the latest that was saved]
    name: Option<String>,
    /// Include what is outside /workspace
    #[arg(long)]
    system: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    selection: Selection,
}

pub(super) async fn run(args: Args) -> Outcome {
    let manager = args.selection.builder().manager()?;
    let changes = manager.diff(args.name.as_deref(), args.system).await?;
    if args.json {
        return output::json(&changes).and(Ok(SUCCESS));
    }
    for change in changes {
        output::line(format_args!("{} {}", change.kind.letter(), change.path.display()))?;
    }
    Ok(SUCCESS)
}
