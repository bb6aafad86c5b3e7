//! `staybox image`

use std::fs::File;
use std::io::IsTerminal;
use std::path::PathBuf;

use staybox::{Image, Manager};

use crate::failure::{Failure, Outcome, SUCCESS};
use crate::{notices, output};

const EXAMPLES: &str = "\
Examples:
  docker save my-tools | staybox image load
  staybox image load tools.tar.zst
  staybox image ls
  staybox image rm my-tools

A sandbox's image is pulled when it is first needed.";

#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub(crate) struct Args {
    #[command(subcommand)]
    action: Action,
    /// Print a JSON array of the images
    #[arg(long, global = true)]
    json: bool,
    /// `embedded`, or `embedded:///PATH` for a store elsewhere
    #[arg(long, global = true, value_name = "URL")]
    engine: Option<String>,
    /// Use this profile's settings
    #[arg(long, global = true, value_name = "NAME")]
    profile: Option<String>,
}

#[derive(clap::Subcommand)]
enum Action {
    /// Add the images in an archive from `docker save`, `podman save` or an OCI tool
    Load {
        /// The archive, plain or under gzip or zstd [default: standard input]
        file: Option<PathBuf>,
    },
    /// List the images
    #[command(alias = "list")]
    Ls,
    /// Remove images; a sandbox that was made from one keeps working
    #[command(alias = "remove")]
    Rm {
        /// Names, or ids
        #[arg(required = true, value_name = "IMAGE")]
        names: Vec<String>,
    },
}

pub(super) async fn run(args: Args) -> Outcome {
    let mut builder = staybox::Builder::default().on_notice(notices::printer());
    for (key, value) in [("engine", &args.engine), ("profile", &args.profile)] {
        builder = value.iter().fold(builder, |builder, value| builder.set(key, value));
    }
    let manager = builder.manager()?;
    let mut images = Vec::new();
    match &args.action {
        Action::Load { file } => {
            images = load(&manager, file.as_ref().filter(|it| it.as_os_str() != "-")).await?;
            images.iter().for_each(|image| output::say(format_args!("loaded {}", image.name)));
        }
        Action::Ls => images = manager.images().await?,
        Action::Rm { names } => {
            for name in names {
                let image = manager.remove_image(name).await?;
                output::say(format_args!("removed {}", image.name));
                images.push(image);
            }
        }
    }
    match args.action {
        _ if args.json => output::json(&images)?,
        Action::Ls if images.is_empty() => output::say("no images"),
        Action::Ls => output::table(&["IMAGE", "ID", "SIZE"], images.iter().map(row))?,
        _ => {}
    }
    Ok(SUCCESS)
}

async fn load(manager: &Manager, file: Option<&PathBuf>) -> Result<Vec<Image>, Failure> {
    match file {
        Some(path) => {
            let unreadable = || Failure::new(format!("cannot read {}", path.display()));
            let archive = File::open(path).map_err(|cause| unreadable().caused_by(cause))?;
            if path.is_dir() {
                let hint = "pack an OCI layout first: `tar -C FOLDER -c . | staybox image load`";
                return Err(unreadable().caused_by("it is a folder").with_hint(hint));
            }
            Ok(manager.load_images(archive).await?)
        }
        None if std::io::stdin().is_terminal() => Err(Failure::new("there is no archive to load")
            .with_hint("name its file, or pipe it in: `docker save IMAGE | staybox image load`")),
        None => Ok(manager.load_images(std::io::stdin()).await?),
    }
}

fn row(image: &Image) -> [String; 3] {
    let id = image.id.trim_start_matches("sha256:").chars().take(12).collect();
    [image.name.clone(), id, output::size(image.size_bytes)]
}
