//! The commands, each in a file of its own with its `Args` and its `run`.

mod completions;
mod config;
mod cp;
mod diff;
mod doctor;
mod fork;
mod history;
mod image;
mod job;
mod ls;
mod mcp;
mod net;
mod port;
mod ps;
mod reap;
mod reset;
mod rm;
mod run;
mod shell;
mod snapshot;
mod status;
mod stop;
mod up;
mod update;

use std::ffi::OsString;

use clap::Parser;
use futures_util::future::LocalBoxFuture;

use crate::failure::Outcome;

const EXAMPLES: &str = "\
Examples:
  staybox run -c 'echo kept > note; python3 -m http.server 8000 &'
  staybox run cat note                 Another process, the same sandbox
  staybox run --task fix-login ls      Another task, another sandbox
  staybox shell --here                 A shell in a sandbox for this repository

Options follow the command. `staybox COMMAND --help` lists them.";

/// One long-lived container per task, reused by any process in milliseconds
#[derive(Parser)]
#[command(name = "staybox", bin_name = "staybox", version, after_help = EXAMPLES)]
// Only the chosen command's arguments are built. Its summary must therefore be here, and neither
// its `Args` nor a group that they flatten may have a doc comment, which would replace it.
#[command(defer = true, max_term_width = 100)]
pub(crate) enum Command {
    /// Run a command in a task's sandbox
    Run(run::Args),
    /// Open an interactive shell in a task's sandbox
    Shell(shell::Args),
    /// Start background jobs, and list, read, await or kill them
    Job(job::Args),
    /// Copy files or trees into the sandbox, or out of it
    Cp(cp::Args),
    /// Reach a server in the sandbox through a port on this machine
    Port(port::Args),
    /// Serve a sandbox to an agent, over MCP on standard input and output
    Mcp(mcp::Args),
    /// Create or wake a sandbox, and print its name
    Up(up::Args),
    /// List sandboxes
    #[command(alias = "list")]
    Ls(ls::Args),
    /// Show one sandbox in detail
    Status(status::Args),
    /// List the processes in a sandbox
    Ps(ps::Args),
    /// Show a sandbox's network rules, and where it has tried to go
    Net(net::Args),
    /// Put sandboxes to sleep: their processes end, and their files stay
    Stop(stop::Args),
    /// Remove sandboxes; their workspaces stay, unless purged
    #[command(alias = "remove")]
    Rm(rm::Args),
    /// Give tasks new containers; their workspaces stay, unless purged
    Reset(reset::Args),
    /// Change a sandbox's mounts, network, rules, user or limits, and keep every file
    Update(update::Args),
    /// Save a sandbox's files, and put them back
    Snapshot(snapshot::Args),
    /// Make new tasks that begin as copies of one
    Fork(fork::Args),
    /// List the paths that have changed since a snapshot
    Diff(diff::Args),
    /// List the last commands that were run in a sandbox
    History(history::Args),
    /// Remove the containers that have been stopped for long enough
    Reap(reap::Args),
    /// Load, list and remove the embedded engine's images
    Image(image::Args),
    /// Show and change settings
    Config(config::Args),
    /// Check the engine, the image, the limits and the transport
    Doctor(doctor::Args),
    /// Print a script that completes staybox's commands in a shell
    Completions(completions::Args),
}

/// The warm path's parser, which does not pay for listing the other commands.
#[derive(Parser)]
enum OnlyRun {
    Run(run::Args),
}

impl Command {
    pub(crate) fn read(args: &[OsString]) -> Result<Self, clap::Error> {
        if args.get(1).is_some_and(|name| name == "run")
            && let Ok(OnlyRun::Run(args)) = OnlyRun::try_parse_from(args)
        {
            return Ok(Self::Run(args));
        }
        Self::try_parse_from(args)
    }

    /// Each is boxed, so that no command pays for the stack and the code of the others.
    pub(crate) fn run(self) -> LocalBoxFuture<'static, Outcome> {
        match self {
            Self::Run(args) => Box::pin(run::run(args)),
            Self::Shell(args) => Box::pin(shell::run(args)),
            Self::Job(args) => Box::pin(job::run(args)),
            Self::Cp(args) => Box::pin(cp::run(args)),
            Self::Port(args) => Box::pin(port::run(args)),
            Self::Mcp(args) => Box::pin(mcp::run(args)),
            Self::Up(args) => Box::pin(up::run(args)),
            Self::Ls(args) => Box::pin(ls::run(args)),
            Self::Status(args) => Box::pin(status::run(args)),
            Self::Ps(args) => Box::pin(ps::run(args)),
            Self::Net(args) => Box::pin(net::run(args)),
            Self::Stop(args) => Box::pin(stop::run(args)),
            Self::Rm(args) => Box::pin(rm::run(args)),
            Self::Reset(args) => Box::pin(reset::run(args)),
            Self::Update(args) => Box::pin(update::run(args)),
            Self::Snapshot(args) => Box::pin(snapshot::run(args)),
            Self::Fork(args) => Box::pin(fork::run(args)),
            Self::Diff(args) => Box::pin(diff::run(args)),
            Self::History(args) => Box::pin(async move { history::run(&args) }),
            Self::Reap(args) => Box::pin(reap::run(args)),
            Self::Image(args) => Box::pin(image::run(args)),
            Self::Doctor(args) => Box::pin(doctor::run(args)),
            Self::Config(args) => Box::pin(async move { config::run(&args) }),
            Self::Completions(args) => Box::pin(async move { completions::run(&args) }),
        }
    }
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    use super::*;

    fn built() -> clap::Command {
        let mut root = Command::command();
        root.build();
        root
    }

    /// The commands below `parent`, at any depth.
    fn descendants(parent: &clap::Command) -> Vec<&clap::Command> {
        let children = parent.get_subcommands().filter(|child| child.get_name() != "help");
        children.flat_map(|child| [vec![child], descendants(child)].concat()).collect()
    }

    #[test]
    fn the_definitions_are_consistent() {
        Command::command().debug_assert();
    }

    #[test]
    fn every_command_has_examples_in_its_help() {
        for command in built().get_subcommands().filter(|command| command.get_name() != "help") {
            let after = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            let name = command.get_name();
            assert!(after.contains(&format!("staybox {name}")), "{name} has no example");
        }
    }

    #[test]
    fn building_a_command_keeps_its_summary() {
        let built = built();
        for listed in Command::command().get_subcommands() {
            let full = built.find_subcommand(listed.get_name()).unwrap();
            assert_eq!(full.get_about(), listed.get_about());
        }
    }

    #[test]
    fn the_reference_names_every_command_and_flag() {
        let path = concat!(env!("CARGO_MANIFEST_DIR"), "/../../docs/commands.md");
        let page = std::fs::read_to_string(path).unwrap();
        let sections: Vec<&str> = page.split("\n## ").collect();
        let section = |title: &str| {
            let found = sections.iter().find(|text| text.lines().next() == Some(title));
            *found.unwrap_or_else(|| panic!("no section is headed {title}"))
        };
        let mentions = |text: &str, word: &str| {
            text.split(|it: char| !it.is_alphanumeric() && it != '-').any(|found| found == word)
        };

        for top in built().get_subcommands().filter(|command| command.get_name() != "help") {
            let name = top.get_name();
            let text = [section(&format!("`{name}`")), section("Shared options")].concat();
            for command in [vec![top], descendants(top)].concat() {
                assert!(mentions(&text, command.get_name()), "{name}: {}", command.get_name());
                for arg in command.get_arguments().filter(|arg| arg.get_id() != "help") {
                    let long = arg.get_long().map(|long| format!("--{long}"));
                    let short = arg.get_short().map(|short| format!("-{short}"));
                    for flag in long.iter().chain(&short) {
                        assert!(mentions(&text, flag), "`{name}` does not document {flag}");
                    }
                }
            }
        }
    }
}
