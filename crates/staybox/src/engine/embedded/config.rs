//! Turns a spec into what the monitor is asked for. It is pure, and refuses what it cannot apply.

use std::collections::BTreeMap;
use std::net::IpAddr;
use std::path::{Path, PathBuf};

use staybox_monitor::api::{self, Config, Mount, Network, Source, Ulimit};

use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::platform;
use crate::model::spec::{self, CAPABILITIES, DEFAULT_NETWORK, Limits, NO_NETWORK, Spec};

const DEFAULT_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";
/// Without it the guest would start itself again, to have it. Commands do not inherit it.
const GUESTS_OWN: (&str, &str) = ("GLIBC_TUNABLES", "glibc.malloc.tcache_count=0");

/// All that the spec alone settles.
pub(super) fn of_spec(spec: &Spec) -> Result<Config> {
    refuse_what_needs_a_daemon(spec)?;
    let extras = &spec.extras;
    let volumes = spec.mounts.iter().filter(|mount| !mount.is_host_path());
    let volumes: Vec<_> = volumes.map(|mount| mount.source.clone()).collect();
    each(&volumes, volume_name, "volume name", "letters, digits, `_`, `.` and `-`")?;
    let added = extras.added_capabilities.iter().map(String::as_str);
    Ok(Config {
        network: if spec.has_rules() { Network::Redirected } else { network(&spec.network)? },
        hostname: extras.hostname.clone().unwrap_or_default(),
        mounts: extras.tmpfs.iter().map(|text| tmpfs(text)).collect(),
        extra_hosts: each(&extras.extra_hosts, extra_host, "extra host", "NAME:ADDRESS")?,
        dns_servers: each(&extras.dns_servers, |it| it.parse().ok(), "name server", "an address")?,
        ulimits: each(&extras.ulimits, ulimit, "ulimit", "NAME=SOFT[:HARD]")?,
        capabilities: CAPABILITIES.into_iter().chain(added).map(str::to_owned).collect(),
        shm_bytes: spec.shm_size(),
        limits: limits(spec.limits),
        ..Config::default()
    })
}

pub(super) fn limits(Limits { millicpus, memory_bytes, pids }: Limits) -> api::Limits {
    api::Limits { millicpus, memory_bytes, pids }
}

/// Covers the store wherever these mounts hold it. Even read-only, it would show other sandboxes'
/// files. The folders above it become mount points, which cannot be renamed to make way for a
/// false store with a monitor of the sandbox's own.
pub(super) fn hiding(store: &Path, mounts: &[spec::Mount]) -> Vec<Mount> {
    let innermost = |path: &Path| {
        mounts.iter().filter(|it| path.starts_with(&it.target)).max_by_key(|it| it.target.len())
    };
    let mut covers = Vec::new();
    for mount in mounts.iter().filter(|mount| mount.is_host_path()) {
        for folder in store.ancestors() {
            let Ok(beneath) = folder.strip_prefix(&mount.source) else { break };
            let target: PathBuf = Path::new(&mount.target).join(beneath).components().collect();
            let is_seen = innermost(&target) == Some(mount);
            if is_seen && folder == store {
                covers.push(Mount {
                    source: Source::Tmpfs(String::new()),
                    target,
                    read_only: true,
                });
            } else if is_seen && !mount.read_only && folder != Path::new(&mount.source) {
                covers.push(Mount {
                    source: Source::Host(folder.into()),
                    target,
                    read_only: false,
                });
            }
        }
    }
    covers
}

/// The image's variables, with a project's in their place.
pub(super) fn overridden(image: &[String], project: &BTreeMap<String, String>) -> Vec<String> {
    let is_kept =
        |it: &&String| !it.split_once('=').is_some_and(|(name, _)| project.contains_key(name));
    let added = project.iter().map(|(name, value)| format!("{name}={value}"));
    image.iter().filter(is_kept).cloned().chain(added).collect()
}

/// The image's variables, and those that Docker adds where it has none.
pub(super) fn environment(image: &[String], hostname: &str) -> Vec<String> {
    let usual = [("PATH", DEFAULT_PATH), ("HOSTNAME", hostname), ("HOME", "/root"), GUESTS_OWN];
    let missing = usual.into_iter().filter(|(name, _)| !sets(image, name));
    missing.map(|(name, value)| format!("{name}={value}")).chain(image.iter().cloned()).collect()
}

pub(super) fn sets(environment: &[String], name: &str) -> bool {
    environment.iter().any(|it| it.split_once('=').is_some_and(|(found, _)| found == name))
}

fn refuse_what_needs_a_daemon(spec: &Spec) -> Result<()> {
    let extras = &spec.extras;
    let is_given_anyway =
        |it: &&String| it.starts_with("no-new-privileges") && !it.ends_with("false");
    let own = platform::image_name(std::env::consts::ARCH);
    let asked = [
        ("the platform", spec.platform.as_ref().filter(|it| platform::architecture(it) != own)),
        ("the runtime", spec.runtime.as_ref()),
        ("the GPUs", spec.gpus.as_ref()),
        ("the device", extras.devices.first()),
        ("the published port", extras.published_ports.first()),
        ("the security option", extras.security_options.iter().find(|it| !is_given_anyway(it))),
    ];
    match asked.into_iter().find_map(|(what, value)| Some((what, value?))) {
        Some((what, value)) => Err(unsupported(&format!("{what} {}", printable(value)))),
        None if extras.read_only => Err(unsupported("a read-only root")),
        None if extras.privileged => Err(unsupported("a privileged container")),
        None => Ok(()),
    }
}

/// What a spec asks for that has no effect behind the gateway.
pub(super) fn ineffective(spec: &Spec) -> Option<&'static str> {
    let is_gateway = matches!(network(&spec.network), Ok(Network::Gateway));
    let names_hosts = !(spec.extras.dns_servers.is_empty() && spec.extras.extra_hosts.is_empty());
    (is_gateway && names_hosts).then_some(
        "the embedded engine's default network uses the host's name servers, and reaches no \
         private address; `--network host` does",
    )
}

fn unsupported(what: &str) -> Error {
    Error::new(ErrorKind::Unsupported, format!("the embedded engine cannot give {what}"))
        .with_hint("leave it out, or use `--engine docker` or `--engine podman`")
}

fn network(name: &str) -> Result<Network> {
    match name {
        DEFAULT_NETWORK | "default" => Ok(Network::Gateway),
        NO_NETWORK => Ok(Network::None),
        "host" => Ok(Network::Host),
        _ => Err(unsupported(&format!("the network {}", printable(name)))
            .with_hint("its networks are `bridge`, `none` and `host`")),
    }
}

fn each<T>(
    texts: &[String],
    parse: fn(&str) -> Option<T>,
    what: &str,
    form: &str,
) -> Result<Vec<T>> {
    let read = |text: &String| {
        let message = || format!("the embedded engine cannot use the {what} {text:?}");
        let bad = || Error::new(ErrorKind::InvalidInput, message());
        parse(text).ok_or_else(|| bad().with_hint(format!("it takes {form}")))
    };
    texts.iter().map(read).collect()
}

/// It becomes a directory's name.
fn volume_name(name: &str) -> Option<()> {
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it));
    (is_plain && name.starts_with(|it: char| it.is_ascii_alphanumeric())).then_some(())
}

fn tmpfs(text: &str) -> Mount {
    let (target, options) = text.split_once(':').unwrap_or((text, ""));
    Mount { source: Source::Tmpfs(options.to_owned()), target: target.into(), read_only: false }
}

fn extra_host(text: &str) -> Option<(String, IpAddr)> {
    let (name, address) = text.split_once(['=', ':'])?;
    Some((name.to_owned(), address.trim_matches(['[', ']']).parse().ok()?))
}

fn ulimit(text: &str) -> Option<Ulimit> {
    let (name, values) = text.split_once('=')?;
    let (soft, hard) = values.split_once(':').unwrap_or((values, values));
    let bound = |text: &str| if text == "-1" { Some(None) } else { text.parse().ok().map(Some) };
    Some(Ulimit { name: name.to_owned(), soft: bound(soft)?, hard: bound(hard)? })
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn config(mut spec: Value) -> Result<Config> {
        spec.as_object_mut().unwrap().entry("network").or_insert("none".into());
        of_spec(&serde_json::from_value(spec).unwrap())
    }

    #[test]
    fn dockers_options_are_applied() {
        let extras = json!({
            "ulimits": ["nofile=10:-1"],
            "extra_hosts": ["six:::1"],
            "tmpfs": ["/scratch:size=1g"],
            "added_capabilities": ["SYS_PTRACE"],
            "security_options": ["no-new-privileges:true"],
        });
        let config = config(json!({ "network": "bridge", "extras": extras })).unwrap();
        assert_eq!(config.network, Network::Gateway);
        assert_eq!(config.ulimits, [Ulimit { name: "nofile".into(), soft: Some(10), hard: None }]);
        assert_eq!(config.extra_hosts, [("six".into(), "::1".parse().unwrap())]);
        assert_eq!(config.mounts[0].source, Source::Tmpfs("size=1g".into()));
        assert_eq!(config.capabilities.last().unwrap(), "SYS_PTRACE");
    }

    #[test]
    fn what_cannot_be_applied_is_refused_by_name() {
        for (spec, named) in [
            (json!({ "runtime": "runsc" }), "runsc"),
            (json!({ "platform": "linux/s390x" }), "linux/s390x"),
            (json!({ "gpus": "all" }), "GPUs"),
            (json!({ "network": "mine" }), "network mine"),
            (json!({ "mounts": [{ "source": "../up", "target": "/a" }] }), "../up"),
            (json!({ "extras": { "privileged": true } }), "privileged"),
            (json!({ "extras": { "devices": ["/dev/kvm"] } }), "/dev/kvm"),
            (json!({ "extras": { "published_ports": ["80"] } }), "port 80"),
            (json!({ "extras": { "security_options": ["seccomp=mine.json"] } }), "mine.json"),
            (json!({ "extras": { "extra_hosts": ["a:host-gateway"] } }), "host-gateway"),
        ] {
            let error = config(spec).unwrap_err();
            assert!(error.to_string().contains(named) && error.hint().is_some(), "{error:#}");
        }
    }

    #[test]
    fn the_store_is_hidden_and_pinned_and_no_read_only_mount_is_opened_for_that() {
        let mounts = json!([
            { "source": "/home", "target": "/m" },
            { "source": "/home/a/b", "target": "/m/a/b", "read_only": true },
            { "source": "/elsewhere", "target": "/e" },
        ]);
        let mounts: Vec<spec::Mount> = serde_json::from_value(mounts).unwrap();
        let covers = hiding("/home/a/b/c/store".as_ref(), &mounts);
        let pinned = Mount {
            source: Source::Host("/home/a".into()),
            target: "/m/a".into(),
            read_only: false,
        };
        let hidden = Mount {
            source: Source::Tmpfs(String::new()),
            target: "/m/a/b/c/store".into(),
            read_only: true,
        };
        assert_eq!(covers, [pinned, hidden]);
    }

    #[test]
    fn the_images_variables_win() {
        let all = environment(&["PATH=/opt".into(), "HOMELY=1".into()], "box");
        assert_eq!(all[..2], ["HOSTNAME=box", "HOME=/root"]);
        assert_eq!(all[3..], ["PATH=/opt", "HOMELY=1"]);
    }
}
