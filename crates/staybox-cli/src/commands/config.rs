//! `staybox config`.

use std::os::unix::ffi::OsStrExt;

use staybox::{Builder, Config};

use crate::failure::{Outcome, SUCCESS};
use crate::{notices, output};

const EXAMPLES: &str = "\
Examples:
  staybox config list                                  Every key, its value and its origin
  staybox config set image node:22
  staybox config set --profile offline network none    For `--profile offline` only
  staybox config set --hermes terminal.docker_orphan_reaper false
  $EDITOR \"$(staybox config path)\"";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    /// Read as this profile would, and write to its section
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
    /// Use Hermes Agent's settings: its keys are `terminal.KEY`
    #[arg(long, global = true)]
    hermes: bool,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Print the value in force for one key
    Get { key: String },
    /// Check a value, and save it in the config file
    Set {
        key: String,
        /// As in a variable: `true`, `90s`, `4g`, or a JSON or comma-separated list
        #[arg(allow_hyphen_values = true)]
        value: String,
    },
    /// Remove a key from the config file
    Unset { key: String },
    /// Show every key, its value and where that came from
    List {
        /// Print JSON, with a description of each key
        #[arg(long)]
        json: bool,
    },
    /// Print the config file's path
    Path,
}

pub(super) fn run(args: &Args) -> Outcome {
    let config = args.config();
    match &args.action {
        Action::Get { key } => output::line(config.get(key)?)?,
        Action::Set { key, value } => config.set(key, value)?,
        Action::Unset { key } => {
            if !config.unset(key)? {
                output::note(format_args!("`{key}` was not set there"));
            }
        }
        Action::List { json: true } => output::json(&config.list()?)?,
        Action::List { json: false } => {
            let rows = config.list()?.into_iter();
            let rows = rows.map(|it| [it.key.to_owned(), it.to_string(), it.origin]);
            output::table(&["KEY", "VALUE", "FROM"], rows)?;
        }
        Action::Path => output::bytes(&[config.path()?.as_os_str().as_bytes(), b"\n"].concat())?,
    }
    Ok(SUCCESS)
}

impl Args {
    fn config(&self) -> Config {
        let mut builder = Builder::default().on_notice(notices::printer());
        if self.hermes {
            builder = builder.hermes(true);
        }
        self.profile.iter().fold(builder, |builder, name| builder.profile(name)).config()
    }
}
