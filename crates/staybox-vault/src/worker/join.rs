//! Goes through two sequences of paths side by side.

use std::cmp::Ordering;
use std::io;

use super::entry::Entry;
use super::list::ListReader;
use super::walk::{Found, Walk};

/// Gives items in the order of their paths.
pub trait Source {
    type Item;

    fn pull(&mut self) -> io::Result<Option<Self::Item>>;

    fn path(item: &Self::Item) -> &[u8];
}

/// What each has at one path.
pub type Pair<A, B> = (Option<<A as Source>::Item>, Option<<B as Source>::Item>);

pub struct Join<A: Source, B: Source> {
    sources: (A, B),
    ahead: Pair<A, B>,
}

impl<A: Source, B: Source> Join<A, B> {
    pub fn new(left: A, right: B) -> Self {
        Self { sources: (left, right), ahead: (None, None) }
    }

    /// A source is asked only now for what follows the item that it last gave.
    pub fn next(&mut self) -> io::Result<Option<Pair<A, B>>> {
        let (left, right) = &mut self.ahead;
        if left.is_none() {
            *left = self.sources.0.pull()?;
        }
        if right.is_none() {
            *right = self.sources.1.pull()?;
        }
        let order = match (&left, &right) {
            (None, None) => return Ok(None),
            (Some(left), Some(right)) => A::path(left).cmp(B::path(right)),
            _ => Ordering::Equal,
        };
        Ok(Some((left.take_if(|_| order.is_le()), right.take_if(|_| order.is_ge()))))
    }
}

impl Source for Walk {
    type Item = Found;

    fn pull(&mut self) -> io::Result<Option<Found>> {
        self.next()
    }

    fn path(item: &Found) -> &[u8] {
        &item.path
    }
}

impl Source for ListReader {
    type Item = Entry;

    fn pull(&mut self) -> io::Result<Option<Entry>> {
        self.next()
    }

    fn path(item: &Entry) -> &[u8] {
        &item.path
    }
}
