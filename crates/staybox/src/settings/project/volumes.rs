//! The mounts that a file asks for, in Compose's two spellings and in that of `docker --mount`.

use std::path::Path;

use serde_json::Value;

use super::reader::{Reader, entries, outside, shown, unsupported_part};
use crate::model::spec::{Mount, MountOrigin};
use crate::settings::problem::{Checked, Problem, quoted};
use crate::settings::{mount, value};

/// Where dev containers keep their projects.
pub(super) const WORKSPACES: &str = "/workspaces";

#[derive(Default)]
struct Volume {
    is_bind: bool,
    source: String,
    target: String,
    read_only: bool,
}

/// `[SOURCE:]TARGET[:OPTIONS]`, or a table.
pub(super) fn short(reader: &mut Reader<'_>, given: &Value) -> Checked<()> {
    if given.is_object() {
        return long(reader, given);
    }
    let text = reader.text(given)?;
    let (source, target, options) = match text.contains(":/") {
        true => mount::parts(&text)?,
        false => ("", text.clone(), None),
    };
    let is_bind = source.starts_with(['.', '/', '~']);
    let mut volume = Volume { is_bind, source: source.to_owned(), target, read_only: false };
    for option in options.into_iter().flat_map(|options| options.split(',')) {
        match option {
            "ro" => volume.read_only = true,
            "rw" | "cached" | "delegated" | "consistent" | "z" | "Z" | "nocopy" => {}
            _ => return unsupported_part(option),
        }
    }
    add(reader, volume)
}

/// `type=bind,source=…,target=…`, or a table.
pub(super) fn long(reader: &mut Reader<'_>, given: &Value) -> Checked<()> {
    let mut fields = Vec::new();
    if let Some(table) = given.as_object() {
        // `bind` and `volume` hold hints for the engine.
        for (name, value) in entries(table).filter(|it| !["bind", "volume"].contains(&it.0)) {
            fields.push((name.to_owned(), reader.text(value)?));
        }
    } else {
        for field in value::scalar(given)?.split(',') {
            let (name, value) = field.split_once('=').unwrap_or((field, "true"));
            fields.push((name.trim().to_ascii_lowercase(), reader.text(&value.into())?));
        }
    }
    let mut volume = Volume::default();
    for (name, value) in fields {
        match name.as_str() {
            "type" => volume.is_bind = value == "bind",
            "source" | "src" => volume.source = value,
            "target" | "destination" | "dst" => volume.target = value,
            "read_only" | "readonly" | "ro" => volume.read_only = value::boolean(&value)?,
            "consistency" => {}
            _ => return unsupported_part(&name),
        }
    }
    add(reader, volume)
}

fn add(reader: &mut Reader<'_>, volume: Volume) -> Checked<()> {
    let (mut target, read_only) = (mount::target(&volume.target)?, volume.read_only);
    let given = &reader.grants.spec.mounts;
    // Whatever the user has put there takes its place.
    if let Some(own) = given.iter().find(|it| it.target == target) {
        return match read_only && !own.read_only {
            true => Err(Problem::new(format!("{} is mounted writable", quoted(&target)), "")),
            false => Ok(()),
        };
    }
    if !volume.is_bind {
        let what =
            format!("{} is a volume, and only folders and files are mounted", quoted(&target));
        return Err(Problem::new(what, ""));
    }
    let mut source = reader.resolve(volume.source.as_ref());
    // The templates mount the project's parent only so that the project has its own name.
    if reader.found.is_dev_container
        && target == WORKSPACES
        && reader.root.parent() == Some(&source)
        && let Some(name) = reader.root.file_name()
    {
        (source, target) = (reader.root.clone(), format!("{WORKSPACES}/{}", name.display()));
    }
    let origin = MountOrigin::File;
    let source = mount::path_text(source)?;
    let new = Mount { source, target, read_only, origin, incidental: true, ..Mount::default() };
    check_granted(reader, &new)?;
    reader.found.mounts.retain(|it| it.target != new.target);
    reader.found.mounts.push(new);
    Ok(())
}

fn check_granted(reader: &Reader<'_>, new: &Mount) -> Checked<()> {
    let source = Path::new(&new.source);
    let given = reader.grants.spec.mounts.iter().filter(|it| source.starts_with(&it.source));
    match given.max_by_key(|it| (it.source.len(), !it.read_only)) {
        Some(own) if own.read_only && !new.read_only => {
            Err(Problem::new(format!("{} is only granted for reading", shown(source)), ""))
        }
        Some(_) => Ok(()),
        None if source.starts_with(&reader.root)
            && !reader.grants.home.starts_with(&reader.root) =>
        {
            Ok(())
        }
        None => Err(outside(source, &new.to_flag())),
    }
}
