//! `staybox cp`.

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use indicatif::{HumanCount, ProgressBar, ProgressFinish, ProgressStyle};

use crate::failure::{Failure, Outcome, SUCCESS};
use crate::options::SandboxOptions;
use crate::signals::{Termination, status_for};

const EXAMPLES: &str = "\
Examples:
  staybox cp data.csv :                Into the workspace
  staybox cp ./project/. :/srv/app     A directory's contents
  staybox cp :dist .                   Out of the workspace, as ./dist";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    /// A file or a directory. A path in the sandbox starts with `:`
    #[arg(value_name = "SRC")]
    source: OsString,
    /// A directory to copy it into, or the copy's own path
    #[arg(value_name = "DST")]
    destination: OsString,
    /// If SRC is a symbolic link, copy what it leads to
    #[arg(short = 'L', long)]
    follow_link: bool,
    #[command(flatten)]
    sandbox: SandboxOptions,
}

pub(super) async fn run(args: Args) -> Outcome {
    let (source, destination) = (Side::of(&args.source)?, Side::of(&args.destination)?);
    if source.in_sandbox == destination.in_sandbox {
        let place = if source.in_sandbox { "in the sandbox" } else { "on the host" };
        return Err(Failure::new(format!("both paths are {place}"))
            .with_hint("start one of them with `:`, as in `staybox cp notes.txt :/tmp`"));
    }
    // A slip of the finger should not cost a pull and a container.
    if destination.in_sandbox
        && let Err(cause) = source.path.symlink_metadata()
    {
        let message = format!("cannot read {} on the host", source.path.display());
        return Err(Failure::new(message).caused_by(cause));
    }

    let builder = args.sandbox.builder_to_use();
    let sandbox = match source.in_sandbox && !args.sandbox.bring_files() {
        true => builder.open_existing().await?,
        false => builder.open().await?,
    };
    let mut termination = Termination::catch()?;
    let transfer = match source.in_sandbox {
        true => sandbox.copy_out(source.path, destination.path),
        false => sandbox.copy_in(source.path, destination.path),
    };
    let bar = progress_bar();
    let transfer = transfer.follow_link(args.follow_link).on_progress(move |so_far| {
        bar.set_position(so_far.bytes);
        bar.set_message(HumanCount(so_far.files).to_string());
    });
    let outcome = tokio::select! {
        copied = transfer.run() => copied.map(|_| SUCCESS),
        signal = termination.next() => Ok(status_for(signal)),
    };
    let closed = sandbox.close().await;
    Ok(outcome.and_then(|status| closed.map(|()| status))?)
}

/// One of the two arguments.
struct Side<'a> {
    in_sandbox: bool,
    path: &'a Path,
}

impl<'a> Side<'a> {
    fn of(argument: &'a OsStr) -> Result<Self, Failure> {
        let (in_sandbox, path) = match argument.as_bytes() {
            b"" => return Err(Failure::new("a path is empty")),
            b"-" => {
                return Err(Failure::new("`cp` does not read or write tar streams")
                    .with_hint("use `staybox run tar ...`, or ./- for a file of that name"));
            }
            b":" => (true, &b"."[..]),
            [b':', path @ ..] => (true, path),
            path => (false, path),
        };
        Ok(Self { in_sandbox, path: Path::new(OsStr::from_bytes(path)) })
    }
}

/// It has no total, which would take a second walk of the tree. It draws only on a terminal.
fn progress_bar() -> ProgressBar {
    let template = "{spinner} copied {bytes} at {bytes_per_sec}, files: {msg}";
    let style = ProgressStyle::with_template(template).expect("the template is valid");
    ProgressBar::no_length().with_style(style).with_finish(ProgressFinish::AndClear)
}
