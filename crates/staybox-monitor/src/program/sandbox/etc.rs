//! The files in `/etc` that an engine writes afresh at each start.

use std::fmt::Write as _;
use std::fs::{self, File};
use std::io::{self, Write as _};
use std::path::Path;

use super::mounts::Planned;
use crate::api::failure::Context;
use crate::api::{Config, Ids, Network, Result};
use crate::program::network;
use crate::program::sys::mount::{self, NO_DEVICES, NO_EXEC, NO_SUID};

const LOOPBACK: &str = "127.0.0.1\tlocalhost\n::1\tlocalhost ip6-localhost ip6-loopback\n";

/// They are mounts, so they are no part of the sandbox's own changes to its image.
pub fn plan(config: &Config, directory: &Path) -> Result<Vec<Planned>> {
    let from_host = |name: &str| {
        let bytes =
            (config.network == Network::Host).then(|| fs::read(format!("/etc/{name}")).ok());
        bytes.flatten().map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
    };
    let files = [
        ("hostname", format!("{}\n", config.hostname)),
        ("hosts", hosts(config, from_host("hosts"))),
        ("resolv.conf", resolver(config, from_host("resolv.conf"))),
    ];
    let plan = |(name, text): (&str, String)| {
        let path = directory.join(name);
        let mount =
            write(&path, &text).and_then(|it| mount::bind(it, NO_DEVICES | NO_EXEC | NO_SUID));
        let mount = mount.context(format_args!("write {}", path.display()))?;
        Ok(Planned::new(Path::new("/etc").join(name), mount))
    };
    files.into_iter().map(plan).collect()
}

/// The sandbox may have changed the last one's owner and mode.
fn write(path: &Path, text: &str) -> io::Result<File> {
    let _ = fs::remove_file(path);
    let mut file = File::create_new(path)?;
    file.write_all(text.as_bytes())?;
    Ok(file)
}

fn hosts(config: &Config, from_host: Option<String>) -> String {
    let mut text = from_host.as_deref().unwrap_or(LOOPBACK).trim_end().to_owned();
    let _ = writeln!(text, "\n127.0.1.1\t{}", config.hostname);
    for (name, address) in &config.extra_hosts {
        let _ = writeln!(text, "{address}\t{name}");
    }
    text
}

fn resolver(config: &Config, from_host: Option<String>) -> String {
    match network::own_resolver(config.network) {
        Some(text) => text.to_owned(),
        None if config.dns_servers.is_empty() => from_host.unwrap_or_default(),
        None => config.dns_servers.iter().map(|it| format!("nameserver {it}\n")).collect(),
    }
}

/// With one id, apt would notice that it had not become its own user, and give up.
/// The root must be the sandbox's by now, with nothing mounted in it.
pub fn configure_apt(ids: Ids) {
    if ids == Ids::Single {
        let file = File::create_new("/etc/apt/apt.conf.d/00staybox");
        let _ = file.and_then(|mut file| file.write_all(b"APT::Sandbox::User \"root\";\n"));
    }
}
