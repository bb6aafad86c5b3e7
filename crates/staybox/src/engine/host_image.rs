//! The `host` image: a skeleton of a few kilobytes, with this machine's programs mounted into it
//! read-only. It needs no registry.

use std::path::Path;

use serde_json::json;
use sha2::{Digest, Sha256};

use super::archive::Archive;
use crate::base::error::Result;
use crate::model::platform;
use crate::model::spec::{HOST_IMAGE, Mount};

const REPOSITORY: &str = "localhost/staybox-host";

/// Links into `/usr` on most systems, and directories of their own on the rest.
const BESIDE_USR: [&str; 6] = ["/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32"];

/// What common programs need from `/etc`. All of it is public: no keys, accounts or passwords.
const FROM_ETC: [&str; 14] = [
    "/etc/alternatives",
    "/etc/ca-certificates",
    "/etc/crypto-policies",
    "/etc/fonts",
    "/etc/ld.so.cache",
    "/etc/mime.types",
    "/etc/os-release",
    "/etc/pki/ca-trust",
    "/etc/pki/tls/certs",
    "/etc/protocols",
    "/etc/services",
    "/etc/ssl/cert.pem",
    "/etc/ssl/certs",
    "/etc/terminfo",
];

const OWN_FILES: [(&str, &str); 3] = [
    ("etc/passwd", "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/nonexistent:/bin/false\n"),
    ("etc/group", "root:x:0:\nnogroup:x:65534:\n"),
    ("etc/nsswitch.conf", "passwd: files\ngroup: files\nhosts: files dns\n"),
];

pub(super) struct HostImage {
    /// Its tag is a hash of its content, so a changed skeleton is another image.
    pub reference: String,
    /// To be mounted read-only, each at its own path.
    shared_paths: Vec<&'static str>,
    layer: Vec<u8>,
    config: String,
}

impl HostImage {
    pub fn of_this_machine(architecture: &str) -> Result<Self> {
        let mut layer = Archive::new();
        for directory in ["etc", "home", "run", "usr", "var"] {
            layer.directory(directory, 0o755);
        }
        layer.directory("root", 0o700).directory("tmp", 0o1777).directory("var/tmp", 0o1777);
        for (path, content) in OWN_FILES {
            layer.file(path, 0o644, content.as_bytes());
        }
        let mut shared_paths = vec!["/usr"];
        for path in BESIDE_USR {
            match std::fs::read_link(path) {
                Ok(target) => _ = layer.symlink(&path[1..], &target),
                Err(_) => shared_paths.push(path),
            }
        }
        shared_paths.extend(FROM_ETC);
        shared_paths.retain(|path| Path::new(path).exists());

        let layer = layer.finish()?;
        let path = "PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
        let digest = format!("sha256:{}", hex::encode(Sha256::digest(&layer)));
        let config = json!({
            "architecture": platform::image_name(architecture),
            "os": "linux",
            "created": "1970-01-01T00:00:01Z",
            "history": [{ "created": "1970-01-01T00:00:01Z", "created_by": "staybox" }],
            "config": { "Env": [path, "LANG=C.UTF-8"] },
            "rootfs": { "type": "layers", "diff_ids": [digest] },
        })
        .to_string();
        let reference = format!("{REPOSITORY}:{}", hex::encode(&Sha256::digest(&config)[..6]));
        Ok(Self { reference, shared_paths, layer, config })
    }

    /// Those of its paths that these mounts do not cover.
    pub fn paths_beside(&self, mounts: &[Mount]) -> impl Iterator<Item = &'static str> {
        let is_free =
            |path: &&str| !mounts.iter().any(|it| Path::new(path).starts_with(&it.target));
        self.shared_paths.iter().copied().filter(is_free)
    }

    /// As `docker save` would write it.
    pub fn archive(&self) -> Result<Vec<u8>> {
        Archive::of_image(&self.reference, &self.config, &self.layer)
    }
}

/// The name by which the user knows an image.
pub(super) fn display_name(reference: String) -> String {
    match reference.split_once(':') {
        Some((REPOSITORY, _)) => HOST_IMAGE.to_owned(),
        _ => reference,
    }
}
