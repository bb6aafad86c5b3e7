//! `staybox snapshot`

use staybox::Snapshot;

use crate::failure::{Outcome, SUCCESS};
use crate::options::Selection;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox snapshot save ready
  staybox snapshot restore ready            Files go back, and processes end
  staybox snapshot restore before-restore   Undo that
  staybox snapshot ls

A snapshot holds the system and /workspace. It holds no process, and no mounted folder.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Save the sandbox's files as of one instant, and print the name
    Save {
        /// Letters, digits, `_`, `.` and `-` [default: snapshot-1, snapshot-2, ...]
        name: Option<String>,
        /// Print a JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Put a snapshot's files back; those that it replaces are saved as `before-restore`
    Restore {
        /// The snapshot
        name: String,
        /// Go ahead although a command is running
        #[arg(short, long)]
        force: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// List the task's snapshots
    #[command(alias = "list")]
    Ls {
        /// Print a JSON array
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        selection: Selection,
    },
    /// Remove snapshots; what was restored or forked from them keeps its files
    #[command(alias = "remove")]
    Rm {
        /// The snapshots
        #[arg(required = true, value_name = "NAME")]
        names: Vec<String>,
        #[command(flatten)]
        selection: Selection,
    },
}

pub(super) async fn run(args: Args) -> Outcome {
    match args.action {
        Action::Save { name, json, selection } => {
            let saved = selection.builder().manager()?.save_snapshot(name.as_deref()).await?;
            if json { output::json(&saved) } else { output::line(saved.name) }?;
        }
        Action::Restore { name, force, selection } => {
            selection.builder().manager()?.restore_snapshot(&name, force).await?;
            output::say(format_args!("restored {name}; restoring before-restore undoes that"));
        }
        Action::Ls { json, selection } => match selection.builder().manager()?.snapshots().await? {
            all if json => output::json(&all)?,
            all if all.is_empty() => output::say("no snapshots"),
            all => output::table(&["NAME", "AGE", "SIZE", "HOLDS"], all.into_iter().map(row))?,
        },
        Action::Rm { names, selection } => {
            let manager = selection.builder().manager()?;
            for name in names {
                output::say(format_args!("removed {}", manager.remove_snapshot(&name).await?.name));
            }
        }
    }
    Ok(SUCCESS)
}

fn row(snapshot: Snapshot) -> [String; 4] {
    let parts = [snapshot.system.then_some("system"), snapshot.workspace.then_some("workspace")];
    let holds = Vec::from_iter(parts.into_iter().flatten()).join(", ");
    [
        snapshot.name,
        output::duration(snapshot.age_seconds),
        output::size(snapshot.size_bytes),
        holds,
    ]
}
