//! The likely cause of a "command not found", where the sandbox shows one.

use std::ffi::OsStr;
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::{fs, io};

use super::launch::Launch;
use super::profile;
use crate::sys::regular;
use crate::sys::users::User;

/// The exit status of a shell that has not found a program.
pub const NOT_FOUND: i32 = 127;
const LARGEST_PROFILE: u64 = 256 << 10;
/// What the usual version managers write in a profile, if not `PATH=` itself.
const SET_UP_WORDS: [&str; 8] =
    ["PATH=", "nvm.sh", "conda.sh", "/env\"", "/activate", "sdkman-init", " init", "shellenv"];

/// Where a command looked for programs.
pub struct Search {
    user: User,
    path: Vec<u8>,
    /// Absent if the command has the profile's variables.
    unread_home: Option<PathBuf>,
}

impl Search {
    pub fn of(launch: &Launch) -> Self {
        Self {
            user: launch.user.clone(),
            path: launch.env.get(&b"PATH"[..]).cloned().unwrap_or_default(),
            unread_home: (!launch.is_logged_in).then(|| launch.home()),
        }
    }

    pub fn likely_cause(&self) -> Option<String> {
        let look = || self.closed_directory().or_else(|| self.unread_profile());
        self.user.with_file_rights(look).ok()?
    }

    fn closed_directory(&self) -> Option<String> {
        let is_closed = |directory: &PathBuf| {
            let entered = fs::metadata(directory.join("."));
            entered.is_err_and(|why| why.kind() == io::ErrorKind::PermissionDenied)
        };
        let closed = std::env::split_paths(OsStr::from_bytes(&self.path)).find(is_closed)?;
        Some(format!(
            "PATH has {}, which {} may not enter; for a program in there, use `--user root`, \
             or install it elsewhere",
            closed.display(),
            self.user.name
        ))
    }

    fn unread_profile(&self) -> Option<String> {
        let home = self.unread_home.as_ref()?;
        let file = profile::additions(home).find(|path| {
            let is_small =
                |file: &fs::File| file.metadata().is_ok_and(|it| it.len() < LARGEST_PROFILE);
            let bytes =
                regular::open(path).ok().filter(is_small).and_then(|it| regular::read(&it).ok());
            String::from_utf8_lossy(&bytes.unwrap_or_default()).lines().any(|it| sets_up(it, home))
        })?;
        Some(format!(
            "{} sets programs up for a login shell; commands find them with `--login`",
            file.display()
        ))
    }
}

fn sets_up(line: &str, home: &Path) -> bool {
    let code = line.split('#').next().unwrap_or_default().trim();
    match code.strip_prefix("PATH=\"$HOME/").and_then(|it| it.strip_suffix(":$PATH\"")) {
        // Each Debian account has such lines, for directories that may never be made.
        Some(directory) => home.join(directory).exists(),
        None => SET_UP_WORDS.iter().any(|word| code.contains(word)),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_installers_lines_are_told_from_a_new_accounts() {
        let sets_up = |line| sets_up(line, Path::new("/nonexistent"));
        let installers = [
            r#"[ -s "$NVM_DIR/nvm.sh" ] && \. "$NVM_DIR/nvm.sh"  # This loads nvm"#,
            r#". "$HOME/.cargo/env""#,
            "source /opt/conda/etc/profile.d/conda.sh",
            r#"eval "$(pyenv init -)""#,
            "export PATH=$PATH:/usr/local/go/bin",
        ];
        assert!(installers.into_iter().all(sets_up));
        let stock = [r#"    PATH="$HOME/bin:$PATH""#, "# PATH=/x", ". ~/.bashrc"];
        assert!(!stock.into_iter().any(sets_up));
    }
}
