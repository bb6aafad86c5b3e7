//! Tries in a short-lived sandbox what the doctor otherwise assumes.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;

use super::check::{Check, Health};
use crate::api::sandbox::Sandbox;
use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::base::wait::DEADLINE;
use crate::lifecycle::context::Context;
use crate::lifecycle::open::{self, Intent};
use crate::model::identity::random_suffix;
use crate::model::spec::Mount;
use crate::settings::Settings;
use crate::transport::connection::Transport;

/// Where the sandbox sees a folder that holds one file, [`TOKEN`].
const PROBE: &str = "/.staybox/probe";
const TOKEN: &str = "token";
const NOT_FOUND: i32 = 127;

/// What a sandbox that started showed.
pub(super) struct Trial {
    pub transport: Transport,
    pub command: Check,
    pub mount: Check,
}

pub(super) async fn run(context: &Context) -> Result<Trial> {
    let token = random_suffix();
    // Beside the state, since an engine in a virtual machine sees the home and not much else.
    let directory = context.state.task(&format!("probe-{token}"));
    let with_probe = async {
        let probe = lay_out(&directory.shared(), &token)
            .map_err(|cause| Error::io("cannot make a folder to mount", cause))?;
        open(context, Some(probe)).await
    };
    let opened = match with_probe.await {
        Ok(opened) => Ok((opened, Ok(()))),
        // If it starts without the folder, that was to blame.
        Err(refusal) => open(context, None).await.map(|opened| (opened, Err(refusal))),
    };
    let tried = async {
        let ((sandbox, transport), mounted) = opened?;
        let command = check_command(&sandbox).await;
        let mount = check_mounts(&sandbox, mounted, &token).await;
        sandbox.close().await?;
        Ok(Trial { transport, command, mount })
    };
    let tried = tried.await;
    directory.forget();
    tried
}

fn lay_out(folder: &Path, token: &str) -> std::io::Result<Mount> {
    fs::create_dir_all(folder)?;
    fs::write(folder.join(TOKEN), token)?;
    // The sandbox's user may be anyone.
    fs::set_permissions(folder.join(TOKEN), Permissions::from_mode(0o644))?;
    fs::set_permissions(folder, Permissions::from_mode(0o755))?;
    let source = folder.canonicalize()?.to_string_lossy().into_owned();
    Ok(Mount { source, target: PROBE.to_owned(), read_only: true, ..Mount::default() })
}

async fn open(context: &Context, probe: Option<Mount>) -> Result<(Sandbox, Transport)> {
    let mut settings =
        Settings { persistent: false, orphan_reaper: false, ..(*context.settings).clone() };
    settings.spec.on_start = None;
    settings.spec.extras.published_ports.clear();
    settings.spec.mounts.extend(probe);
    let context = Context { settings: Arc::new(settings), ..context.clone() };
    let opened = open::open(&context, Intent::Open).await?;
    let transport = opened.connection.transport;
    Ok((Sandbox::holding(context, opened), transport))
}

async fn check_command(sandbox: &Sandbox) -> Check {
    let output = match sandbox.shell("echo $((6 * 7))").timeout(DEADLINE).output().await {
        Ok(output) => output,
        Err(error) => return Check::error("sandbox", &error),
    };
    if output.stdout.ends_with(b"42\n") {
        let runtime = sandbox.settings().spec.runtime.as_deref().map(printable);
        let under = runtime.map(|name| format!(" under {name}")).unwrap_or_default();
        return Check::ok("sandbox", format!("one started{under}, and ran a command"));
    }
    let said = printable(String::from_utf8_lossy(&output.stderr).trim());
    let failed = |hint| {
        Check::warning("sandbox", format!("one started, but its shell did not: {said}"), hint)
    };
    match output.exit.code {
        NOT_FOUND => failed("without a shell, programs can still be run by their names"),
        _ => Check {
            health: Health::Error,
            ..failed("an image for another architecture needs an emulator on the engine's machine")
        },
    }
}

/// The settings' own mounts must be readable. That no other could be is only a warning.
async fn check_mounts(sandbox: &Sandbox, mounted: Result<()>, token: &str) -> Check {
    let asked = sandbox.settings().spec.mounts.iter().filter(|it| !it.incidental);
    for mount in asked.filter(|it| it.target != PROBE) {
        if let Err(error) = look_into(sandbox, &mount.target).await {
            return Check::error("mount", &error);
        }
    }
    let read = async {
        mounted?;
        if sandbox.read_file(Path::new(PROBE).join(TOKEN)).await? == token.as_bytes() {
            return Ok(());
        }
        Err(Error::new(ErrorKind::Engine, "the sandbox saw another folder than this machine's"))
    };
    match read.await {
        Ok(()) => Check::ok("mount", "a folder of this machine's was mounted and read"),
        Err(error) => Check { health: Health::Warning, ..Check::error("mount", &error) },
    }
}

async fn look_into(sandbox: &Sandbox, path: &str) -> Result<()> {
    let listed = async { sandbox.list_directory(path).await?.next().await };
    match listed.await {
        Err(error) if error.kind() != ErrorKind::NotADirectory => Err(error),
        _ => Ok(()),
    }
}
