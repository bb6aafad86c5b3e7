//! The versioned JSON files in a container's directory.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Write};
use std::path::Path;

use serde::de::{DeserializeOwned, IgnoredAny};
use serde::{Deserialize, Serialize};

use super::failure::{Context, Failure, FailureKind, Result};

const VERSION: u32 = 1;

#[derive(Serialize, Deserialize)]
struct Stored<T> {
    version: u32,
    content: T,
}

/// `None` if there is no such file, and [`FailureKind::Broken`] if it is damaged.
pub(crate) fn read<T: DeserializeOwned>(path: &Path) -> Result<Option<T>> {
    let action = format_args!("read {}", path.display());
    let json = match fs::read(path) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(None),
        other => other.context(action)?,
    };
    let outer: Stored<IgnoredAny> =
        serde_json::from_slice(&json).or_fail(FailureKind::Broken, action)?;
    let content = match outer.version {
        VERSION => serde_json::from_slice::<Stored<T>>(&json).map_err(|error| error.to_string()),
        other => Err(format!("it has version {other}")),
    };
    content.map(|stored| Some(stored.content)).map_err(|cause| {
        Failure::new(FailureKind::Unsupported, format!("cannot {action}: {cause}"))
            .with_hint("a newer staybox may have written it: use that one")
    })
}

/// Replaces the file, so that a reader sees the old one or the new one.
pub(crate) fn write(path: &Path, content: &impl Serialize) -> Result<()> {
    let draft = path.with_extension(format!("{}.new", rustix::thread::gettid().as_raw_nonzero()));
    let written = encode(content).and_then(|json| fs::write(&draft, json));
    let replaced = written.and_then(|()| fs::rename(&draft, path));
    if replaced.is_err() {
        let _ = fs::remove_file(&draft);
    }
    replaced.context(format_args!("write {}", path.display()))
}

/// Writes in the block that the file already has, which a full disk allows.
pub(crate) fn overwrite(path: &Path, content: &impl Serialize) -> io::Result<()> {
    let json = encode(content)?;
    let mut file = File::options().write(true).open(path)?;
    file.write_all(&json)?;
    file.set_len(json.len() as u64)
}

fn encode(content: &impl Serialize) -> io::Result<Vec<u8>> {
    Ok(serde_json::to_vec(&Stored { version: VERSION, content })?)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::api::config::Config;

    fn read_config(json: &str) -> Result<Option<Config>, FailureKind> {
        let file = tempfile::NamedTempFile::new().unwrap();
        fs::write(&file, json).unwrap();
        read(file.path()).map_err(|failure| failure.kind)
    }

    #[test]
    fn what_a_newer_version_wrote_is_refused_rather_than_half_applied() {
        let known = Config { id: "a".into(), ..Config::default() };
        assert_eq!(read_config(r#"{"version":1,"content":{"id":"a"}}"#), Ok(Some(known)));
        for newer in [
            r#"{"version":2,"content":{"id":"a"}}"#,
            r#"{"version":1,"content":{"id":"a","allow":[]}}"#,
            r#"{"version":1,"content":{"limits":{"disk_bytes":1}}}"#,
        ] {
            assert_eq!(read_config(newer), Err(FailureKind::Unsupported), "{newer}");
        }
    }

    #[test]
    fn a_file_that_was_cut_short_is_broken() {
        for damaged in ["", r#"{"version":1,"con"#, "\0\0\0"] {
            assert_eq!(read_config(damaged), Err(FailureKind::Broken), "{damaged:?}");
        }
    }
}
