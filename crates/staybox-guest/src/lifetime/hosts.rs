//! Keeps the lines that are added to `/etc/hosts`, which an engine writes anew at each start.

use std::collections::BTreeSet;
use std::fs;
use std::io::{self, Write};
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use crate::sys::{regular, storage};

const HOSTS: &str = "/etc/hosts";
/// The first line of what is stored. The added lines follow.
const HEADER: &[u8] = b"# version 1\n";

pub struct Hosts {
    path: PathBuf,
    store: PathBuf,
    /// The lines that the engine wrote for this start.
    from_engine: BTreeSet<Vec<u8>>,
}

impl Hosts {
    /// Adds the lines that were there when the sandbox last ran.
    pub fn restore() -> Self {
        Self::restore_at(HOSTS.into(), storage::directory("etc").join("hosts"))
    }

    fn restore_at(path: PathBuf, store: PathBuf) -> Self {
        let (now, stored) = (read(&path).unwrap_or_default(), read(&store).unwrap_or_default());
        let mut from_engine: BTreeSet<_> = lines(&now).map(Vec::from).collect();
        let mut missing = Vec::new();
        for line in lines(stored.strip_prefix(HEADER).unwrap_or_default()) {
            // Not every engine writes the file anew.
            if !from_engine.remove(line) {
                missing.extend([line, b"\n"].concat());
            }
        }
        if !missing.is_empty() {
            // The file may be read-only, and the sandbox must start all the same.
            let _ = regular::append_lines(&path, &missing);
        }
        Self { path, store, from_engine }
    }

    /// Leaves to a gateway the names that the engine has given an address outside the sandbox, to which
    /// there is no route. Podman lists its host, and copies the host's own file.
    pub fn drop_unreachable(&self) {
        let Ok(text) = read(&self.path) else { return };
        let is_kept = |line: &&[u8]| !self.from_engine.contains(*line) || !leads_outside(line);
        let kept: Vec<_> = lines(&text).filter(is_kept).flat_map(|line| [line, b"\n"]).collect();
        let _ = regular::create(&self.path).and_then(|mut file| file.write_all(&kept.concat()));
    }

    /// Stores the lines that are not the engine's. If it cannot, the earlier ones stay.
    pub fn save(&self) {
        let _ = self.try_save();
    }

    fn try_save(&self) -> io::Result<()> {
        let mut added = HEADER.to_vec();
        for line in lines(&read(&self.path)?).filter(|&it| !self.from_engine.contains(it)) {
            added.extend([line, b"\n"].concat());
        }
        if added == read(&self.store).unwrap_or_else(|_| HEADER.to_vec()) {
            return Ok(());
        }
        self.store.parent().map_or(Ok(()), storage::create)?;
        let draft = self.store.with_extension("draft");
        regular::create(&draft)?.write_all(&added)?;
        fs::rename(draft, &self.store)
    }
}

fn read(path: &Path) -> io::Result<Vec<u8>> {
    regular::read(&regular::open(path)?)
}

fn leads_outside(line: &[u8]) -> bool {
    let line = String::from_utf8_lossy(line);
    let address = line.split_whitespace().next().and_then(|it| it.parse::<IpAddr>().ok());
    address.is_some_and(|it| !it.is_loopback())
}

fn lines(text: &[u8]) -> impl Iterator<Item = &[u8]> {
    text.split(|&byte| byte == b'\n').filter(|line| !line.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn behind_a_gateway_only_the_engines_outside_addresses_go() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("hosts");
        fs::write(&path, "127.0.0.1 me\n10.88.0.1\thost\n::1 me\nfd00::1 mirror\n").unwrap();
        let hosts = Hosts::restore_at(path.clone(), folder.path().join("stored"));
        regular::append_lines(&path, b"10.0.0.1 added\n").unwrap();
        hosts.drop_unreachable();
        assert_eq!(fs::read(&path).unwrap(), b"127.0.0.1 me\n::1 me\n10.0.0.1 added\n");
    }

    #[test]
    fn added_lines_come_back_once_and_the_engines_old_ones_do_not() {
        let folder = tempfile::tempdir().unwrap();
        let path = folder.path().join("hosts");
        // Gives the file as a start leaves it, and as a user then does.
        let run = |at_start: &[u8], edited: Option<&[u8]>| {
            fs::write(&path, at_start).unwrap();
            let hosts = Hosts::restore_at(path.clone(), folder.path().join("state/hosts"));
            let restored = fs::read(&path).unwrap();
            fs::write(&path, edited.unwrap_or(&restored)).unwrap();
            hosts.save();
            restored
        };
        assert_eq!(run(b"1 me\n", Some(b"8 a\r\n1 me\n9 b # \xe9")), b"1 me\n");
        let restored = b"2 me\n8 a\r\n9 b # \xe9\n";
        assert_eq!(run(b"2 me", None), restored);
        assert_eq!(run(restored, None), restored);
        assert_eq!(run(b"2 me\n", Some(b"2 me\n")), restored);
        assert_eq!(run(b"3 me\n", None), b"3 me\n");
    }
}
