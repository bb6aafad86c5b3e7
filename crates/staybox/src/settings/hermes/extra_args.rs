//! Translates `docker_extra_args`. A flag that is not translated is refused, never dropped: it
//! may be what keeps the sandbox confined.

use std::path::Path;

use super::volume;
use crate::model::spec::{CAPABILITIES, DEFAULT_SHM_BYTES};
use crate::settings::draft::Draft;
use crate::settings::problem::{Checked, Problem, quoted};
use crate::settings::{Host, Variable, env_file, kind, mount, table, value};

type Apply = fn(&mut Draft, &str, &Host) -> Checked<()>;

enum Meaning {
    /// The value of this key of ours.
    Key(&'static str),
    /// One more item for a list.
    Item(fn(&mut Draft) -> &mut Vec<String>),
    /// A flag that stands alone, or has `=true` or `=false`.
    Switch(fn(&mut Draft, bool)),
    Other(Apply),
}

use Meaning::{Item, Key, Other, Switch};

static FLAGS: &[(&[&str], Meaning)] = &[
    (&["--network", "--net"], Key("network")),
    (&["--user", "-u"], Key("user")),
    (&["--cpus"], Key("cpus")),
    (&["--memory", "-m"], Key("memory")),
    (&["--pids-limit"], Key("pids")),
    (&["--runtime"], Key("runtime")),
    (&["--gpus"], Key("gpus")),
    (&["--security-opt"], Item(|it| &mut it.settings.spec.extras.security_options)),
    (&["--device"], Item(|it| &mut it.settings.spec.extras.devices)),
    (&["--dns"], Item(|it| &mut it.settings.spec.extras.dns_servers)),
    (&["--tmpfs"], Item(|it| &mut it.settings.spec.extras.tmpfs)),
    (&["--publish", "-p"], Item(|it| &mut it.settings.spec.extras.published_ports)),
    (&["--ulimit"], Item(|it| &mut it.settings.spec.extras.ulimits)),
    (&["--privileged"], Switch(|it, on| it.settings.spec.extras.privileged = on)),
    (&["--read-only"], Switch(|it, on| it.settings.spec.extras.read_only = on)),
    // A sandbox whose memory is limited has no swap, which is as strict as any value of this.
    (&["--memory-swap"], Other(|_, _, _| Ok(()))),
    (&["--cap-drop"], Other(drop_capability)),
    // The guest is the sandbox's init in any case.
    (&["--init"], Switch(|_, _| ())),
    (&["--volume", "-v"], Other(add_volume)),
    (&["--mount"], Other(add_mount)),
    (&["--env", "-e"], Other(add_variable)),
    (&["--env-file"], Other(add_env_file)),
    (&["--cap-add"], Other(add_capability)),
    (&["--add-host"], Other(add_host)),
    (&["--hostname", "-h"], Other(set_hostname)),
    (&["--shm-size"], Other(set_shm_size)),
];

pub(super) fn store(draft: &mut Draft, arguments: &[String], host: &Host) -> Checked<()> {
    let mut arguments = (1..).zip(arguments);
    while let Some((position, argument)) = arguments.next() {
        let (flag, attached) = split(argument);
        let Some((_, meaning)) = FLAGS.iter().find(|(names, _)| names.contains(&flag)) else {
            return Err(refusal(flag, position));
        };
        let mut text = || {
            attached.or_else(|| Some(arguments.next()?.1)).ok_or_else(|| {
                Problem::new("it has no value", "add one as the next item of the list")
            })
        };
        let mut apply = || match meaning {
            Key(name) => table::find(name)
                .map_or(Ok(()), |key| key.kind.store(draft, &text()?.into(), host, None)),
            Item(list) => kind::word(text()?).map(|item| list(draft).push(item)),
            Switch(set) => attached.map_or(Ok(true), value::boolean).map(|on| set(draft, on)),
            Other(apply) => apply(draft, text()?, host),
        };
        apply().map_err(|it| Problem::new(format!("{flag}: {}", it.what), it.hint))?;
    }
    let added = &draft.settings.spec.extras.added_capabilities;
    if draft.terminal.drops_capabilities && added.iter().any(|it| it == "ALL") {
        let what = "--cap-drop cannot take from `--cap-add ALL`";
        return Err(Problem::new(what, "add only the capabilities that are needed"));
    }
    mount::check_distinct(&draft.settings.spec.mounts)
}

/// The flag, and its value if that is in the same item: `--flag=VALUE` or `-fVALUE`.
fn split(argument: &str) -> (&str, Option<&str>) {
    if argument.starts_with("--") {
        return argument.split_once(['=', ' ']).map_or((argument, None), |(a, b)| (a, Some(b)));
    }
    match argument.split_at_checked(2) {
        Some((flag, rest)) if !rest.is_empty() => {
            (flag, Some(rest.strip_prefix(['=', ' ']).unwrap_or(rest)))
        }
        _ => (argument, None),
    }
}

fn refusal(flag: &str, position: usize) -> Problem {
    if !flag.starts_with('-') {
        let hint = "give a JSON list, with each flag and each value as one item";
        return Problem::new(format!("item {position} is neither a flag nor its value"), hint);
    }
    let known: Vec<_> = FLAGS.iter().map(|(names, _)| names[0]).collect();
    Problem::new(
        format!("staybox cannot apply {}", quoted(flag)),
        format!("remove it; these are applied: {}", known.join(" ")),
    )
}

fn add_volume(draft: &mut Draft, text: &str, host: &Host) -> Checked<()> {
    volume::parse(text, host).map(|mount| draft.settings.spec.mounts.push(mount))
}

fn add_mount(draft: &mut Draft, text: &str, host: &Host) -> Checked<()> {
    volume::parse_fields(text, host).map(|mount| draft.settings.spec.mounts.push(mount))
}

fn add_variable(draft: &mut Draft, text: &str, _: &Host) -> Checked<()> {
    let (name, value) = text.split_once('=').map_or((text, None), |(a, b)| (a, Some(b)));
    kind::check_variable(name.as_bytes(), value.unwrap_or_default().as_bytes())?;
    match value {
        Some(value) => drop(draft.env.insert(name.to_owned(), value.to_owned())),
        None => draft.forward_env.push(name.to_owned()),
    }
    Ok(())
}

fn add_env_file(draft: &mut Draft, path: &str, host: &Host) -> Checked<()> {
    let variables = env_file::read(&host.absolute(Path::new(path), None)?)
        .map_err(|error| Problem::new(error.to_string(), error.hint().unwrap_or_default()))?;
    let text = |it: std::ffi::OsString| it.to_string_lossy().into_owned();
    for variable in variables {
        match variable {
            Variable::Set(name, value) => drop(draft.env.insert(text(name), text(value))),
            Variable::Forward(name) => draft.forward_env.push(text(name)),
        }
    }
    Ok(())
}

fn add_capability(draft: &mut Draft, name: &str, _: &Host) -> Checked<()> {
    let name = kind::word(name)?.to_ascii_uppercase();
    draft.settings.spec.extras.added_capabilities.push(name.trim_start_matches("CAP_").to_owned());
    Ok(())
}

/// A sandbox starts from none, and is given the guest's and those that `--cap-add` names. As in
/// Docker, adding wins over dropping.
fn drop_capability(draft: &mut Draft, name: &str, _: &Host) -> Checked<()> {
    let name = kind::word(name)?.to_ascii_uppercase();
    let name = name.trim_start_matches("CAP_");
    if CAPABILITIES.contains(&name) {
        let what = format!("the guest needs {name} to act for the sandbox's users");
        return Err(Problem::new(what, "remove it; a `--user` other than root has no capability"));
    }
    draft.terminal.drops_capabilities = true;
    Ok(())
}

/// Docker's command takes `NAME=ADDRESS` too, but its API does not.
fn add_host(draft: &mut Draft, text: &str, _: &Host) -> Checked<()> {
    kind::word(text).map(|it| draft.settings.spec.extras.extra_hosts.push(it.replacen('=', ":", 1)))
}

fn set_hostname(draft: &mut Draft, name: &str, _: &Host) -> Checked<()> {
    kind::word(name).map(|name| draft.settings.spec.extras.hostname = Some(name))
}

fn set_shm_size(draft: &mut Draft, size: &str, _: &Host) -> Checked<()> {
    // It wins over `docker_shm_size`, and an extra wins only over the default.
    draft.settings.spec.shm_bytes = Some(DEFAULT_SHM_BYTES);
    kind::limit(size, value::size).map(|size| draft.settings.spec.extras.shm_bytes = size)
}
