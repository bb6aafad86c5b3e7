//! Help, the version, and mistakes in the arguments, which read like any other error.

use std::ffi::OsString;

use clap::CommandFactory;
use clap::error::{ContextValue, ErrorKind};

use crate::commands::Command;
use crate::failure::{FAILED, Failure, Outcome, SUCCESS};
use crate::output::printable;

/// Deals with arguments that name no command to run.
pub(crate) fn explain(error: clap::Error, args: &[OsString]) -> Outcome {
    let status = match error.kind() {
        ErrorKind::DisplayHelp | ErrorKind::DisplayVersion => SUCCESS,
        ErrorKind::DisplayHelpOnMissingArgumentOrSubcommand => FAILED,
        _ => return Err(mistake(error, args)),
    };
    error.print().map_err(Failure::writing)?;
    Ok(status)
}

fn mistake(mut error: clap::Error, args: &[OsString]) -> Failure {
    // Escaped before rendering, so that every line break in the result is clap's own.
    let quoted: Vec<_> = error
        .context()
        .filter_map(|(kind, value)| match value {
            ContextValue::String(text) => Some((kind, printable(text))),
            _ => None,
        })
        .collect();
    for (kind, text) in quoted {
        error.insert(kind, ContextValue::String(text));
    }
    let rendered = error.render().to_string();
    let lines = || rendered.lines().map(str::trim);

    let message = lines().take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ");
    let path = command_path(args);
    let misplaced = path == "staybox" && error.kind() == ErrorKind::UnknownArgument;
    let hint = match lines().find_map(|line| line.strip_prefix("tip: ")) {
        _ if misplaced => "options follow the command: `staybox run --task NAME ...`".to_owned(),
        Some(tip) => tip.to_owned(),
        None => format!("`{path} --help` shows what it takes"),
    };
    Failure::new(message.trim_start_matches("error: ")).with_hint(hint)
}

/// The leading arguments that name commands, as in `staybox job logs`.
fn command_path(args: &[OsString]) -> String {
    let mut root = Command::command();
    root.build();
    let mut path = vec![root.get_name()];
    let mut command = &root;
    for word in args.iter().skip(1) {
        let Some(child) = command.find_subcommand(word) else { break };
        path.push(child.get_name());
        command = child;
    }
    path.join(" ")
}
