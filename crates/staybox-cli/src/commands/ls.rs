//! `staybox ls`

use staybox::Status;

use crate::failure::{Outcome, SUCCESS};
use crate::options::Subject;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox ls
  staybox ls --all-profiles
  staybox ls --json | jq -r '.[] | select(.state == \"asleep\") | .task'";

const HEADER: [&str; 8] =
    ["PROFILE", "TASK", "STATE", "IMAGE", "AGE", "IDLE", "KEPT AWAKE BY", "NEXT"];
/// One long name would otherwise push every row off the screen.
const MAX_CELL_CHARACTERS: usize = 64;

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// List the sandboxes of every profile
    #[arg(long)]
    all_profiles: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: Subject,
}

pub(super) async fn run(args: Args) -> Outcome {
    let manager = args.subject.builder().manager()?;
    let mut sandboxes = manager.list(args.all_profiles).await?;
    if args.subject.names_a_task() {
        sandboxes.retain(|sandbox| sandbox.task == manager.task());
    }
    if args.json {
        output::json(&sandboxes)?;
    } else if sandboxes.is_empty() {
        output::say("no sandboxes");
    } else {
        let first = usize::from(!args.all_profiles);
        let rows = sandboxes.iter().map(|sandbox| row(sandbox).into_iter().skip(first));
        output::table(&HEADER[first..], rows)?;
    }
    Ok(SUCCESS)
}

fn row(sandbox: &Status) -> [String; HEADER.len()] {
    let awake = &sandbox.kept_awake_by;
    let mark = if sandbox.missing_sources.is_empty() { "" } else { " (mount gone)" };
    let cells = [
        Some(sandbox.profile.clone()),
        Some(sandbox.task.clone()),
        Some(format!("{}{mark}", sandbox.state)),
        sandbox.image.clone(),
        sandbox.age_seconds.map(output::duration),
        sandbox.idle_seconds.filter(|_| awake.is_empty()).map(output::duration),
        (!awake.is_empty()).then(|| awake.join(", ")),
        super::status::next_change(sandbox),
    ];
    cells.map(|cell| output::shortened(cell.as_deref().unwrap_or("-"), MAX_CELL_CHARACTERS))
}
