//! A set of blobs, at a bit for each. This is a stored format.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::entry::Blob;

#[derive(Default, Serialize, Deserialize)]
pub struct Blobs(BTreeMap<u64, Vec<u8>>);

impl Blobs {
    pub fn insert(&mut self, Blob(save, number): Blob) {
        let (bits, at) = (self.0.entry(save).or_default(), number as usize / 8);
        bits.resize(bits.len().max(at + 1), 0);
        bits[at] |= 1 << (number % 8);
    }

    pub fn contains(&self, Blob(save, number): Blob) -> bool {
        let byte = self.0.get(&save).and_then(|bits| bits.get(number as usize / 8));
        byte.is_some_and(|byte| byte & (1 << (number % 8)) != 0)
    }

    pub fn extend(&mut self, other: Self) {
        for (save, more) in other.0 {
            let bits = self.0.entry(save).or_default();
            bits.resize(bits.len().max(more.len()), 0);
            bits.iter_mut().zip(more).for_each(|(byte, more)| *byte |= more);
        }
    }

    /// How many of them this save added.
    pub fn count(&self, save: u64) -> u32 {
        self.0.get(&save).into_iter().flatten().map(|byte| byte.count_ones()).sum()
    }
}
