//! Mounts in Docker's own spellings, where a bare word is a named volume.

use crate::model::spec::Mount;
use crate::settings::draft::Draft;
use crate::settings::problem::{Checked, Problem};
use crate::settings::{Host, mount, value};

/// Options that Docker takes, and that give the sandbox nothing more or less here.
const IGNORED_OPTIONS: [&str; 6] = ["z", "Z", "cached", "delegated", "consistent", "rprivate"];

pub(super) fn store(draft: &mut Draft, volumes: &[String], host: &Host) -> Checked<()> {
    let written = volumes.iter().map(|text| text.trim()).filter(|text| !text.is_empty());
    draft.settings.spec.mounts = written.map(|text| parse(text, host)).collect::<Checked<_>>()?;
    mount::check_distinct(&draft.settings.spec.mounts)
}

/// What `-v` takes: `SOURCE:PATH[:OPTION,…]`.
pub(super) fn parse(text: &str, host: &Host) -> Checked<Mount> {
    let (source, target, options) = mount::parts(text)?;
    let mut read_only = false;
    for option in options.into_iter().flat_map(|options| options.split(',')) {
        match option {
            "ro" => read_only = true,
            "rw" => {}
            _ if IGNORED_OPTIONS.contains(&option) => {}
            _ => return Err(unknown_option(option)),
        }
    }
    Ok(Mount { target, read_only, ..of_source(source, host)? })
}

/// What `--mount` takes: `type=bind,source=A,target=B[,readonly]`.
pub(super) fn parse_fields(text: &str, host: &Host) -> Checked<Mount> {
    let mut mount = Mount::default();
    for field in text.split(',') {
        match field.split_once('=').unwrap_or((field, "true")) {
            ("type", "bind" | "volume") | ("consistency", _) => {}
            ("source" | "src", source) if !source.is_empty() => {
                Mount { source: mount.source, links: mount.links, .. } = of_source(source, host)?;
            }
            ("target" | "destination" | "dst", path) => mount.target = mount::target(path)?,
            ("readonly" | "ro", on) => mount.read_only = value::boolean(on)?,
            ("type", _) => return Err(unknown_option(field)),
            // Only the name: a volume driver's options can hold a password.
            (name, _) => return Err(unknown_option(name)),
        }
    }
    if mount.source.is_empty() || mount.target.is_empty() {
        return Err(Problem::not(text, "a whole mount", "give both `source=` and `target=`"));
    }
    Ok(mount)
}

fn of_source(source: &str, host: &Host) -> Checked<Mount> {
    if mount::is_volume_name(source) {
        return Ok(Mount { source: source.to_owned(), ..Mount::default() });
    }
    mount::of_host_path(source, host, None)
}

fn unknown_option(option: &str) -> Problem {
    Problem::not(option, "a mount option that staybox can apply", "remove it")
}
