//! `staybox doctor`

use staybox::{Check, Health};

use crate::failure::{Failure, Outcome, SUCCESS};
use crate::options::SandboxOptions;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox doctor
  staybox doctor --try --runtime runsc
  staybox doctor --engine podman --image node:22 --cpus 2

Without --try it creates nothing, and marks what it has only assumed. It fails if a sandbox could
not be opened; warnings do not fail it.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Try the runtime, the transport and a mount in a short-lived sandbox
    #[arg(long = "try")]
    trial: bool,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub(super) async fn run(args: Args) -> Outcome {
    let manager = args.sandbox.builder_to_make().manager()?;
    let checks =
        if args.trial { manager.doctor_with_trial().await } else { manager.doctor().await };
    if args.json {
        output::json(&checks)?;
    } else {
        output::table(&[], checks.iter().flat_map(rows))?;
    }
    match checks.iter().find(|check| check.health == Health::Error) {
        Some(check) => Err(Failure::new(format!("the {} check failed", check.name))),
        None => Ok(SUCCESS),
    }
}

fn rows(check: &Check) -> impl Iterator<Item = [String; 3]> {
    let health = match check.health {
        Health::Ok => "ok",
        Health::Error => "error",
        _ => "warning",
    };
    let doubt = if check.assumed { " (assumed)" } else { "" };
    let finding = [health.to_owned(), check.name.clone(), format!("{}{doubt}", check.detail)];
    let hint =
        check.hint.iter().map(|hint| [String::new(), String::new(), format!("hint: {hint}")]);
    std::iter::once(finding).chain(hint)
}
