//! `staybox history`

use std::time::{SystemTime, UNIX_EPOCH};

use staybox::PastCommand;

use crate::failure::{Outcome, SUCCESS};
use crate::options::Subject;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox history
  staybox history fix-login -n 200 --json

It has the commands that were run from this machine. `staybox job ls` lists jobs.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Show this many
    #[arg(short = 'n', long, value_name = "N", default_value = "20")]
    last: usize,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: Subject,
}

pub(super) fn run(args: &Args) -> Outcome {
    let all = args.subject.builder().manager()?.history();
    match &all[all.len().saturating_sub(args.last)..] {
        last if args.json => output::json(&last)?,
        [] => output::say("no commands"),
        last => output::table(&["AGO", "USER", "TOOK", "STATUS", "COMMAND"], last.iter().map(row))?,
    }
    Ok(SUCCESS)
}

fn row(command: &PastCommand) -> [String; 5] {
    let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default().as_secs();
    let took = |millis| match millis {
        0..10_000 => format!("{millis}ms"),
        _ => output::duration(millis / 1000),
    };
    let cells = [
        Some(output::duration(now.saturating_sub(command.started_at.try_into().unwrap_or(0)))),
        command.user.clone(),
        command.millis.map(took),
        command.exit_code.map(|code| code.to_string()),
        Some(output::shortened(&command.command, 100)),
    ];
    cells.map(|cell| cell.unwrap_or_else(|| "-".to_owned()))
}
