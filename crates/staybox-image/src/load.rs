//! Loads the images in an archive that `docker save`, `podman save` or an OCI tool wrote.

use std::collections::HashMap;
use std::fs::File;
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use serde::Deserialize;
use tar::EntryType;

use crate::compression::decompress;
use crate::digest::Digest;
use crate::error::{AtPath, Error, Result};
use crate::limits;
use crate::manifest::{self, Configuration, Descriptor, Manifest, native_architecture};
use crate::reference::{Reference, Version};
use crate::store::{Image, Store};
use crate::unpack::{beneath_root, copy_content, for_each_entry};

/// Where an index gives an image's name. The second often holds a bare tag.
const NAME_ANNOTATIONS: [&str; 2] =
    ["io.containerd.image.name", "org.opencontainers.image.ref.name"];

/// One image in an archive, as Docker's `manifest.json` lists it.
#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct Listed {
    config: PathBuf,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<PathBuf>>,
}

impl Store {
    /// Adds the images in an archive, which may be compressed, and gives each under each name.
    pub fn load(&self, archive: impl Read) -> Result<Vec<Image>> {
        let _lease = self.lease()?;
        let _ = self.sweep();
        // The list of contents usually comes last, and the archive may be a pipe.
        let scratch = self.scratch()?;
        let files = Files::spool(archive, scratch.path())?;
        let mut named = Vec::new();
        for listed in files.images()? {
            let layers = listed.layers.unwrap_or_default();
            let configuration = Configuration::parse(&files.read(&listed.config)?, layers.len())?;
            let names = listed.repo_tags.into_iter().flatten();
            let mut names = names.map(|name| name.parse()).collect::<Result<Vec<Reference>>>()?;
            // Only a pull can show that a name with a digest is true.
            names.retain(|name| matches!(name.version, Version::Tag(_)));
            let mut names: Vec<_> = names.iter().map(Reference::to_string).collect();
            if names.is_empty() {
                names.push(configuration.id.to_string());
            }
            for (diff_id, path) in configuration.diff_ids.iter().zip(&layers) {
                self.add_layer(diff_id, None, || files.open(path), &|_| Ok(()))?;
            }
            named.push((names, configuration));
        }
        // Only now, so that a damaged archive changes no name.
        let each = named.iter().flat_map(|(names, it)| names.iter().map(move |name| (name, it)));
        each.map(|(name, configuration)| self.name(name.clone(), configuration)).collect()
    }
}

/// An archive's files. They are kept under numbers, so its names never reach the file system.
#[derive(Default)]
struct Files {
    spooled: HashMap<PathBuf, PathBuf>,
    /// `docker save` writes a repeated layer as a link.
    links: HashMap<PathBuf, PathBuf>,
}

impl Files {
    fn spool(archive: impl Read, directory: &Path) -> Result<Self> {
        let tar = decompress(archive).map_err(|cause| Error::io("cannot read it", cause))?;
        let (mut files, mut count, mut bytes) = (Self::default(), 0, 0_u64);
        for_each_entry(tar, limits::ARCHIVE_ENTRIES, |entry| {
            let name = beneath_root(&entry.path()?)?;
            let link = entry.link_name()?.unwrap_or_default().into_owned();
            bytes = bytes.saturating_add(entry.size());
            if bytes > limits::ARCHIVE_BYTES {
                let limit = limits::ARCHIVE_BYTES >> 30;
                return Err(io::Error::other(format!("the archive is larger than {limit} GiB")));
            }
            if name.as_os_str().len().max(link.as_os_str().len()) > 4096 {
                return Err(io::Error::other("the name is too long"));
            }
            match entry.header().entry_type() {
                EntryType::Symlink => {
                    let target = beneath_root(&name.parent().unwrap_or(&name).join(link))?;
                    files.links.insert(name, target);
                }
                EntryType::Link => _ = files.links.insert(name, beneath_root(&link)?),
                EntryType::Directory => {}
                _ => {
                    count += 1;
                    let path = directory.join(count.to_string());
                    copy_content(entry, File::create(&path)?)?;
                    files.spooled.insert(name, path);
                }
            }
            Ok(())
        })?;
        Ok(files)
    }

    fn find(&self, name: &Path) -> Option<&PathBuf> {
        let name = beneath_root(name).ok()?;
        self.spooled.get(self.links.get(&name).unwrap_or(&name))
    }

    fn open(&self, name: &Path) -> Result<File> {
        let missing = || Error::invalid(format!("the archive lacks {}", name.display()));
        File::open(self.find(name).ok_or_else(missing)?).at(name)
    }

    fn read(&self, name: &Path) -> Result<Vec<u8>> {
        manifest::read(self.open(name)?, &name.to_string_lossy())
    }

    fn images(&self) -> Result<Vec<Listed>> {
        let (docker, oci) = (Path::new("manifest.json"), Path::new("index.json"));
        let images: Vec<Listed> = if self.find(docker).is_some() {
            manifest::parse(&self.read(docker)?, "manifest.json")?
        } else if self.find(oci).is_some() {
            let index: Manifest = manifest::parse(&self.read(oci)?, "index.json")?;
            let entries = index.manifests.into_iter().flatten();
            let native = entries.filter(|entry| entry.suits(native_architecture()));
            native
                .take(limits::ARCHIVE_NAMES + 1)
                .map(|entry| self.oci_image(&entry))
                .collect::<Result<Vec<_>>>()?
        } else {
            return Err(Error::invalid("it has neither a manifest.json nor an index.json"));
        };
        if images.is_empty() {
            return Err(Error::invalid("it holds no image for this machine"));
        }
        let names = images.iter().map(|it| it.repo_tags.as_ref().map_or(0, Vec::len).max(1));
        if names.sum::<usize>() > limits::ARCHIVE_NAMES {
            return Err(Error::invalid(format!(
                "it names more than {} images",
                limits::ARCHIVE_NAMES
            )));
        }
        Ok(images)
    }

    fn oci_image(&self, entry: &Descriptor) -> Result<Listed> {
        let path = |digest: &Digest| Path::new("blobs/sha256").join(digest.hex());
        let checked = |digest: &Digest| {
            let bytes = self.read(&path(digest))?;
            digest.expect(&Digest::of(&bytes), "a document").and(Ok(bytes))
        };
        let (config, layers) =
            manifest::parse::<Manifest>(&checked(&entry.digest)?, "the manifest")?
                .resolve(native_architecture(), checked)?;
        checked(&config)?;
        let name = NAME_ANNOTATIONS.iter().find_map(|key| entry.annotations.as_ref()?.get(*key));
        Ok(Listed {
            config: path(&config),
            repo_tags: name.filter(|name| name.contains(['/', ':'])).map(|name| vec![name.clone()]),
            layers: Some(layers.iter().map(|layer| path(&layer.digest)).collect()),
        })
    }
}
