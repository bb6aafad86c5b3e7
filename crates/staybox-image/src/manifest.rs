//! The JSON documents of an image: as much of each as staybox uses, in OCI's and Docker's forms.

use std::collections::BTreeMap;
use std::io::Read;

use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::digest::Digest;
use crate::error::{Error, ErrorKind, Result};
use crate::limits;

/// An index may point to indexes, this many deep.
const MAX_NESTING: usize = 4;

/// This machine's architecture, as images name it.
pub fn native_architecture() -> &'static str {
    match std::env::consts::ARCH {
        "x86_64" => "amd64",
        "aarch64" => "arm64",
        other => other,
    }
}

/// A manifest, which has `config`, or an index, which has `manifests`.
#[derive(Deserialize)]
pub(crate) struct Manifest {
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
    pub manifests: Option<Vec<Descriptor>>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Descriptor {
    pub digest: Digest,
    pub size: u64,
    pub platform: Option<Platform>,
    pub annotations: Option<BTreeMap<String, String>>,
}

#[derive(Clone, Deserialize)]
pub(crate) struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

impl Descriptor {
    pub fn suits(&self, architecture: &str) -> bool {
        self.platform.as_ref().is_none_or(|it| it.os == "linux" && it.architecture == architecture)
    }
}

impl Manifest {
    /// Follows indexes down to the configuration and the layers for one architecture.
    pub fn resolve(
        mut self,
        architecture: &str,
        fetch: impl Fn(&Digest) -> Result<Vec<u8>>,
    ) -> Result<(Digest, Vec<Descriptor>)> {
        for _ in 0..MAX_NESTING {
            if let Some(config) = self.config {
                return Ok((config.digest, self.layers.unwrap_or_default()));
            }
            let Some(manifests) = self.manifests else {
                return Err(Error::invalid("the manifest is neither OCI's nor Docker's schema 2"));
            };
            // The lowest variant runs on every processor of its architecture.
            let variant = |it: &&Descriptor| it.platform.clone().and_then(|it| it.variant);
            let chosen = manifests.iter().filter(|it| it.suits(architecture)).min_by_key(variant);
            let Some(Descriptor { digest, .. }) = chosen else {
                let message = format!("it has no variant for linux/{architecture}");
                return Err(Error::new(ErrorKind::NotFound, message));
            };
            let bytes = fetch(digest)?;
            digest.expect(&Digest::of(&bytes), "the manifest")?;
            self = parse(&bytes, "the manifest")?;
        }
        Err(Error::invalid("its indexes are nested too deep"))
    }
}

/// How an image wants to be run.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Config {
    /// Such as `amd64`.
    pub architecture: String,
    /// Each is `NAME=VALUE`.
    pub env: Vec<String>,
    /// `NAME|UID[:GROUP|GID]`.
    pub user: Option<String>,
    /// The image's `WORKDIR`.
    pub working_directory: Option<String>,
    /// The image's `ENTRYPOINT`.
    pub entrypoint: Vec<String>,
    /// The image's `LABEL`s.
    pub labels: BTreeMap<String, String>,
}

/// An image's configuration file, whose digest is the image's id.
pub(crate) struct Configuration {
    pub id: Digest,
    pub config: Config,
    /// The digest of each layer's plain tar, from the lowest.
    pub diff_ids: Vec<Digest>,
}

impl Configuration {
    /// `layers` is how many the manifest has.
    pub fn parse(bytes: &[u8], layers: usize) -> Result<Self> {
        #[derive(Deserialize)]
        struct File {
            os: Option<String>,
            architecture: Option<String>,
            config: Option<Run>,
            rootfs: Layers,
        }
        #[derive(Default, Deserialize)]
        #[serde(rename_all = "PascalCase")]
        struct Run {
            env: Option<Vec<String>>,
            user: Option<String>,
            working_dir: Option<String>,
            entrypoint: Option<Vec<String>>,
            labels: Option<BTreeMap<String, String>>,
        }
        #[derive(Deserialize)]
        struct Layers {
            diff_ids: Option<Vec<Digest>>,
        }

        let file: File = parse(bytes, "the configuration")?;
        let given = |text: Option<String>| text.filter(|text| !text.is_empty());
        if let Some(os) = given(file.os).filter(|os| os != "linux") {
            return Err(Error::invalid(format!("it is an image for {os:.40}, not for Linux")));
        }
        let diff_ids = file.rootfs.diff_ids.unwrap_or_default();
        if diff_ids.len() != layers {
            return Err(Error::invalid("its manifest and its configuration list other layers"));
        }
        if layers > limits::LAYERS {
            let limit = limits::LAYERS;
            return Err(Error::invalid(format!(
                "it has {layers} layers, and the limit is {limit}"
            )));
        }
        let run = file.config.unwrap_or_default();
        let config = Config {
            architecture: given(file.architecture).unwrap_or(native_architecture().to_owned()),
            env: run.env.unwrap_or_default(),
            user: given(run.user),
            working_directory: given(run.working_dir),
            entrypoint: run.entrypoint.unwrap_or_default(),
            labels: run.labels.unwrap_or_default(),
        };
        Ok(Self { id: Digest::of(bytes), config, diff_ids })
    }
}

pub(crate) fn parse<T: DeserializeOwned>(bytes: &[u8], what: &str) -> Result<T> {
    serde_json::from_slice(bytes)
        .map_err(|cause| Error::invalid(format!("cannot read {what}: {cause}")))
}

/// Reads a whole document, within the limit.
pub(crate) fn read(reader: impl Read, what: &str) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let read = reader.take(limits::DOCUMENT_BYTES + 1).read_to_end(&mut bytes);
    read.map_err(|cause| cause.downcast().unwrap_or_else(|cause| Error::io(what, cause)))?;
    if bytes.len() as u64 > limits::DOCUMENT_BYTES {
        let limit = limits::DOCUMENT_BYTES >> 20;
        return Err(Error::invalid(format!("{what} is larger than {limit} MiB")));
    }
    Ok(bytes)
}
