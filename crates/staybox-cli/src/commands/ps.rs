//! `staybox ps`

use staybox::Process;

use crate::failure::{Outcome, SUCCESS};
use crate::options::Subject;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox ps
  staybox ps fix-login --json";

const HEADER: [&str; 7] = ["PID", "PARENT", "USER", "AGE", "CPU", "MEMORY", "COMMAND"];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: Subject,
}

pub(super) async fn run(args: Args) -> Outcome {
    let processes = args.subject.builder().manager()?.processes().await?;
    if args.json {
        output::json(&processes)?;
    } else if processes.is_empty() {
        output::say("no processes");
    } else {
        output::table(&HEADER, processes.into_iter().map(row))?;
    }
    Ok(SUCCESS)
}

fn row(process: Process) -> [String; HEADER.len()] {
    [
        process.pid.to_string(),
        process.parent.to_string(),
        process.user,
        output::duration(process.age_seconds),
        output::duration(process.cpu_millis / 1000),
        output::size(process.memory_bytes),
        process.command,
    ]
}
