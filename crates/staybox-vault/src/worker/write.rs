//! Changes a tree, in the order of its paths.

use std::fs::File;
use std::io;
use std::path::{Path, PathBuf};

use rustix::fs::{
    AtFlags, FileType, Gid, Mode, OFlags, Timespec, Timestamps, Uid, XattrFlags, chmodat, chownat,
    fchmod, fchown, fremovexattr, fsetxattr, futimens, linkat, mkdirat, mknodat, openat, symlinkat,
    unlinkat, utimensat,
};

use super::content::{self, BLOCK};
use super::cursor::Cursor;
use super::entry::{Entry, at, is_within};
use super::report::Report;
use super::walk::{Walk, attributes};

/// A directory on the way to the latest path. It gets its mode and time once it has been filled.
struct Open {
    entry: Entry,
    exists: bool,
    needs_facts: bool,
}

pub struct Writer {
    top: PathBuf,
    pub tree: Cursor,
    /// For the first name of a file, so that `tree` keeps its place.
    pub firsts: Cursor,
    open: Vec<Open>,
    /// The space that all that it made takes.
    pub bytes: u64,
}

impl Writer {
    pub fn new(top: &Path) -> io::Result<Self> {
        let (tree, firsts) = (Cursor::new(top)?, Cursor::new(top)?);
        Ok(Self { top: top.to_owned(), tree, firsts, open: Vec::new(), bytes: 0 })
    }

    /// Goes into a directory that is there.
    pub fn enter(&mut self, entry: Entry, needs_facts: bool) -> io::Result<()> {
        self.leave_for(&entry.path)?;
        self.open.push(Open { entry, exists: true, needs_facts });
        Ok(())
    }

    /// Goes into a directory that is made only if something is put in it.
    pub fn pass(&mut self, entry: Entry) -> io::Result<()> {
        self.leave_for(&entry.path)?;
        let exists = entry.path.is_empty();
        self.open.push(Open { entry, exists, needs_facts: false });
        Ok(())
    }

    /// Makes an entry where there is none. `content` is needed if it has some, and no earlier name.
    pub fn create(
        &mut self,
        entry: &Entry,
        content: Option<File>,
        report: &mut Report,
    ) -> io::Result<()> {
        self.prepare(&entry.path)?;
        self.make(entry, content, report).map_err(|cause| at(&entry.path, cause))
    }

    /// Removes an entry, with all that it holds.
    pub fn remove(&mut self, path: &[u8], report: &mut Report) -> io::Result<()> {
        self.prepare(path)?;
        let (mut walk, mut emptied) = (Walk::of_part(&self.top, path)?, Vec::<Vec<u8>>::new());
        let mut unlink = |path: &[u8], flags| {
            let (parent, name) = self.tree.place(path)?;
            unlinkat(parent, name, flags).map_err(|cause| at(path, cause.into()))
        };
        loop {
            let next = walk.next()?;
            let is_done =
                |it: &mut Vec<u8>| next.as_ref().is_none_or(|next| !is_within(&next.path, it));
            while let Some(directory) = emptied.pop_if(is_done) {
                unlink(&directory, AtFlags::REMOVEDIR)?;
            }
            match next {
                Some(found) if found.kind() == FileType::Directory => emptied.push(found.path),
                Some(found) => unlink(&found.path, AtFlags::empty())?,
                None => return Ok(()),
            }
            report.advance(0)?;
        }
    }

    pub fn finish(&mut self) -> io::Result<()> {
        self.leave_for(&[])
    }

    fn leave_for(&mut self, path: &[u8]) -> io::Result<()> {
        while let Some(left) = self.open.pop_if(|it| !is_within(path, &it.entry.path)) {
            if left.needs_facts {
                let set =
                    self.tree.open(&left.entry.path).and_then(|it| set_facts(&it, &left.entry));
                set.map_err(|cause| at(&left.entry.path, cause))?;
            }
        }
        Ok(())
    }

    /// Makes sure of the directory that holds this path, which is about to change.
    fn prepare(&mut self, path: &[u8]) -> io::Result<()> {
        self.leave_for(path)?;
        for open in self.open.iter_mut().filter(|it| !it.exists) {
            let (parent, name) = self.tree.place(&open.entry.path)?;
            mkdirat(parent, name, Mode::RWXU)
                .map_err(|cause| at(&open.entry.path, cause.into()))?;
            (open.exists, open.needs_facts, self.bytes) = (true, true, self.bytes + BLOCK);
        }
        self.open.last_mut().into_iter().for_each(|parent| parent.needs_facts = true);
        Ok(())
    }

    fn make(
        &mut self,
        entry: &Entry,
        content: Option<File>,
        report: &mut Report,
    ) -> io::Result<()> {
        let (parent, name) = self.tree.place(&entry.path)?;
        // Its name takes some space, too.
        self.bytes += name.len() as u64;
        if let Some(first) = &entry.same_as {
            let (first_parent, first_name) = self.firsts.place(first)?;
            return Ok(linkat(first_parent, first_name, parent, name, AtFlags::empty())?);
        }
        match entry.kind() {
            FileType::Directory => {
                mkdirat(parent, name, Mode::RWXU)?;
                self.bytes += BLOCK;
                return self.enter(entry.clone(), true);
            }
            FileType::RegularFile => {
                let flags = OFlags::CREATE | OFlags::EXCL | OFlags::WRONLY | OFlags::CLOEXEC;
                let file = File::from(openat(parent, name, flags, Mode::RUSR | Mode::WUSR)?);
                if let Some(content) = content {
                    self.bytes += content::copy(&content, &file, entry.facts.size, report)?;
                }
                return set_facts(&file, entry);
            }
            FileType::Symlink => symlinkat(&entry.facts.target[..], parent, name)?,
            kind => mknodat(parent, name, kind, Mode::empty(), 0)?,
        }
        let (uid, gid) = owner(entry);
        chownat(parent, name, uid, gid, AtFlags::SYMLINK_NOFOLLOW)?;
        if entry.kind() != FileType::Symlink {
            chmodat(parent, name, Mode::from_raw_mode(entry.facts.mode), AtFlags::empty())?;
        }
        Ok(utimensat(parent, name, &times(entry), AtFlags::SYMLINK_NOFOLLOW)?)
    }
}

fn set_facts(file: &File, entry: &Entry) -> io::Result<()> {
    let (uid, gid) = owner(entry);
    fchown(file, uid, gid)?;
    // Even a new file may have inherited an access list.
    let has = attributes(file)?;
    for (name, _) in has.iter().filter(|it| !entry.facts.attributes.contains(it)) {
        fremovexattr(file, &name[..])?;
    }
    for (name, value) in entry.facts.attributes.iter().filter(|it| !has.contains(it)) {
        fsetxattr(file, &name[..], value, XattrFlags::empty())?;
    }
    // After the owner, whose change clears set-user-ID.
    fchmod(file, Mode::from_raw_mode(entry.facts.mode))?;
    Ok(futimens(file, &times(entry))?)
}

fn owner(entry: &Entry) -> (Option<Uid>, Option<Gid>) {
    let known = |id: u32| (id != u32::MAX).then_some(id);
    (known(entry.facts.uid).map(Uid::from_raw), known(entry.facts.gid).map(Gid::from_raw))
}

fn times(entry: &Entry) -> Timestamps {
    let time = Timespec { tv_sec: entry.modified.0, tv_nsec: entry.modified.1.into() };
    Timestamps { last_access: time, last_modification: time }
}
