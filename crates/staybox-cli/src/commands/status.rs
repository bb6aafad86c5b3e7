//! `staybox status`

use serde::Serialize;
use staybox::{DiskUse, State, Status};

use crate::failure::{Failure, Outcome, SUCCESS};
use crate::options::Subject;
use crate::output::{self, duration};

const EXAMPLES: &str = "\
Examples:
  staybox status
  staybox status fix-login --json";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// Print a JSON object
    #[arg(long)]
    json: bool,
    #[command(flatten)]
    subject: Subject,
}

#[derive(Serialize)]
struct Report {
    #[serde(flatten)]
    sandbox: Status,
    disk: DiskUse,
}

pub(super) async fn run(args: Args) -> Outcome {
    let manager = args.subject.builder().manager()?;
    let sandbox = manager.status().await?.ok_or_else(|| {
        Failure::new(format!("the task {} has no sandbox", manager.task()))
            .with_hint("`staybox ls` shows those that have one, and `staybox up` makes one")
    })?;
    let disk = manager.disk_use().await?;
    if args.json {
        output::json(&Report { sandbox, disk })?;
    } else {
        let known = fields(sandbox)
            .chain([("disk", disk_use(disk))])
            .filter_map(|(name, value)| Some([name.to_owned(), value?]));
        output::table(&[], known)?;
    }
    Ok(SUCCESS)
}

/// What becomes of a sandbox if it is left alone.
pub(super) fn next_change(sandbox: &Status) -> Option<String> {
    match (sandbox.sleeps_in_seconds, sandbox.swept_in_seconds) {
        (Some(left), _) => Some(format!("sleeps in {}", duration(left))),
        (_, Some(0)) => Some("due to be swept".to_owned()),
        (_, Some(left)) => Some(format!("swept in {}", duration(left))),
        _ if !sandbox.persistent => Some("goes with its process".to_owned()),
        _ => None,
    }
}

fn disk_use(disk: DiskUse) -> Option<String> {
    let snapshots = Some(disk.snapshot_bytes).filter(|bytes| *bytes > 0);
    let parts = [
        ("system", disk.system_bytes),
        ("workspace", disk.workspace_bytes),
        ("snapshots", snapshots),
    ];
    let known = parts
        .iter()
        .filter_map(|(part, bytes)| Some(format!("{part} {}", output::size((*bytes)?))));
    Some(Vec::from_iter(known).join(", ")).filter(|text| !text.is_empty())
}

fn fields(sandbox: Status) -> impl Iterator<Item = (&'static str, Option<String>)> {
    let next = next_change(&sandbox);
    let limits = [
        sandbox.cpus.map(|cpus| format!("{cpus} cpus")),
        sandbox.memory_bytes.map(output::size),
        sandbox.pids.map(|pids| format!("{pids} processes")),
    ];
    let limits: Vec<_> = limits.into_iter().flatten().collect();
    let list = |items: &[String]| (!items.is_empty()).then(|| items.join(", "));
    let state = sandbox.state.to_string();
    let awake = list(&sandbox.kept_awake_by);
    let fields = [
        ("task", Some(sandbox.task)),
        ("profile", Some(sandbox.profile)),
        ("owner", Some(sandbox.owner)),
        ("name", Some(sandbox.name)),
        ("id", sandbox.id),
        ("state", Some(state.clone())),
        ("reason", Some(sandbox.reason).filter(|reason| *reason != state)),
        ("age", sandbox.age_seconds.map(duration)),
        ("idle", sandbox.idle_seconds.filter(|_| awake.is_none()).map(duration)),
        ("kept awake by", awake),
        ("left alone", next),
        ("when opened", Some(sandbox.next_open).filter(|_| sandbox.state != State::Running)),
        ("transport", sandbox.transport.map(|transport| transport.to_string())),
        ("image", sandbox.image),
        ("made from", sandbox.project),
        ("drift", list(&sandbox.drift)),
        ("mount gone", list(&sandbox.missing_sources)),
        ("network", sandbox.network),
        ("user", sandbox.user),
        ("limits", list(&limits)),
    ];
    fields.into_iter().chain(sandbox.mounts.into_iter().map(|mount| ("mount", Some(mount))))
}
