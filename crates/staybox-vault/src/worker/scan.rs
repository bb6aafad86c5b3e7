//! Looks at a live tree, and learns from an index of its earlier state what it need not read.
//!
//! A file is as the index says if it has the same inode and time of change at the same path, which
//! also finds out the children of a renamed directory. Two kinds of write leave that time alone:
//!
//! - One to a mapped page that is already dirty. So the tree's disk is synced as an index is made,
//!   and on a file system where that protects no page, no time is trusted.
//! - One within the same tick of the clock. So a time that is still the present is not noted.

use std::collections::HashMap;
use std::io;
use std::path::Path;
use std::time::{Duration, Instant, SystemTime, UNIX_EPOCH};

use rustix::fs::{Stat, fstatfs, syncfs};

use super::cursor::Cursor;
use super::entry::{Entry, Stamp};
use super::join::{Join, Source};
use super::list::ListReader;
use super::walk::{Found, Walk, describe};

/// ext4, XFS, Btrfs and F2FS.
const TRUSTED: [u32; 4] = [0xef53, 0x5846_5342, 0x9123_683e, 0xf2f5_2010];

/// Twice the longest tick of the clock by which the kernel stamps files.
const TICK: Duration = Duration::from_millis(20);

/// What is at one path.
pub struct Seen {
    /// With the blob that the index names, if it is unchanged.
    pub entry: Entry,
    pub is_unchanged: bool,
    /// What the index has there, if it is not unchanged.
    pub earlier: Option<Entry>,
    pub inode: u64,
    pub has_other_names: bool,
}

pub struct Scan {
    join: Join<Walk, ListReader>,
    tree: Cursor,
    clock: Clock,
    first_names: HashMap<u64, Vec<u8>>,
}

impl Scan {
    pub fn new(tree: &Path, index: ListReader) -> io::Result<Self> {
        let (join, tree) = (Join::new(Walk::of_tree(tree)?, index), Cursor::new(tree)?);
        Ok(Self { join, clock: Clock::of(&tree)?, tree, first_names: HashMap::new() })
    }

    /// The next path of the tree, or else of the index alone.
    pub fn next_or_gone(&mut self) -> io::Result<Option<Result<Seen, Entry>>> {
        Ok(match self.join.next()? {
            Some((Some(found), earlier)) => Some(Ok(self.look(found, earlier)?)),
            Some((None, gone)) => gone.map(Err),
            None => None,
        })
    }

    fn look(&mut self, found: Found, mut earlier: Option<Entry>) -> io::Result<Seen> {
        let stamp = self.clock.stamp(&found.stat);
        let unchanged = earlier.take_if(|it| stamp.is_some() && it.stamp == stamp);
        let is_unchanged = unchanged.is_some();
        let mut entry = unchanged.map_or_else(|| describe(&mut self.tree, &found), Ok)?;
        entry.stamp = stamp;
        entry.same_as = found.shared_inode().and_then(|inode| {
            let first = self.first_names.entry(inode).or_insert_with(|| found.path.clone());
            (*first != found.path).then(|| first.clone())
        });
        let (inode, has_other_names) = (found.stat.st_ino, found.shared_inode().is_some());
        Ok(Seen { entry, is_unchanged, earlier, inode, has_other_names })
    }
}

impl Source for Scan {
    type Item = Seen;

    fn pull(&mut self) -> io::Result<Option<Seen>> {
        while let Some(next) = self.next_or_gone()? {
            if let Ok(seen) = next {
                return Ok(Some(seen));
            }
        }
        Ok(None)
    }

    fn path(item: &Seen) -> &[u8] {
        &item.entry.path
    }
}

/// Gives the stamps of a tree's files, where they can be trusted.
pub struct Clock {
    is_trusted: bool,
}

impl Clock {
    pub fn of(tree: &Cursor) -> io::Result<Self> {
        Ok(Self { is_trusted: TRUSTED.contains(&(fstatfs(tree.top())?.f_type as u32)) })
    }

    pub fn stamp(&self, stat: &Stat) -> Option<Stamp> {
        let past = SystemTime::now().duration_since(UNIX_EPOCH + TICK).unwrap_or_default();
        let is_past = |it: &Stamp| it.changed < (past.as_secs() as i64, past.subsec_nanos());
        self.stamp_at_rest(stat).filter(is_past)
    }

    /// The same, for a tree that nobody writes before the [next tick](Self::await_next_tick).
    pub fn stamp_at_rest(&self, stat: &Stat) -> Option<Stamp> {
        self.is_trusted.then(|| Stamp::of(stat))
    }

    pub fn await_next_tick(last_write: Instant) {
        std::thread::sleep(TICK.saturating_sub(last_write.elapsed()));
    }
}

/// Makes the next write to any mapped page of the tree change its file's time. The index is about
/// to be synced, which is enough if it is on the same disk.
pub fn protect_pages(tree: &Cursor, beside_index: &Path) -> io::Result<()> {
    if rustix::fs::stat(beside_index)?.st_dev != rustix::fs::fstat(tree.top())?.st_dev {
        syncfs(tree.top())?;
    }
    Ok(())
}
