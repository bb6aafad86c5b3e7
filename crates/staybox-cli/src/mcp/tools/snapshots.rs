//! `snapshot`, `restore` and `diff`

use rmcp::schemars::{self, JsonSchema};
use serde::Deserialize;
use staybox::{ErrorKind, Snapshot};

use super::{Answer, Host, Refusal};
use crate::mcp::host::uninterrupted;
use crate::output::{self, printable};

/// A model's snapshots have this in front of their names, and it can displace no others.
const PREFIX: &str = "agent-";
const MAX_KEPT: usize = 10;
const MAX_CHANGES: usize = 300;

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Save {
    /// A short label, of letters, digits, `_`, `.` and `-`.
    name: Option<String>,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Restore {
    /// The snapshot's full name, as `snapshot` gave it or `status` lists it.
    name: String,
}

#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub(super) struct Diff {
    /// The snapshot's full name. The latest by default.
    name: Option<String>,
    /// Include the files outside /workspace, which takes longer.
    #[serde(default)]
    system: bool,
}

pub(super) async fn save(host: &Host, Save { name }: Save) -> Answer {
    host.sandbox().await?;
    let manager = host.manager.clone();
    // The limit must hold even if the call is given up.
    uninterrupted(async move {
        let earlier = manager.snapshots().await?;
        let numbers =
            earlier.iter().filter_map(|it| it.name.strip_prefix(PREFIX)?.parse::<u32>().ok());
        let label = name.unwrap_or_else(|| (u64::from(numbers.max().unwrap_or(0)) + 1).to_string());
        let name = format!("{PREFIX}{}", label.strip_prefix(PREFIX).unwrap_or(&label));
        if earlier.iter().any(|it| it.name == name) {
            return Err(Refusal(format!(
                "There is a snapshot {name} already. Choose another name."
            )));
        }
        let mut answer = format!("Saved as {}.", manager.save_snapshot(Some(&name)).await?.name);
        let own: Vec<_> = manager
            .snapshots()
            .await?
            .into_iter()
            .filter(|it| it.name.starts_with(PREFIX))
            .collect();
        for Snapshot { name, .. } in own.iter().rev().skip(MAX_KEPT) {
            match manager.remove_snapshot(name).await {
                Err(error) if error.kind() != ErrorKind::NotFound => return Err(error.into()),
                _ => answer += &format!(" Only {MAX_KEPT} are kept, so {name} was removed."),
            }
        }
        Ok(answer)
    })
    .await
}

pub(super) async fn restore(host: &Host, Restore { name }: Restore) -> Answer {
    let asked = name.clone();
    match host
        .replace_with(|manager| async move { manager.restore_snapshot(&asked, false).await })
        .await
    {
        Ok(()) => Ok(format!(
            "The files are as in {name}, and all processes have ended. To undo this, restore before-restore."
        )),
        // The library's hints are for the command line.
        Err(error) if error.kind() == ErrorKind::Busy => {
            Err(Refusal(format!("Nothing was restored: {error}. Try again when that has ended.")))
        }
        Err(error) => Err(refusal(error)),
    }
}

pub(super) async fn diff(host: &Host, Diff { name, system }: Diff) -> Answer {
    let changes = host.manager.diff(name.as_deref(), system).await.map_err(refusal)?;
    let line =
        |it: &staybox::Change| printable(&format!("{} {}", it.kind.letter(), it.path.display()));
    let mut lines: Vec<_> = changes.iter().take(MAX_CHANGES).map(line).collect();
    match changes.len() {
        0 => lines.push("Nothing has changed.".to_owned()),
        all if all > MAX_CHANGES => {
            lines.push(format!("[{} more are not shown.]", all - MAX_CHANGES))
        }
        _ => {}
    }
    Ok(lines.join("\n"))
}

/// For `status`. An engine that keeps none gives no line.
pub(super) async fn lines(host: &Host) -> impl Iterator<Item = String> {
    let all = host.manager.snapshots().await.unwrap_or_default().into_iter();
    all.rev()
        .take(3 * MAX_KEPT)
        .rev()
        .map(|it| format!("snapshot: {}, {} old", it.name, output::duration(it.age_seconds)))
}

fn refusal(error: staybox::Error) -> Refusal {
    match error.kind() {
        ErrorKind::NotFound => {
            Refusal(format!("{error}. `status` lists the snapshots, and `snapshot` makes one."))
        }
        _ => error.into(),
    }
}
