//! Options that are written as `docker run` takes them, in the form that the API takes.

use serde_json::{Value, json};
use staybox_protocol::layout::STATE_DIR;

use crate::base::error::{Error, ErrorKind, Result};
use crate::model::spec::{DEFAULT_NETWORK, Spec};

/// Adds the spec's GPUs and extras to a `HostConfig`.
pub(super) fn apply(spec: &Spec, podman: bool, host: &mut Value) -> Result<()> {
    let extras = &spec.extras;
    let devices = each(&extras.devices, device, "device", "HOST[:PATH[:PERMISSIONS]]")?;
    let gpus = each(spec.gpus.as_slice(), gpus, "`gpus`", "all, a count, or device=A,B")?;
    let request = if podman { Gpus::cdi_request } else { Gpus::request };
    host["DeviceRequests"] = gpus.iter().map(request).collect();
    host["Devices"] = devices.into();
    host["Privileged"] = extras.privileged.into();
    host["SecurityOpt"] = security_options(&extras.security_options, podman)?.into();
    host["ShmSize"] = json!(spec.shm_size());
    host["Dns"] = json!(extras.dns_servers);
    host["ExtraHosts"] = json!(extra_hosts(spec, podman));
    host["Tmpfs"] = extras.tmpfs.iter().map(|it| it.split_once(':').unwrap_or((it, ""))).collect();
    host["Ulimits"] = each(&extras.ulimits, ulimit, "ulimit", "NAME=SOFT[:HARD]")?.into();
    let form = "[[ADDRESS:]HOST_PORT:]PORT[/PROTOCOL]";
    for (port, binding) in each(&extras.published_ports, published_port, "published port", form)? {
        match &mut host["PortBindings"][port] {
            Value::Array(bindings) => bindings.push(binding),
            vacant => *vacant = json!([binding]),
        }
    }
    Ok(())
}

/// The guest's own files, and the usual places for temporary ones, are then kept in memory.
pub(super) fn make_read_only(has_mounted_guest: bool, host: &mut Value) -> Result<()> {
    if !has_mounted_guest {
        let message = "the guest cannot be copied into a container that is `--read-only`";
        return Err(Error::new(ErrorKind::Unsupported, message)
            .with_hint("remove that flag, or use a Linux engine on this machine"));
    }
    host["ReadonlyRootfs"] = true.into();
    for path in [STATE_DIR, "/run", "/tmp", "/var/tmp"] {
        let mut mounts = host["Mounts"].as_array().into_iter().flatten();
        let is_mounted = mounts.any(|mount| mount["Target"] == path);
        if !is_mounted && host["Tmpfs"][path].is_null() {
            let mode = if path.ends_with("/tmp") { "1777" } else { "755" };
            host["Tmpfs"][path] = format!("exec,mode={mode}").into();
        }
    }
    Ok(())
}

/// Docker names its host only where it runs in a virtual machine, as it does for other systems.
/// Podman always does. On a network of the user's own, the host may not be at the gateway.
fn extra_hosts(spec: &Spec, podman: bool) -> Vec<String> {
    const NAME: &str = "host.docker.internal";
    let mut hosts = spec.extras.extra_hosts.clone();
    let address = match spec.network.as_str() {
        _ if podman || !cfg!(target_os = "linux") => None,
        _ if hosts.iter().any(|it| it.split(':').next() == Some(NAME)) => None,
        DEFAULT_NETWORK => Some("host-gateway"),
        "host" => Some("127.0.0.1"),
        _ => None,
    };
    hosts.extend(address.map(|address| format!("{NAME}:{address}")));
    hosts
}

fn each<T>(
    texts: &[String],
    parse: fn(&str) -> Option<T>,
    what: &str,
    form: &str,
) -> Result<Vec<T>> {
    let refuse = |text| {
        Error::new(ErrorKind::InvalidInput, format!("bad {what}: {text:?}"))
            .with_hint(format!("write {form}"))
    };
    texts.iter().map(|text| parse(text).ok_or_else(|| refuse(text))).collect()
}

fn security_options(asked: &[String], podman: bool) -> Result<Vec<String>> {
    let mut options = Vec::new();
    for option in asked {
        options.push(match option.strip_prefix("seccomp=") {
            // Docker wants the profile itself, where Podman wants its path.
            Some(path) if !podman && !["unconfined", "builtin"].contains(&path) => {
                let profile = std::fs::read_to_string(path).map_err(|cause| {
                    Error::io(format!("cannot read the seccomp profile {path:?}"), cause)
                })?;
                format!("seccomp={profile}")
            }
            _ => option.clone(),
        });
    }
    if !options.iter().any(|option| option.starts_with("no-new-privileges")) {
        options.push("no-new-privileges".to_owned());
    }
    Ok(options)
}

enum Gpus {
    All,
    Count(u8),
    Devices(Vec<String>),
}

fn gpus(text: &str) -> Option<Gpus> {
    let text = text.trim_matches('"');
    match text.strip_prefix("device=") {
        Some("") => None,
        Some(list) => Some(Gpus::Devices(list.split(',').map(str::to_owned).collect())),
        None if text == "all" => Some(Gpus::All),
        None => text.parse().ok().map(Gpus::Count),
    }
}

impl Gpus {
    fn request(&self) -> Value {
        let mut request = match self {
            Self::All => json!({ "Count": -1 }),
            Self::Count(count) => json!({ "Count": count }),
            Self::Devices(ids) => json!({ "DeviceIDs": ids }),
        };
        request["Capabilities"] = json!([["gpu"]]);
        request
    }

    /// Podman knows GPUs by their CDI names.
    fn cdi_request(&self) -> Value {
        let names = self.names().into_iter().map(|name| format!("nvidia.com/gpu={name}"));
        json!({ "Driver": "cdi", "DeviceIDs": names.collect::<Value>() })
    }

    fn names(&self) -> Vec<String> {
        match self {
            Self::All => vec!["all".to_owned()],
            Self::Count(count) => (0..*count).map(|index| index.to_string()).collect(),
            Self::Devices(ids) => ids.clone(),
        }
    }
}

fn device(text: &str) -> Option<Value> {
    let (host, path, permissions) = match text.split(':').collect::<Vec<_>>()[..] {
        [host] => (host, host, "rwm"),
        [host, path] if path.starts_with('/') => (host, path, "rwm"),
        [host, permissions] => (host, host, permissions),
        [host, path, permissions] => (host, path, permissions),
        _ => return None,
    };
    (!host.is_empty() && permissions.chars().all(|letter| "rwm".contains(letter))).then(
        || json!({ "PathOnHost": host, "PathInContainer": path, "CgroupPermissions": permissions }),
    )
}

fn ulimit(text: &str) -> Option<Value> {
    let (name, values) = text.split_once('=')?;
    let (soft, hard) = values.split_once(':').unwrap_or((values, values));
    let (soft, hard): (i64, i64) = (soft.parse().ok()?, hard.parse().ok()?);
    Some(json!({ "Name": name, "Soft": soft, "Hard": hard }))
}

fn published_port(text: &str) -> Option<(String, Value)> {
    let (ports, protocol) = text.split_once('/').unwrap_or((text, "tcp"));
    let mut parts = ports.rsplitn(3, ':');
    let port: u16 = parts.next()?.parse().ok()?;
    let host_port = parts.next().unwrap_or_default();
    let address = parts.next().unwrap_or_default().trim_matches(['[', ']']);
    (host_port.is_empty() || host_port.parse::<u16>().is_ok()).then(|| {
        (format!("{port}/{protocol}"), json!({ "HostIp": address, "HostPort": host_port }))
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    fn host_config(spec: Value, podman: bool) -> Result<Value> {
        let mut host = json!({});
        apply(&serde_json::from_value(spec).unwrap(), podman, &mut host).map(|()| host)
    }

    #[test]
    fn gpus_are_a_device_request_for_docker_and_cdi_names_for_podman() {
        let spec = json!({ "gpus": "device=0,2" });
        let request = json!([{ "DeviceIDs": ["0", "2"], "Capabilities": [["gpu"]] }]);
        assert_eq!(host_config(spec.clone(), false).unwrap()["DeviceRequests"], request);
        let names =
            json!([{ "Driver": "cdi", "DeviceIDs": ["nvidia.com/gpu=0", "nvidia.com/gpu=2"] }]);
        assert_eq!(host_config(spec, true).unwrap()["DeviceRequests"], names);
    }

    #[test]
    fn a_port_may_be_published_more_than_once() {
        let spec = json!({ "extras": { "published_ports": ["80", "[::1]:8080:80", "53:53/udp"] } });
        let expected = json!({
            "80/tcp": [{ "HostIp": "", "HostPort": "" }, { "HostIp": "::1", "HostPort": "8080" }],
            "53/udp": [{ "HostIp": "", "HostPort": "53" }],
        });
        assert_eq!(host_config(spec, false).unwrap()["PortBindings"], expected);
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn the_host_is_named_only_where_it_can_be_reached_and_has_no_name_yet() {
        let hosts = |network: &str, given: &[&str]| {
            let spec = json!({ "network": network, "extras": { "extra_hosts": given } });
            host_config(spec, false).unwrap()["ExtraHosts"].take()
        };
        assert_eq!(hosts("bridge", &[]), json!(["host.docker.internal:host-gateway"]));
        assert_eq!(hosts("none", &[]), json!([]));
        let own = ["host.docker.internal:192.0.2.1"];
        assert_eq!(hosts("bridge", &own), json!(own));
    }

    #[test]
    fn a_bad_option_is_refused_with_its_form() {
        for (key, bad) in
            [("devices", "/dev/a:/b:x"), ("ulimits", "nofile"), ("published_ports", "x")]
        {
            let error = host_config(json!({ "extras": { key: [bad] } }), false).unwrap_err();
            assert!(error.to_string().contains(bad) && error.hint().is_some(), "{error:#}");
        }
    }
}
