//! From the options, and the caller's circumstances, to what the guest is to run. Pure.

use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use super::message::{Directory, Order};
use super::options::{Action, Options};
use crate::command::Environment;

/// They describe the terminal, the language and the way to the network, whoever the user is.
const ALWAYS_KEPT: [&str; 14] = [
    "ALL_PROXY",
    "COLORTERM",
    "DISPLAY",
    "HTTPS_PROXY",
    "HTTP_PROXY",
    "LANG",
    "LANGUAGE",
    "NO_PROXY",
    "TERM",
    "TZ",
    "all_proxy",
    "http_proxy",
    "https_proxy",
    "no_proxy",
];

/// Who calls `sudo`, and from where.
pub struct Invoker {
    pub name: String,
    pub uid: u32,
    pub gid: u32,
    pub umask: u32,
    pub directory: PathBuf,
    pub env: Environment,
}

impl Options {
    /// As `NAME|UID[:GROUP|GID]`.
    pub fn target(&self, invoker: &Invoker) -> String {
        match (&self.user, &self.group) {
            (None, None) => "root".to_owned(),
            (Some(user), None) => user.clone(),
            (None, Some(group)) => format!("{}:{group}", invoker.uid),
            (Some(user), Some(group)) => format!("{user}:{group}"),
        }
    }

    /// `account_shell` is the target's.
    pub fn order(&self, invoker: &Invoker, account_shell: &str) -> Order {
        let bytes = |path: &Path| path.as_os_str().as_bytes().to_vec();
        let directory = match &self.directory {
            Some(chosen) => Directory::Chosen(bytes(
                &invoker.directory.join(std::ffi::OsStr::from_bytes(chosen)),
            )),
            None if self.action == Action::Login => Directory::Home,
            None => Directory::Inherited(bytes(&invoker.directory)),
        };
        let own_shell = invoker.env.get(&b"SHELL"[..]).filter(|it| !it.is_empty()).cloned();
        let mut args = match self.action {
            Action::Login => vec![account_shell.into(), "-l".into()],
            Action::Shell => vec![own_shell.unwrap_or_else(|| account_shell.into())],
            _ => Vec::new(),
        };
        if args.is_empty() {
            args.clone_from(&self.command);
        } else if !self.command.is_empty() {
            let words: Vec<_> = self.command.iter().map(|word| escaped(word)).collect();
            args.extend(["-c".into(), words.join(&b' ')]);
        }
        let mut described = args.join(&b' ');
        described.truncate(4096);

        let mut env =
            Vec::from_iter(invoker.env.clone().into_iter().filter(|it| self.keeps(&it.0)));
        env.extend([
            ("SUDO_COMMAND".into(), described),
            ("SUDO_USER".into(), invoker.name.clone().into()),
            ("SUDO_UID".into(), invoker.uid.to_string().into()),
            ("SUDO_GID".into(), invoker.gid.to_string().into()),
        ]);
        env.extend(self.assignments.iter().cloned());
        let (user, umask) = (self.target(invoker), invoker.umask);
        Order { user, args, env, directory, umask, terminal: false }
    }

    fn keeps(&self, name: &[u8]) -> bool {
        match name {
            b"USER" | b"LOGNAME" => false,
            b"HOME" if self.sets_home || self.action == Action::Login => false,
            _ => {
                self.keeps_environment
                    || name.starts_with(b"LC_")
                    || ALWAYS_KEPT.iter().any(|it| it.as_bytes() == name)
                    || self.kept_variables.iter().any(|it| it == name)
            }
        }
    }
}

/// One word for a shell. As with the real `sudo`, only `$` keeps its meaning.
fn escaped(word: &[u8]) -> Vec<u8> {
    if word.is_empty() {
        return b"''".into();
    }
    let each = word.iter().flat_map(|&byte| match byte {
        b'\n' => b"'\n'".to_vec(),
        b'_' | b'-' | b'$' | b'0'..=b'9' | b'A'..=b'Z' | b'a'..=b'z' | 128.. => vec![byte],
        _ => vec![b'\\', byte],
    });
    each.collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn order(args: &[&str]) -> Order {
        let names = ["HOME", "LC_TIME", "SHELL", "TOKEN", "USER"];
        let env = names.into_iter().map(|name| (name.into(), "own".into())).collect();
        let invoker =
            Invoker { name: "ada".into(), uid: 7, gid: 8, umask: 0, directory: "/w".into(), env };
        Options::parse(args.iter().map(|&it| it.into())).unwrap().order(&invoker, "/bin/sh")
    }

    #[test]
    fn variables_are_kept_only_on_request() {
        let kept = |option| {
            let own = order(&[option, "env"]).env.into_iter().filter(|(_, value)| value == b"own");
            Vec::from_iter(own.map(|(name, _)| String::from_utf8(name).unwrap())).join(" ")
        };
        assert_eq!(kept("-n"), "LC_TIME");
        assert_eq!(kept("--preserve-env=TOKEN,OTHER"), "LC_TIME TOKEN");
        assert_eq!(kept("-E"), "HOME LC_TIME SHELL TOKEN");
        assert_eq!(kept("-EH"), "LC_TIME SHELL TOKEN");
    }

    #[test]
    fn a_shell_gets_the_words_as_they_were_given() {
        let login = order(&["-i", "echo", "a b;", "", "$HOME", "x\ny"]);
        let script = "echo a\\ b\\; '' $HOME x'\n'y";
        assert_eq!(login.args, ["/bin/sh", "-l", "-c", script].map(Vec::from));
        assert_eq!(login.directory, Directory::Home);
        assert_eq!(order(&["-s"]).args, [b"own"]);
    }

    #[test]
    fn a_group_alone_keeps_the_user() {
        assert_eq!(order(&["-g", "staff", "id"]).user, "7:staff");
    }
}
