//! `staybox doctor`

use staybox::{Check, Health};

use crate::failure::{Failure, Outcome, SUCCESS};
use crate::options::SandboxOptions;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox doctor
  staybox doctor --engine podman --image node:22 --cpus 2

It creates nothing. It fails if a sandbox could not be opened; warnings do not fail it.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Print a JSON array
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub(super) async fn run(args: Args) -> Outcome {
    let checks = args.sandbox.builder_to_make().manager()?.doctor().await;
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
    let finding = [health.to_owned(), check.name.clone(), check.detail.clone()];
    let hint =
        check.hint.iter().map(|hint| [String::new(), String::new(), format!("hint: {hint}")]);
    std::iter::once(finding).chain(hint)
}
