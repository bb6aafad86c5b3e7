//! A plain user's way to a control group: a scope that their systemd delegates. systemd removes it
//! when its last process ends.

use std::env;
use std::ffi::OsStr;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::Path;
use std::process::Command;

use super::place::Version;

/// The second argument of a monitor that has a scope to itself.
pub const FLAG: &str = "--in-scope";

/// Runs this program again in a new scope, and says whether that took the job over.
pub fn rerun(job: &OsStr, client: &UnixStream) -> bool {
    let uid = rustix::process::geteuid();
    // A cron job has no such variable, though the user's manager may well be running.
    let runtime = env::var_os("XDG_RUNTIME_DIR");
    let runtime = runtime.unwrap_or_else(|| format!("/run/user/{}", uid.as_raw()).into());
    let has_manager = || Path::new(&runtime).join("systemd/private").exists();
    if uid.is_root() || Version::in_use() == Version::One || !has_manager() {
        return false;
    }
    let (Ok(program), Ok(client)) = (env::current_exe(), client.try_clone()) else { return false };
    let mut command = Command::new("systemd-run");
    command.args(["--user", "--scope", "--quiet", "--collect", "--no-ask-password"]);
    command.args(["--property=Delegate=yes", "--description=staybox sandbox", "--"]);
    // Newer versions expand variables in the command. In JSON, a dollar has another spelling.
    command.arg(program).arg(job.to_string_lossy().replace('$', "\\u0024")).arg(FLAG);
    command.env("XDG_RUNTIME_DIR", &runtime).stdin(OwnedFd::from(client));
    command.status().is_ok_and(|status| status.success())
}
