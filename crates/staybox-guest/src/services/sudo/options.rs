//! `sudo`'s command line. Pure.

pub const USAGE: &str = "\
usage: sudo [-bEHnPS] [-u USER] [-g GROUP] [-D DIRECTORY] [-i | -s] [NAME=VALUE]... [COMMAND]...
       sudo -h | -K | -k | -l | -V | -v
This is staybox's sudo. It asks for no password, and reads no sudoers file.";

/// The long options, each with its letter.
const LONG: [(&str, u8); 20] = [
    ("askpass", b'A'),
    ("background", b'b'),
    ("bell", b'B'),
    ("chdir", b'D'),
    ("group", b'g'),
    ("help", b'h'),
    ("list", b'l'),
    ("login", b'i'),
    ("no-update", b'N'),
    ("non-interactive", b'n'),
    ("preserve-env", b'E'),
    ("preserve-groups", b'P'),
    ("prompt", b'p'),
    ("remove-timestamp", b'K'),
    ("reset-timestamp", b'k'),
    ("set-home", b'H'),
    ("shell", b's'),
    ("stdin", b'S'),
    ("user", b'u'),
    ("validate", b'v'),
];
const TAKE_A_VALUE: &[u8] = b"Dgpu";

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Action {
    #[default]
    Run,
    /// `-s`
    Shell,
    /// `-i`
    Login,
    List,
    /// What only concerns passwords.
    Nothing,
    Help,
    Version,
}

#[derive(Debug, Default, PartialEq)]
pub struct Options {
    pub action: Action,
    pub user: Option<String>,
    pub group: Option<String>,
    pub directory: Option<Vec<u8>>,
    pub in_background: bool,
    pub sets_home: bool,
    pub keeps_environment: bool,
    pub kept_variables: Vec<Vec<u8>>,
    pub assignments: Vec<(Vec<u8>, Vec<u8>)>,
    pub command: Vec<Vec<u8>>,
    resets_timestamp: bool,
}

impl Options {
    pub fn parse(args: impl IntoIterator<Item = Vec<u8>>) -> Result<Self, String> {
        let (mut options, mut args) = (Self::default(), args.into_iter());
        let mut are_over = false;
        while let Some(arg) = args.next() {
            match arg.as_slice() {
                b"--" if !are_over => are_over = true,
                [b'-', b'-', long @ ..] if !are_over => options.long(long, &mut args)?,
                [b'-', letters @ ..] if !are_over && !letters.is_empty() => {
                    options.short(letters, &mut args)?;
                }
                word => match split_at_sign(word) {
                    (name, Some(value)) if !name.is_empty() && !name.contains(&b'/') => {
                        options.assignments.push((name.into(), value.into()));
                    }
                    _ => options.command = [arg].into_iter().chain(&mut args).collect(),
                },
            }
        }
        if options.action == Action::Run && options.command.is_empty() {
            if !options.resets_timestamp {
                return Err("no command is given".to_owned());
            }
            options.action = Action::Nothing;
        }
        Ok(options)
    }

    fn long(
        &mut self,
        text: &[u8],
        args: &mut impl Iterator<Item = Vec<u8>>,
    ) -> Result<(), String> {
        let (name, value) = split_at_sign(text);
        let letter = LONG.iter().find(|(long, _)| long.as_bytes() == name).map(|(_, it)| *it);
        match (letter.or((name == b"version").then_some(b'V')), value) {
            (Some(b'E'), Some(names)) => {
                self.kept_variables.extend(names.split(|&byte| byte == b',').map(Vec::from));
                Ok(())
            }
            (Some(letter), _) if TAKE_A_VALUE.contains(&letter) => {
                self.set(letter, value.map(Vec::from).or_else(|| args.next()))
            }
            (Some(letter), None) => self.switch(letter),
            _ => Err(format!("the option --{} is not supported", text.escape_ascii())),
        }
    }

    fn short(
        &mut self,
        mut letters: &[u8],
        args: &mut impl Iterator<Item = Vec<u8>>,
    ) -> Result<(), String> {
        while let Some((&letter, rest)) = letters.split_first() {
            if TAKE_A_VALUE.contains(&letter) {
                return self
                    .set(letter, if rest.is_empty() { args.next() } else { Some(rest.into()) });
            }
            self.switch(letter)?;
            letters = rest;
        }
        Ok(())
    }

    fn set(&mut self, letter: u8, value: Option<Vec<u8>>) -> Result<(), String> {
        let value =
            value.ok_or_else(|| format!("the option -{} needs a value", char::from(letter)))?;
        // `#1000` is a number.
        let name = || Some(String::from_utf8_lossy(&value).trim_start_matches('#').to_owned());
        match letter {
            b'u' => self.user = name(),
            b'g' => self.group = name(),
            b'D' => self.directory = Some(value),
            // There is no prompt.
            _ => {}
        }
        Ok(())
    }

    fn switch(&mut self, letter: u8) -> Result<(), String> {
        match letter {
            b'A' | b'B' | b'N' | b'n' | b'P' | b'S' => {}
            b'b' => self.in_background = true,
            b'E' => self.keeps_environment = true,
            b'H' => self.sets_home = true,
            b'k' => self.resets_timestamp = true,
            b'i' => self.action = Action::Login,
            b's' => self.action = Action::Shell,
            b'l' => self.action = Action::List,
            b'K' | b'v' => self.action = Action::Nothing,
            b'h' => self.action = Action::Help,
            b'V' => self.action = Action::Version,
            _ => return Err(format!("the option -{} is not supported", letter.escape_ascii())),
        }
        Ok(())
    }
}

fn split_at_sign(text: &[u8]) -> (&[u8], Option<&[u8]>) {
    let mut parts = text.splitn(2, |&byte| byte == b'=');
    (parts.next().unwrap_or_default(), parts.next())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(line: &str) -> Result<Options, String> {
        Options::parse(line.split_whitespace().map(Vec::from))
    }

    #[test]
    fn each_spelling_means_the_same() {
        let expected = Options {
            user: Some("7".into()),
            sets_home: true,
            assignments: vec![("A".into(), "b=c".into())],
            command: ["ls", "-u", "X=y", "--"].map(Vec::from).into(),
            ..Options::default()
        };
        for start in [
            "-H -u 7 A=b=c",
            "-nHu7 -- A=b=c",
            "-SHu #7 -p prompt A=b=c --",
            "A=b=c --set-home --user=7",
            "--non-interactive --user 7 -H A=b=c",
        ] {
            assert_eq!(parse(&format!("{start} ls -u X=y --")).as_ref(), Ok(&expected), "{start}");
        }
    }

    #[test]
    fn only_some_actions_go_without_a_command() {
        let actions =
            ["-k", "-k true", "-nv", "-i", "--version"].map(|it| parse(it).unwrap().action);
        use Action::*;
        assert_eq!(actions, [Nothing, Run, Nothing, Login, Version]);
        assert_eq!(parse("./a=b").unwrap().command, [b"./a=b"]);
    }

    #[test]
    fn a_mistake_is_named() {
        for (line, named) in
            [("", "no command"), ("-u", "-u needs"), ("-e f", "-e is"), ("--bell=1 ls", "--bell=1")]
        {
            assert!(parse(line).unwrap_err().contains(named), "{line}");
        }
    }
}
