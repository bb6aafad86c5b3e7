//! Saves an overlay's upper directory as layers, each of which has what changed since the last.
//!
//! No file is shared by a hard link between layers, since a sandbox would see its count of links.

use std::collections::HashMap;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::FileType;

use super::content;
use super::cursor::Cursor;
use super::entry::{Entry, Facts, is_within};
use super::join::Join;
use super::list::{ListReader, ListWriter};
use super::report::Report;
use super::scan::{Scan, Seen, protect_pages};
use super::walk::{Found, OPAQUE, Walk, describe};
use super::write::Writer;
use crate::message::{Change, LayerJob};

pub fn run(job: LayerJob, report: &mut Report) -> io::Result<u64> {
    match job {
        LayerJob::Save { upper, earlier, index, layer } => {
            let earlier = earlier.as_deref().map(ListReader::open).transpose()?;
            save(&upper, earlier.unwrap_or_default(), index, Layer::new(&layer)?, report)
        }
        LayerJob::Merge { layers, count, layer } => {
            merge(&layers, count, Layer::new(&layer)?, report)
        }
        LayerJob::Diff { old, new } => diff(&old, &new, report).and(Ok(0)),
    }
}

/// A layer that is being made.
struct Layer {
    writer: Writer,
    first_names: HashMap<u64, Vec<u8>>,
    /// The last path that was given something which hides all that lower layers have beneath it.
    covered: Option<Vec<u8>>,
}

impl Layer {
    fn new(path: &Path) -> io::Result<Self> {
        std::fs::create_dir_all(path)?;
        Ok(Self { writer: Writer::new(path)?, first_names: HashMap::new(), covered: None })
    }

    fn covers(&self, path: &[u8]) -> bool {
        self.covered.as_ref().is_some_and(|covered| is_within(path, covered))
    }

    fn cover(&mut self, path: &[u8]) {
        if !self.covers(path) {
            self.covered = Some(path.to_vec());
        }
    }

    fn copy(
        &mut self,
        mut entry: Entry,
        shared_inode: Option<u64>,
        from: &mut Cursor,
        report: &mut Report,
    ) -> io::Result<()> {
        entry.same_as = shared_inode.and_then(|inode| {
            let first = self.first_names.entry(inode).or_insert_with(|| entry.path.clone());
            (*first != entry.path).then(|| first.clone())
        });
        if !entry.is_directory() {
            self.cover(&entry.path);
        }
        let content = entry.has_content().then(|| from.open(&entry.path)).transpose()?;
        self.writer.create(&entry, content, report)
    }

    fn white_out(&mut self, path: Vec<u8>, report: &mut Report) -> io::Result<()> {
        if self.covers(&path) {
            return Ok(());
        }
        self.cover(&path);
        // A whiteout's owner means nothing, so it stays whoever makes it.
        let (mode, uid, gid) = (FileType::CharacterDevice.as_raw_mode(), u32::MAX, u32::MAX);
        let facts = Facts { mode, uid, gid, ..Facts::default() };
        self.writer.create(&Entry { path, facts, ..Entry::default() }, None, report)
    }

    fn finish(mut self) -> io::Result<u64> {
        self.writer.finish().and(Ok(self.writer.bytes))
    }
}

fn save(
    upper: &Path,
    earlier: ListReader,
    index: PathBuf,
    mut layer: Layer,
    report: &mut Report,
) -> io::Result<u64> {
    let beside_index = index.parent().unwrap_or(upper).to_owned();
    let (mut scan, mut files) = (Scan::new(upper, earlier)?, Cursor::new(upper)?);
    let mut index = ListWriter::create(index)?;
    while let Some(next) = scan.next_or_gone()? {
        report.advance(0)?;
        let Seen { entry, is_unchanged, earlier, inode, has_other_names } = match next {
            Ok(seen) => seen,
            Err(gone) => {
                layer.white_out(gone.path, report)?;
                continue;
            }
        };
        index.push(entry.clone())?;
        let is_opaque = has_opacity(&entry);
        let was = earlier.as_ref().filter(|it| it.kind() == entry.kind());
        let is_known = !layer.covers(&entry.path) && (is_unchanged || was.is_some());
        let mut plain = without_overlay_marks(entry);
        match plain.kind() {
            _ if plain.path.is_empty() => layer.writer.pass(plain)?,
            FileType::Directory if is_known && is_unchanged => layer.writer.pass(plain)?,
            FileType::Directory
                if is_known && was.is_some_and(|it| has_opacity(it) == is_opaque) =>
            {
                layer.copy(plain, None, &mut files, report)?;
            }
            FileType::Directory => {
                // It hides what it hid in the upper directory, and any earlier copy of itself.
                if is_opaque || is_known {
                    plain.facts.attributes.push((OPAQUE.to_vec(), b"y".to_vec()));
                }
                layer.cover(&plain.path);
                layer.copy(plain, None, &mut files, report)?;
            }
            FileType::CharacterDevice if is_known => {}
            _ if is_known && is_unchanged => {}
            _ => layer.copy(plain, has_other_names.then_some(inode), &mut files, report)?,
        }
    }
    let bytes = layer.finish()?;
    protect_pages(&files, &beside_index)?;
    ListWriter::finish([&mut index]).and(Ok(bytes))
}

fn merge(
    layers: &[PathBuf],
    count: usize,
    mut layer: Layer,
    report: &mut Report,
) -> io::Result<u64> {
    let beneath = layers.get(count..).unwrap_or_default();
    let mut join = Join::new(Walk::of_overlay(layers)?, Walk::of_overlay(beneath)?);
    let mut sources = cursors(layers)?;
    while let Some(pair) = join.next()? {
        report.advance(0)?;
        match pair {
            (Some(found), _) if found.layer < count => {
                let source = &mut sources[found.layer];
                let entry = without_overlay_marks(describe(source, &found)?);
                match entry.path.is_empty() {
                    true => layer.writer.pass(entry)?,
                    false => layer.copy(entry, found.shared_inode(), source, report)?,
                }
            }
            (None, Some(hidden)) => layer.white_out(hidden.path, report)?,
            _ => {}
        }
    }
    rustix::fs::syncfs(layer.writer.tree.top())?;
    layer.finish()
}

fn diff(old: &[PathBuf], new: &[PathBuf], report: &mut Report) -> io::Result<()> {
    let mut join = Join::new(Walk::of_overlay(old)?, Walk::of_overlay(new)?);
    let (mut old, mut new) = (cursors(old)?, cursors(new)?);
    while let Some(pair) = join.next()? {
        report.advance(0)?;
        match pair {
            (Some(was), None) => report.change(Change::Deleted, &was.path)?,
            (None, Some(is)) => report.change(Change::Added, &is.path)?,
            (Some(was), Some(is)) if !was.path.is_empty() => {
                let (before, after) = ((&was, &mut old[was.layer]), (&is, &mut new[is.layer]));
                if !is_same(before, after, report)? {
                    report.change(Change::Changed, &is.path)?;
                }
            }
            _ => {}
        }
    }
    Ok(())
}

fn is_same(
    a: (&Found, &mut Cursor),
    b: (&Found, &mut Cursor),
    report: &mut Report,
) -> io::Result<bool> {
    if a.0.stat.st_ino == b.0.stat.st_ino {
        return Ok(true);
    }
    let (was, is) = (describe(a.1, a.0)?, describe(b.1, b.0)?);
    let (was, is) = (without_overlay_marks(was), without_overlay_marks(is));
    Ok(was.facts == is.facts
        && (!is.has_content()
            || content::is_same(
                &a.1.open(&is.path)?,
                &b.1.open(&is.path)?,
                is.facts.size,
                report,
            )?))
}

fn cursors(layers: &[PathBuf]) -> io::Result<Vec<Cursor>> {
    layers.iter().map(|layer| Cursor::new(layer)).collect()
}

fn has_opacity(entry: &Entry) -> bool {
    entry.facts.attributes.iter().any(|(name, value)| name == OPAQUE && value == b"y")
}

/// An overlay's own notes are about its own mount. It keeps a sandbox's under a doubled prefix.
fn without_overlay_marks(mut entry: Entry) -> Entry {
    entry.facts.attributes.retain(|(name, _)| {
        name.strip_prefix(b"user.overlay.").is_none_or(|rest| rest.starts_with(b"overlay."))
    });
    entry
}
