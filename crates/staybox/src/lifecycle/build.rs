//! Builds a project's image, and sweeps those that no container uses.

use std::time::Duration;

use tokio::time::timeout;

use super::context::Context;
use crate::base::error::{Error, ErrorKind, Result};
use crate::base::notice::Notice;
use crate::engine::BuildOrder;
use crate::model::container::Labels;
use crate::model::definition::Build;
use crate::model::identity::short_hash;
use crate::model::labels::Record;
pub(super) use crate::store::locks::Lock as Reservation;

/// How long a build may take, and how long to wait for another of the same image.
const LIMIT: Duration = Duration::from_secs(3600);
const REPOSITORY: &str = "localhost/staybox-build";
/// The labels: a hash of the owner, and of the inputs.
const OWNER: &str = "staybox.build.owner";
const INPUTS: &str = "staybox.build.inputs";

/// Gives the tag. The builder always runs, since only it knows which files of the context count.
pub(super) async fn build(
    context: &Context,
    build: &Build,
    platform: Option<&str>,
    pull: bool,
) -> Result<(String, Reservation)> {
    let Some(building) = context.engine.building() else {
        let message = format!("the engine at {} cannot build images", context.engine.address());
        return Err(Error::new(ErrorKind::Unsupported, message)
            .with_hint("build it elsewhere, and give --image beside --from"));
    };
    let owner = owner(context);
    let inputs = inputs(&owner, build, platform);
    let tag = format!("{REPOSITORY}:{inputs}");
    let reservation = context.state.build_lock(&inputs).take(LIMIT).await;
    let labels = Labels::from([(OWNER.to_owned(), owner), (INPUTS.to_owned(), inputs)]);
    context.notifier.send(Notice::Progress(format!("building {}", build.dockerfile.display())));
    let order = BuildOrder { build, tag: &tag, labels: &labels, platform, pull };
    timeout(LIMIT, building.build(&order, &context.notifier)).await.map_err(|_| {
        Error::new(ErrorKind::TimedOut, "the build has taken an hour")
            .with_hint("build it yourself, and give --image beside --from")
    })??;
    Ok((tag, reservation))
}

fn owner(context: &Context) -> String {
    short_hash(&[&context.settings.identity.owner], 8)
}

fn inputs(owner: &str, build: &Build, platform: Option<&str>) -> String {
    let [file, folder] = [&build.dockerfile, &build.context].map(|path| path.to_string_lossy());
    let mut parts = vec![owner, &file, &folder, &build.text];
    parts.extend([build.target.as_deref(), platform].map(Option::unwrap_or_default));
    parts.extend(build.arguments.iter().flat_map(|(name, value)| [name.as_str(), value]));
    short_hash(&parts, 8)
}

/// Removes the owner's built images that no container uses, and names them. One that was built
/// within `keep` stays, as the builder's cache, unless a later build has taken its tag.
pub(super) async fn sweep(context: &Context, keep: Duration) -> Result<Vec<String>> {
    let Some(building) = context.engine.building() else { return Ok(Vec::new()) };
    let mut removed = Vec::new();
    for image in building.list_images(&[(OWNER, &owner(context))]).await? {
        // An image that was made from one of ours, or from a sandbox, has the labels too.
        let Some(inputs) =
            image.labels.get(INPUTS).filter(|it| it.chars().all(|c| c.is_ascii_hexdigit()))
        else {
            continue;
        };
        let (tag, file) = (format!("{REPOSITORY}:{inputs}"), context.state.build_lock(inputs));
        let name = match &image.tags[..] {
            [] if Record::read(&image.labels).is_none() => &image.id,
            tags if tags.contains(&tag) && file.age().is_none_or(|age| age >= keep) => &tag,
            _ => continue,
        };
        if let Some(_lock) = file.try_take()
            && building.remove_image(name).await?
        {
            if *name == tag {
                file.delete();
            }
            removed.push(name.clone());
        }
    }
    Ok(removed)
}
