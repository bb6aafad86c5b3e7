//! Makes Git at home in the mounted repositories, whenever the sandbox comes to have it.

use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use staybox_protocol::{Command, Program, Request};
use tokio::io::AsyncReadExt;
use tokio::time::timeout;

use crate::base::notice::Notifier;
use crate::base::progress::Progress;
use crate::lifecycle::mounts::git_links;
use crate::model::spec::{MountOrigin, Spec};
use crate::rules::mounts::innermost;
use crate::transport::connection::Connection;

const PATIENCE: Duration = Duration::from_secs(10);
/// The system's file yields to whatever is set in the sandbox, or in the repository.
const SYSTEM_CONFIG: &str = "/etc/gitconfig";
/// Its arguments are the system's file or nothing, our configuration, and then pairs of a symlink
/// and where it leads.
const SCRIPT: &str = r#"umask 022; system=$1 own=/.staybox/gitconfig
if [ -n "$system" ] && printf %s "$2" >$own && ! grep -qs $own "$system"; then
  printf '\n[include]\n\tpath = %s\n' $own >>"$system"
fi
shift 2
while [ $# -gt 0 ]; do
  [ -e "$1" ] || { mkdir -p "${1%/*}/" && ln -s "$2" "$1"; }
  shift 2
done"#;

/// An image with no shell has no Git either, so a failure is only logged.
pub(super) async fn configure(connection: &Connection, spec: &Spec) {
    let here = spec.mounts.iter().find(|mount| mount.origin == MountOrigin::Here);
    let root = here.map(|mount| Path::new(&mount.source));
    // Whoever owns a mounted folder, the user has chosen to work in it.
    let mut config = String::from("[safe]\n\tdirectory = *\n");
    if let Some(root) = root {
        // `gc` writes to every worktree's log, and the others' are read-only.
        config.push_str("[gc]\n\tauto = 0\n");
        config.extend(timeout(PATIENCE, identity(root)).await.ok().flatten());
    }
    let is_own = innermost(&spec.mounts, SYSTEM_CONFIG.as_ref()).is_none();
    let words = ["/bin/sh", "-c", SCRIPT, "sh", if is_own { SYSTEM_CONFIG } else { "" }, &config];
    let links = root.map(|root| git_links(&spec.mounts, root)).unwrap_or_default();
    let links = links.iter().flatten().map(|path| path.as_os_str().as_encoded_bytes());
    let argv = words.map(str::as_bytes).into_iter().chain(links).map(Vec::from).collect();
    let command = Command {
        user: Some("0:0".to_owned()),
        directory: Some("/".into()),
        env: vec![("PATH".into(), "/usr/sbin:/usr/bin:/sbin:/bin".into())],
        ..Command::new(Program::Argv(argv))
    };
    let quiet = Notifier::new(drop);
    let mut output = Progress::new(&quiet);
    let outcome =
        timeout(PATIENCE, super::run(connection, &Request::Run(command), &mut output)).await;
    if !matches!(outcome, Ok(Ok(exit)) if exit.code == 0) {
        tracing::debug!("cannot configure Git: {outcome:?} {:?}", output.finish());
    }
}

/// The name and e-mail that the user's own Git would commit with there, as a section of a file.
async fn identity(root: &Path) -> Option<String> {
    let mut git = tokio::process::Command::new("git");
    git.arg("-C").arg(root).args(["config", "--null", "--get-regexp", r"^user\.(name|email)$"]);
    git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null()).kill_on_drop(true);
    let (mut child, mut listing) = (git.spawn().ok()?, Vec::new());
    child.stdout.take()?.take(16 << 10).read_to_end(&mut listing).await.ok()?;
    child.wait().await.ok()?;
    Some(user_section(&String::from_utf8_lossy(&listing)))
}

fn user_section(listing: &str) -> String {
    let entries = listing.split('\0').filter_map(|it| it.strip_prefix("user.")?.split_once('\n'));
    let lines = entries.map(|(key, value)| {
        let value = value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        format!("\t{key} = \"{value}\"\n")
    });
    ["[user]\n".to_owned()].into_iter().chain(lines).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_stays_one_value() {
        let section = user_section("user.name\nA \"B\" \\\n[core]\0user.email\na@b\0");
        assert_eq!(section, "[user]\n\tname = \"A \\\"B\\\" \\\\\\n[core]\"\n\temail = \"a@b\"\n");
    }
}
