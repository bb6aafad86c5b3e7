//! Which platform's image a sandbox gets.

use super::info::Facts;
use super::observe::Image;
use crate::base::error::{Error, ErrorKind, Result};
use crate::model::platform::{architecture, image_name, normalize};
use crate::model::spec::{HOST_IMAGE, Spec};

/// The platform that is asked for, or else the `docker` command's default; absent for the engine's.
pub(super) fn wanted(asked: Option<&str>) -> Result<Option<String>> {
    let default = std::env::var("DOCKER_DEFAULT_PLATFORM").ok().filter(|it| !it.is_empty());
    let Some(text) = asked.or(default.as_deref()) else { return Ok(None) };
    normalize(text).map(Some).ok_or_else(|| {
        Error::new(
            ErrorKind::InvalidInput,
            format!("DOCKER_DEFAULT_PLATFORM is no platform: {text:?}"),
        )
        .with_hint("write it as linux/amd64 or linux/arm64")
    })
}

/// The same for a sandbox, whose image may be this machine's own programs.
pub(super) fn of(spec: &Spec, facts: &Facts) -> Result<Option<String>> {
    if spec.image != HOST_IMAGE {
        return wanted(spec.platform.as_deref());
    }
    let own = image_name(facts.architecture());
    let Some(other) = spec.platform.as_ref().filter(|it| architecture(it) != own) else {
        return Ok(None);
    };
    let message = format!("the `host` image is this machine's, so it is not for {other}");
    Err(Error::new(ErrorKind::InvalidInput, message)
        .with_hint("leave out `platform`, or name an ordinary image"))
}

/// Whether the image is for that platform, or for any if there is none.
pub(super) fn fits(image: &Image, platform: Option<&str>) -> bool {
    platform.is_none_or(|it| architecture(it) == image.architecture)
}

/// The warning for an image whose programs the engine cannot run by itself, if nobody asked for one.
pub(super) fn surprise(name: &str, image: &Image, facts: &Facts) -> Option<String> {
    let (theirs, own) = (image.architecture.as_str(), image_name(facts.architecture()));
    (![own, ""].contains(&theirs)).then(|| {
        format!(
            "{name} is for linux/{theirs}, and the engine is linux/{own}: its programs need an \
             emulator there. `--platform` chooses which image is pulled"
        )
    })
}
