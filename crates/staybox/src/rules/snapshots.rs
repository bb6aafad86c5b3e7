//! Pure: which snapshots a user sees, what they are called, and which can go.

use crate::base::error::{Error, ErrorKind, Result, printable};
use crate::model::snapshot::{BEFORE_RESTORE, Origin, Saved};

const MAX_NAME_BYTES: usize = 64;
const USUAL_PREFIX: &str = "snapshot-";

/// Those that have a name, from the oldest.
pub(crate) fn named(all: &[Saved]) -> Vec<&Saved> {
    let mut named: Vec<_> =
        all.iter().filter(|it| !it.is_draft && it.record.is_understood()).collect();
    named.sort_by_key(|it| std::cmp::Reverse((it.record.created, it.record.id)));
    let mut taken = std::collections::HashSet::new();
    named.retain(|it| taken.insert(&it.record.name));
    named.reverse();
    named
}

/// The one with this name, or else the latest that was asked for.
pub(crate) fn choose<'a>(all: &'a [Saved], name: Option<&str>) -> Result<&'a Saved> {
    let is_meant =
        |it: &&Saved| name.map_or(it.record.name != BEFORE_RESTORE, |name| it.record.name == name);
    named(all).into_iter().rfind(is_meant).ok_or_else(|| match name {
        Some(name) => {
            Error::new(ErrorKind::NotFound, format!("the task has no snapshot {}", printable(name)))
                .with_hint("`staybox snapshot ls` lists those that it has")
        }
        None => Error::new(ErrorKind::NotFound, "the task has no snapshot")
            .with_hint("`staybox snapshot save` makes one"),
    })
}

pub(crate) fn check_name(name: &str) -> Result<()> {
    let is_plain = name.chars().all(|it| it.is_ascii_alphanumeric() || "_.-".contains(it));
    let hint = match name {
        BEFORE_RESTORE => "that name is for what a restore replaces, so choose another",
        _ if is_plain && (1..=MAX_NAME_BYTES).contains(&name.len()) && !name.starts_with('-') => {
            return Ok(());
        }
        _ => "use 1 to 64 letters, digits, `_`, `.` and `-`, and no `-` at the start",
    };
    let shown: String = name.chars().take(2 * MAX_NAME_BYTES).collect();
    Err(Error::new(ErrorKind::InvalidInput, format!("a snapshot cannot be called {shown:?}"))
        .with_hint(hint))
}

/// The name that was asked for, if it is free, or else the next in the usual series.
pub(crate) fn new_name(all: &[Saved], asked: Option<&str>) -> Result<String> {
    let mut names = named(all).into_iter().map(|it| it.record.name.as_str());
    let Some(asked) = asked else {
        let numbers = names.filter_map(|name| name.strip_prefix(USUAL_PREFIX)?.parse::<u64>().ok());
        return Ok(format!("{USUAL_PREFIX}{}", u128::from(numbers.max().unwrap_or(0)) + 1));
    };
    if names.any(|name| name == asked) {
        return Err(Error::new(
            ErrorKind::InvalidInput,
            format!("the task has a snapshot {asked} already"),
        )
        .with_hint(format!("choose another name, or `staybox snapshot rm {asked}` first")));
    }
    Ok(asked.to_owned())
}

/// Those that nothing needs. `unfinished` is the origin of a container that has yet to start: until
/// it has, the restore may be undone, and an earlier `before-restore` get its name back.
pub(crate) fn unneeded<'a>(all: &'a [Saved], unfinished: Option<&Origin>) -> Vec<&'a Saved> {
    let named: std::collections::HashSet<_> = named(all).iter().map(|it| it.record.id).collect();
    let is_needed = |it: &Saved| {
        let id = it.record.id;
        named.contains(&id)
            || !it.record.is_understood()
            || unfinished
                .is_some_and(|new| !it.is_draft || new.snapshot == id || new.undo == Some(id))
    };
    all.iter().filter(|it| !is_needed(it)).collect()
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::*;
    use crate::model::snapshot::SnapshotRecord;

    /// Each has its place in the list for its id and its time. A draft's name ends with `?`.
    fn saved(names: &[&str]) -> Vec<Saved> {
        let one = |(id, name): (u64, &&str)| {
            let created = Timestamp::from_second(id as i64).unwrap();
            let record =
                SnapshotRecord::new(id, name.trim_end_matches('?'), &Default::default(), created);
            Saved { record, is_draft: name.ends_with('?'), system_bytes: 0 }
        };
        (0..).zip(names).map(one).collect()
    }

    fn ids(chosen: Vec<&Saved>) -> Vec<u64> {
        chosen.iter().map(|it| it.record.id).collect()
    }

    #[test]
    fn an_earlier_before_restore_goes_only_once_the_restore_is_over() {
        let all = saved(&["a", "before-restore", "before-restore", "?", "before-restore?"]);
        assert_eq!(ids(named(&all)), [0, 2]);
        assert_eq!(ids(unneeded(&all, None)), [1, 3, 4]);
        assert_eq!(ids(unneeded(&all, Some(&Origin { undo: Some(4), ..Origin::default() }))), [3]);
        assert_eq!(choose(&all, None).unwrap().record.id, 0);
        assert_eq!(choose(&all, Some("before-restore")).unwrap().record.id, 2);
    }

    #[test]
    fn a_later_releases_snapshot_is_neither_shown_nor_deleted() {
        let mut all = saved(&["a?", "b"]);
        all.iter_mut().for_each(|it| it.record.version += 1);
        assert!(named(&all).is_empty() && unneeded(&all, None).is_empty());
    }

    #[test]
    fn a_name_is_plain_and_new() {
        let all = saved(&["snapshot-9", "snapshot-2", "mine", "draft?"]);
        assert_eq!(new_name(&all, None).unwrap(), "snapshot-10");
        assert!(new_name(&all, Some("mine")).is_err() && new_name(&all, Some("draft")).is_ok());
        for bad in ["", "a b", "../a", "-a", "é", "before-restore", &"a".repeat(65)] {
            assert!(check_name(bad).unwrap_err().hint().is_some(), "{bad}");
        }
    }
}
