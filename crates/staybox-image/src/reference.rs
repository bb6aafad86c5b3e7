//! The names of images, as `docker pull` reads them.

use std::fmt;
use std::str::FromStr;

use crate::digest::Digest;
use crate::error::{Error, Result};

const DOCKER_HUB: &str = "docker.io";
const OFFICIAL: &str = "library/";
const MAX_BYTES: usize = 512;

/// `[REGISTRY/]NAME[:TAG][@DIGEST]`, with the defaults filled in. It displays in the short form.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reference {
    registry: String,
    pub(crate) repository: String,
    pub(crate) version: Version,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Version {
    Tag(String),
    /// A tag beside it counts for nothing.
    Digest(Digest),
}

impl Reference {
    /// The host and port that serve it.
    pub(crate) fn authority(&self) -> &str {
        if self.registry == DOCKER_HUB { "registry-1.docker.io" } else { &self.registry }
    }
}

impl FromStr for Reference {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        parse(text).ok_or_else(|| Error::invalid(format!("`{text:.512}` is not an image's name")))
    }
}

fn parse(text: &str) -> Option<Reference> {
    let (named, digest) = text.split_once('@').map_or((text, None), |(a, b)| (a, Some(b)));
    let (registry, path) = match named.split_once('/') {
        Some(("index.docker.io", path)) => (DOCKER_HUB, path),
        Some((host, path)) if host == "localhost" || host.contains(['.', ':']) => (host, path),
        _ => (DOCKER_HUB, named),
    };
    let (repository, tag) = path.split_once(':').unwrap_or((path, "latest"));
    let made_of = |part: &str, others: &str| {
        !part.is_empty()
            && !part.starts_with(['.', '-'])
            && part.chars().all(|it| it.is_ascii_alphanumeric() || others.contains(it))
    };
    let valid = text.len() <= MAX_BYTES
        && made_of(registry, ".-:[]")
        && made_of(tag, "._-")
        && repository.split('/').all(|part| made_of(part, "._-"))
        && !repository.contains(char::is_uppercase);
    let official = if registry == DOCKER_HUB && !repository.contains('/') { OFFICIAL } else { "" };
    let version = match digest {
        Some(digest) => Version::Digest(digest.to_owned().try_into().ok()?),
        None => Version::Tag(tag.to_owned()),
    };
    let repository = format!("{official}{repository}");
    valid.then(|| Reference { registry: registry.to_owned(), repository, version })
}

impl fmt::Display for Reference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { registry, repository, version } = self;
        let short = repository.strip_prefix(OFFICIAL).filter(|name| !name.contains('/'));
        let short = short.unwrap_or(repository);
        let seems_hosted =
            short.split_once('/').is_some_and(|(it, _)| it == "localhost" || it.contains('.'));
        if registry == DOCKER_HUB && !seems_hosted {
            f.write_str(short)?;
        } else {
            write!(f, "{registry}/{repository}")?;
        }
        match version {
            Version::Tag(tag) => write!(f, ":{tag}"),
            Version::Digest(digest) => write!(f, "@{digest}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_are_read_as_docker_reads_them() {
        let digest = Digest::of(b"");
        let hub = "registry-1.docker.io";
        for (text, authority, repository, shown) in [
            ("python", hub, "library/python", "python:latest"),
            ("docker.io/library/python:3.13", hub, "library/python", "python:3.13"),
            ("index.docker.io/a/b:V_1", hub, "a/b", "a/b:V_1"),
            ("docker.io/a.b/c", hub, "a.b/c", "docker.io/a.b/c:latest"),
            ("localhost/a", "localhost", "a", "localhost/a:latest"),
            ("[::1]:5000/a/b:1", "[::1]:5000", "a/b", "[::1]:5000/a/b:1"),
            (&format!("a:1@{digest}"), hub, "library/a", &format!("a@{digest}")),
        ] {
            let parsed: Reference = text.parse().unwrap();
            assert_eq!((parsed.authority(), &*parsed.repository), (authority, repository));
            assert_eq!(parsed.to_string(), shown);
            assert_eq!(shown.parse::<Reference>().unwrap(), parsed);
        }
    }

    #[test]
    fn what_could_bend_a_url_is_refused() {
        let long = "a".repeat(MAX_BYTES + 1);
        for text in ["", "A", "a:", "a/../b", "../a", "a//b", "a?b", "a:b/c:d/e", "a@b", "é", &long]
        {
            assert!(text.parse::<Reference>().is_err(), "{text}");
        }
    }
}
