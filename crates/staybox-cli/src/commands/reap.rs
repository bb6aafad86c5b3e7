//! `staybox reap`

use staybox::{ReapOptions, ReapReport, Reaped};

use crate::failure::{Failure, Outcome, SUCCESS};
use crate::options::Scope;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox reap --dry-run
  staybox reap --max-age 1d --all-profiles

A running container is never removed, and neither is a workspace.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Remove whatever has been stopped for this long, asleep or orphaned, such as 0, 90s or 7d
    #[arg(long, value_name = "DURATION", allow_negative_numbers = true)]
    max_age: Option<String>,
    /// Only show what would be removed, and why
    #[arg(long)]
    dry_run: bool,
    /// Cover the sandboxes of every profile
    #[arg(long)]
    all_profiles: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    scope: Scope,
}

pub(super) async fn run(args: Args) -> Outcome {
    let mut options = ReapOptions::default().dry_run(args.dry_run).all_profiles(args.all_profiles);
    if let Some(text) = &args.max_age {
        let bad = |error| Failure::from(error).within("bad value for --max-age".to_owned());
        options = options.max_age(staybox::parse_duration(text).map_err(bad)?);
    }
    let report = args.scope.builder().manager()?.reap(options).await?;
    if args.json {
        output::json(&report)?;
    } else {
        show(&report, args.dry_run)?;
    }
    match report.kept.iter().find(|entry| entry.failed) {
        Some(Reaped { name, reason, .. }) => {
            Err(Failure::new(format!("cannot reap {name}")).caused_by(reason))
        }
        None => Ok(SUCCESS),
    }
}

fn show(report: &ReapReport, dry_run: bool) -> Result<(), Failure> {
    report.images.iter().for_each(|image| output::say(format!("removed the image {image}")));
    if report.removed.is_empty() && report.kept.is_empty() {
        output::say("no containers");
        return Ok(());
    }
    let removed =
        report.removed.iter().map(|it| (if dry_run { "would remove" } else { "removed" }, it));
    let kept = report.kept.iter().map(|it| ("kept", it));
    let rows = removed
        .chain(kept)
        .map(|(verdict, it)| [verdict.to_owned(), it.name.clone(), it.reason.clone()]);
    output::table(&["VERDICT", "CONTAINER", "REASON"], rows)
}
