//! The saved states of one tree. This is a stored format.
//!
//! ```text
//! 1/
//!     index               the tree as it was last saved or restored. It only saves work
//!     lists/<id>          the entries of a saved state
//!     uses/<id>           the blobs that it needs
//!     blobs/<id>/<n>      the contents that it added. They never change
//!     counts/<id>         a symlink that tells how many of those are left
//! ```
//!
//! A state exists once its list does. Its `uses` is made first and deleted last, and so tells `keep`
//! that a kill has left something to delete.

use std::collections::HashMap;
use std::fs::{self, DirBuilder, File};
use std::io;
use std::os::unix::fs::{DirBuilderExt, symlink};
use std::path::{Path, PathBuf};
use std::time::Instant;

use super::blobs::Blobs;
use super::content;
use super::cursor::Cursor;
use super::entry::{Blob, Entry, at};
use super::join::{Join, Source};
use super::list::{ListReader, ListWriter};
use super::report::Report;
use super::scan::{Clock, Scan, Seen, protect_pages};
use super::write::Writer;
use crate::message::{Change, decode};

const PARTS: [&str; 4] = ["lists", "uses", "blobs", "counts"];

pub struct Vault<'a>(pub &'a Path);

impl Vault<'_> {
    pub fn save(&self, tree: &Path, id: u64, report: &mut Report) -> io::Result<u64> {
        let make = |path| DirBuilder::new().recursive(true).mode(0o700).create(path);
        PARTS.iter().try_for_each(|it| make(self.part(it)))?;
        File::create(self.file("uses", id))?;
        make(self.file("blobs", id))?;
        let (mut scan, mut files) = (self.scan(tree)?, Cursor::new(tree)?);
        let (states, mut all_held) = (self.states()?, None);
        // As a rule the state that added a blob is still there, and no other need be read.
        let mut is_held = |blob: Blob| match &all_held {
            _ if states.contains(&blob.0) => io::Result::Ok(true),
            Some(all) => Ok(Blobs::contains(all, blob)),
            None => Ok(all_held.insert(self.held()?).contains(blob)),
        };
        let mut list = ListWriter::create(self.file("lists", id))?;
        let mut index = ListWriter::create(self.part("index"))?;
        let (mut uses, mut count, mut bytes) = (Blobs::default(), 0, 0);
        let mut by_inode = HashMap::new();
        while let Some(mut seen) = scan.pull()? {
            report.advance(0)?;
            let mut store = |seen: &Seen| {
                let known = seen.entry.blob.or(seen.earlier.as_ref().and_then(|it| it.blob));
                if let Some(blob) = known
                    && is_held(blob)?
                    && self.holds(seen, blob, &mut files, report)?
                {
                    return Ok(blob);
                }
                let (from, blob) = (files.open(&seen.entry.path)?, Blob(id, count));
                let to = File::create_new(self.blob(blob))?;
                bytes += content::copy(&from, &to, seen.entry.facts.size, report)?;
                count += 1;
                Ok(blob)
            };
            if seen.entry.has_content() {
                let first = seen.entry.same_as.as_ref().and(by_inode.get(&seen.inode).copied());
                let blob = first.map_or_else(|| store(&seen), Ok);
                let blob = blob.map_err(|cause| at(&seen.entry.path, cause))?;
                by_inode.extend(seen.has_other_names.then_some((seen.inode, blob)));
                uses.insert(blob);
                seen.entry.blob = Some(blob);
            }
            list.push(Entry { stamp: None, ..seen.entry.clone() })?;
            index.push(seen.entry)?;
        }
        fs::write(self.file("uses", id), postcard::to_stdvec(&uses).map_err(io::Error::other)?)?;
        symlink(count.to_string(), self.file("counts", id))?;
        protect_pages(&files, self.0)?;
        ListWriter::finish([&mut list, &mut index])?;
        Ok(bytes + fs::metadata(self.file("lists", id))?.len())
    }

    pub fn restore(
        &self,
        tree: &Path,
        id: u64,
        is_borrowed: bool,
        report: &mut Report,
    ) -> io::Result<()> {
        let scan =
            if is_borrowed { Scan::new(tree, ListReader::default()) } else { self.scan(tree) };
        let (mut join, mut writer) = (Join::new(scan?, self.list(id)?), Writer::new(tree)?);
        let (clock, mut last_write) = (Clock::of(&writer.tree)?, Instant::now());
        let mut index =
            (!is_borrowed).then(|| ListWriter::create(self.part("index"))).transpose()?;
        while let Some((seen, wanted)) = join.next()? {
            report.advance(0)?;
            let Some(mut wanted) = wanted else {
                seen.map_or(Ok(()), |extra| writer.remove(&extra.entry.path, report))?;
                continue;
            };
            match seen {
                Some(Seen { entry: has, .. }) if has.is_directory() && wanted.is_directory() => {
                    let differs = (&has.facts, has.modified) != (&wanted.facts, wanted.modified);
                    writer.enter(wanted.clone(), differs)?;
                }
                Some(seen) if self.is_in_place(&seen, &wanted, &mut writer, report)? => {
                    wanted.stamp = seen.entry.stamp;
                }
                other => {
                    other.map_or(Ok(()), |_| writer.remove(&wanted.path, report))?;
                    let blob = wanted.blob.filter(|_| wanted.same_as.is_none());
                    let content = blob.map(|it| File::open(self.blob(it))).transpose()?;
                    writer.create(&wanted, content, report)?;
                    if index.is_some() && !wanted.is_directory() {
                        wanted.stamp = clock.stamp_at_rest(&writer.tree.stat(&wanted.path)?);
                        last_write = Instant::now();
                    }
                }
            }
            index.iter_mut().try_for_each(|index| index.push(wanted.clone()))?;
        }
        writer.finish()?;
        let Some(mut index) = index else { return Ok(()) };
        ListWriter::finish([&mut index]).map(|()| Clock::await_next_tick(last_write))
    }

    pub fn diff(&self, tree: &Path, id: u64, report: &mut Report) -> io::Result<()> {
        let (mut join, mut files) =
            (Join::new(self.scan(tree)?, self.list(id)?), Cursor::new(tree)?);
        while let Some(pair) = join.next()? {
            report.advance(0)?;
            match pair {
                (Some(seen), None) => report.change(Change::Added, &seen.entry.path)?,
                (None, Some(saved)) => report.change(Change::Deleted, &saved.path)?,
                (Some(seen), Some(saved))
                    if !self.is_same(&seen, &saved, &mut files, report)? =>
                {
                    report.change(Change::Changed, &saved.path)?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// It needs no free space.
    pub fn keep(&self, ids: &[u64], report: &mut Report) -> io::Result<()> {
        let others = |part| {
            let mut all = self.files(part)?;
            all.retain(|(_, id)| id.is_none_or(|id| !ids.contains(&id)));
            io::Result::Ok(all)
        };
        let unwanted = others("uses")?;
        if unwanted.is_empty() {
            return Ok(());
        }
        // The list goes first: without it there is no state.
        others("lists")?.iter().try_for_each(|(path, _)| fs::remove_file(path))?;
        self.delete_unused_blobs(report)?;
        unwanted.iter().try_for_each(|(path, _)| fs::remove_file(path))
    }

    fn delete_unused_blobs(&self, report: &mut Report) -> io::Result<()> {
        let held = self.held()?;
        for (directory, save) in self.files("blobs")? {
            let Some(save) = save else { continue };
            let (left, count_file) = (held.count(save), self.file("counts", save));
            if left > 0
                && fs::read_link(&count_file).is_ok_and(|it| it == Path::new(&left.to_string()))
            {
                continue;
            }
            let _ = fs::remove_file(&count_file);
            for listed in fs::read_dir(&directory)? {
                let listed = listed?;
                let number = listed.file_name().to_str().and_then(|name| name.parse().ok());
                if number.is_none_or(|number| !held.contains(Blob(save, number))) {
                    fs::remove_file(listed.path())?;
                }
                report.advance(0)?;
            }
            match left {
                0 => fs::remove_dir(&directory)?,
                _ => _ = symlink(left.to_string(), count_file),
            }
        }
        Ok(())
    }

    /// Whether what was seen can stay. A file's names must be joined, or apart, as they are wanted.
    fn is_in_place(
        &self,
        seen: &Seen,
        wanted: &Entry,
        writer: &mut Writer,
        report: &mut Report,
    ) -> io::Result<bool> {
        match &wanted.same_as {
            Some(first) => Ok(writer.firsts.stat(first)?.st_ino == seen.inode),
            None => Ok(seen.entry.same_as.is_none()
                && seen.entry.modified == wanted.modified
                && self.is_same(seen, wanted, &mut writer.tree, report)?),
        }
    }

    fn is_same(
        &self,
        seen: &Seen,
        saved: &Entry,
        tree: &mut Cursor,
        report: &mut Report,
    ) -> io::Result<bool> {
        Ok(seen.entry.facts == saved.facts
            && saved.blob.map_or(Ok(true), |blob| self.holds(seen, blob, tree, report))?)
    }

    /// Whether this blob is the content of what was seen.
    fn holds(
        &self,
        seen: &Seen,
        blob: Blob,
        tree: &mut Cursor,
        report: &mut Report,
    ) -> io::Result<bool> {
        if seen.entry.blob == Some(blob) {
            return Ok(true);
        }
        let (saved, size) = (File::open(self.blob(blob))?, seen.entry.facts.size);
        Ok(saved.metadata()?.len() == size
            && content::is_same(&tree.open(&seen.entry.path)?, &saved, size, report)?)
    }

    fn scan(&self, tree: &Path) -> io::Result<Scan> {
        Scan::new(tree, ListReader::open(&self.part("index")).unwrap_or_default())
    }

    fn list(&self, id: u64) -> io::Result<ListReader> {
        ListReader::open(&self.file("lists", id))
            .map_err(|cause| io::Error::other(format!("the snapshot's list of files: {cause}")))
    }

    /// The blobs of all states. The index may name others, which are gone.
    fn held(&self) -> io::Result<Blobs> {
        let mut all = Blobs::default();
        for id in self.states()? {
            all.extend(decode(&fs::read(self.file("uses", id))?)?);
        }
        Ok(all)
    }

    fn states(&self) -> io::Result<Vec<u64>> {
        Ok(self.files("lists")?.into_iter().filter_map(|(_, id)| id).collect())
    }

    /// The files of a part, each with the id that is its name.
    fn files(&self, part: &str) -> io::Result<Vec<(PathBuf, Option<u64>)>> {
        let with_id = |listed: fs::DirEntry| {
            let id = listed.file_name().to_str().and_then(|it| u64::from_str_radix(it, 16).ok());
            (listed.path(), id)
        };
        match fs::read_dir(self.part(part)) {
            Err(cause) if cause.kind() == io::ErrorKind::NotFound => Ok(Vec::new()),
            listing => listing?.map(|listed| listed.map(with_id)).collect(),
        }
    }

    fn part(&self, name: &str) -> PathBuf {
        self.0.join("1").join(name)
    }

    fn file(&self, part: &str, id: u64) -> PathBuf {
        self.part(part).join(format!("{id:012x}"))
    }

    fn blob(&self, Blob(save, number): Blob) -> PathBuf {
        self.file("blobs", save).join(number.to_string())
    }
}
