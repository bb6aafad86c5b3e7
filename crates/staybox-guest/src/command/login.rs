//! The variables that a login shell would have.

use std::convert::Infallible;
use std::future::pending;
use std::os::unix::ffi::OsStrExt;

use staybox_protocol::{Caller, Command, Failure, FailureKind, Program, Reply, Sender};

use super::defaults::{DEFAULT_PATH, Environment};
use super::launch::{Launch, Launcher};
use super::profile::Outcome;

const DEADLINE_SECONDS: u64 = 10;
const LARGEST_LISTING: usize = 1 << 20;
/// They describe one shell, and a script that finds a prompt takes itself for interactive.
const NOT_CARRIED: [&str; 7] = ["_", "OLDPWD", "PS1", "PS2", "PWD", "SHLVL", "TERM"];

/// It is one compound command, so it has been read before any alias is defined. Debian's
/// `/etc/profile` replaces `PATH`, and the user's own files may need the image's programs. Most
/// profiles read `.bashrc` themselves, and twice would change the order of `PATH`.
const SCRIPT: &str = r#"{
{
    __path=$PATH
    [ -r /etc/profile ] && command . /etc/profile
    PATH=$PATH:$__path
    __rc=~/.bashrc
    for __file in ~/.bash_profile ~/.bash_login ~/.profile; do
        [ -r "$__file" ] || continue
        while read -r __line || [ -n "$__line" ]; do
            case $__line in \#*) ;; */.bashrc*) __rc= ;; esac
        done <"$__file"
        command . "$__file"
        break
    done
    [ -r "$__rc" ] && command . "$__rc"
} >/dev/null
unset __path __rc __file __line
command env -0 || /usr/bin/env -0
}"#;

impl Launch {
    /// A launch as the caller would have it, login included.
    pub async fn prepare(
        launcher: &'static Launcher,
        command: Command,
        caller: &Caller,
        sender: &Sender,
    ) -> Result<Self, Failure> {
        let mut launch = Self::new(launcher, command, caller)?;
        if !caller.login {
            return Ok(launch);
        }
        if let Some(notice) = Box::pin(launch.log_in(caller)).await? {
            let _ = sender.reply(Reply::Notice(notice)).await;
        }
        // A profile can take long enough for its user to press Ctrl-C.
        tokio::select! {
            biased;
            () = sender.closed() => Err(Failure::new(FailureKind::Other, "the host has left")),
            launch = std::future::ready(launch) => Ok(launch),
        }
    }

    /// Puts a login shell's variables beneath those that the command was given. If there are none
    /// to be had, the command goes without, and this returns a notice that says why.
    pub async fn log_in(&mut self, caller: &Caller) -> Result<Option<String>, Failure> {
        self.is_logged_in = true;
        if !self.shell().path.exists() {
            return Ok(None);
        }
        // Its variables are remembered for other callers, so it is given none of this one's.
        let mut shell = Self::new(self.launcher, self.interactive_shell(), caller)?;
        shell.directory = "/".into();
        let (logins, home) = (&self.launcher.logins, shell.home());
        let found = match logins.current(self.user.uid, &home, list_variables(shell)).await? {
            Ok(found) => found,
            Err(why) => {
                let name = &self.user.name;
                return Ok(Some(format!("the command runs without {name}'s profile, which {why}")));
            }
        };
        self.env.extend(found);
        self.env.extend(self.command.env.iter().cloned());
        Ok(None)
    }

    /// Most `.bashrc` files end early in a shell that is not interactive.
    fn interactive_shell(&self) -> Command {
        let shell = self.shell();
        let options = if shell.name == "bash" { &["--norc", "-ic"][..] } else { &["-ic"] };
        let rest = options.iter().chain(&[SCRIPT]).map(|it| it.as_bytes());
        let args = [shell.path.as_os_str().as_bytes()].into_iter().chain(rest).map(Vec::from);
        Command {
            user: self.command.user.clone(),
            timeout_millis: Some(DEADLINE_SECONDS * 1000),
            ..Command::new(Program::Argv(args.collect()))
        }
    }
}

async fn list_variables(shell: Launch) -> Result<Outcome, Failure> {
    let image_path = shell.env.get(&b"PATH"[..]).cloned().unwrap_or_default();
    let (mut running, stdio) = shell.start().await?;
    let mut listing = Vec::new();
    let collect = async {
        while let Some(bytes) = stdio.stdout.next().await {
            listing.extend(bytes);
            listing.truncate(LARGEST_LISTING + 1);
        }
    };
    let discard = async {
        while let Some(errors) = &stdio.stderr
            && errors.next().await.is_some()
        {}
    };
    let finish = running.finish(&stdio, async || pending::<Result<_, Infallible>>().await);
    let (Ok(exit), (), ()) = tokio::join!(finish, collect, discard);
    // An agent or a daemon that a profile starts would keep the sandbox awake for ever.
    running.tree.kill().await;
    Ok(match parse(&listing, &image_path) {
        _ if exit.timed_out => Err(format!("takes over {DEADLINE_SECONDS} s")),
        _ if listing.len() > LARGEST_LISTING => Err("sets over 1 MiB of variables".to_owned()),
        found if found.is_empty() => Err("ends the shell that reads it".to_owned()),
        found => Ok(found),
    })
}

fn parse(listing: &[u8], image_path: &[u8]) -> Environment {
    let entries = listing.split_inclusive(|&byte| byte == 0);
    let variables = entries.filter_map(|entry| {
        let entry = entry.strip_suffix(b"\0")?;
        let (name, value) = entry.split_at(entry.iter().position(|&byte| byte == b'=')?);
        match name {
            b"PATH" => Some((name.to_vec(), merge_paths(&value[1..], image_path))),
            _ if NOT_CARRIED.iter().any(|it| it.as_bytes() == name) => None,
            _ => Some((name.to_vec(), value[1..].to_vec())),
        }
    });
    variables.collect()
}

/// What the profile put in front of the system's directories, then the image's `PATH` in its own
/// order, then the rest. So an image's virtual environment still hides the system's Python.
fn merge_paths(login: &[u8], image: &[u8]) -> Vec<u8> {
    fn entries(path: &[u8]) -> impl Iterator<Item = &[u8]> {
        path.split(|&byte| byte == b':').filter(|it| !it.is_empty())
    }
    let front = entries(login).take_while(|&it| it != b"/usr/bin" && it != b"/bin");
    let front = front.filter(|&it| !entries(DEFAULT_PATH).any(|system| system == it));
    let mut merged = Vec::new();
    for entry in front.chain(entries(image)).chain(entries(login)) {
        if !merged.contains(&entry) {
            merged.push(entry);
        }
    }
    merged.join(&b':')
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_images_path_keeps_its_order_behind_what_a_profile_puts_first() {
        let login = b"/nvm:/usr/local/bin:/cargo:/nvm:/usr/bin:/games::/venv:/usr/bin:/go";
        let merged = merge_paths(login, b"/venv:/usr/local/bin:/usr/bin");
        assert_eq!(merged, b"/nvm:/cargo:/venv:/usr/local/bin:/usr/bin:/games:/go");
    }

    #[test]
    fn values_are_exact_and_a_shells_own_are_left_out() {
        let found = parse(b"A=b=c\nd\0PS1=$ \0odd\0CUT=short", b"");
        assert_eq!(found, Environment::from([(b"A".to_vec(), b"b=c\nd".to_vec())]));
    }
}
