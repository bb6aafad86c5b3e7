//! `staybox net`

use staybox::{Attempt, Network};

use crate::failure::{Outcome, SUCCESS};
use crate::options::Subject;
use crate::output;

const EXAMPLES: &str = "\
Examples:
  staybox net
  staybox net fix-login --json
  staybox net --suggest           The flags that would also allow what was blocked";

const HEADER: [&str; 6] = ["HOST", "PORT", "OUTCOME", "TIMES", "LAST", "WHY"];

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Print the --allow flags that cover its rules and what was blocked
    #[arg(long, conflicts_with = "json")]
    suggest: bool,
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: Subject,
}

pub(super) async fn run(args: Args) -> Outcome {
    let network = args.subject.builder().manager()?.network().await?;
    if args.json {
        return output::json(&network).map(|()| SUCCESS);
    }
    let Network { allow, secrets, running, connections, suggested, .. } = network;
    if allow.is_empty() && secrets.is_empty() && !running {
        output::say("the sandbox has no rules, so its connections are not recorded");
        output::hint("`--allow HOST` gives it only those hosts");
        return Ok(SUCCESS);
    }
    if args.suggest {
        output::line(Vec::from_iter(suggested.iter().map(|rule| flag(rule))).join(" "))?;
    } else {
        let of = |kind: &'static str| move |rule| [kind.to_owned(), rule];
        output::table(
            &[],
            allow.into_iter().map(of("allow")).chain(secrets.into_iter().map(of("secret"))),
        )?;
        if !connections.is_empty() {
            output::line("")?;
            output::table(&HEADER, connections.into_iter().map(row))?;
        }
    }
    if !running {
        output::note(
            "its gateway is not running, so nothing is recorded; the next command starts it",
        );
    }
    Ok(SUCCESS)
}

/// A rule can hold no other character that a shell reads.
fn flag(rule: &str) -> String {
    if rule.contains(['*', '[']) { format!("--allow '{rule}'") } else { format!("--allow {rule}") }
}

fn row(attempt: Attempt) -> [String; HEADER.len()] {
    [
        attempt.host,
        attempt.port.map_or("-".to_owned(), |port| port.to_string()),
        attempt.outcome.to_owned(),
        attempt.count.to_string(),
        output::duration(attempt.age_seconds),
        attempt.reason.unwrap_or_default(),
    ]
}
