//! The distinct values of a column in one row group.

use std::hash::BuildHasher;
use std::ops::Range;

use foldhash::fast::RandomState;
use hashbrown::HashTable;

use super::physical::Physical;

/// How many values at a time show whether a column repeats itself.
const SAMPLE_VALUES: usize = 1024;
const MOST_SAMPLES: usize = 8;
const SMALL_INTEGERS: u64 = 4096;

#[derive(Default)]
pub(super) struct Dictionary {
    /// In plain encoding, in order of first appearance.
    pub(super) values: Vec<u8>,
    /// A column uses one of the two. Most have values of eight bytes, which need less.
    words: HashTable<(u64, u32)>,
    entries: HashTable<Entry>,
    /// One more than the index of each small integer that has been seen. It spares a hash.
    small: Vec<u32>,
    hasher: RandomState,
}

struct Entry {
    /// With the length, it tells apart values of up to sixteen bytes, with no call to compare.
    ends: (u64, u64),
    start: u32,
    length: u32,
    index: u32,
}

impl Entry {
    fn range(&self) -> Range<usize> {
        self.start as usize..(self.start + self.length) as usize
    }
}

impl Dictionary {
    pub(super) fn len(&self) -> usize {
        self.words.len() + self.entries.len()
    }

    pub(super) fn memory(&self) -> usize {
        self.values.capacity()
            + self.words.allocation_size()
            + self.entries.allocation_size()
            + size_of_val(&self.small[..])
    }

    /// Appends the index of each of `values`. Those that are new are added.
    pub(super) fn index(&mut self, physical: Physical, values: &[u8], indices: &mut Vec<u32>) {
        if matches!(physical, Physical::Int64 | Physical::Double) {
            let words = values.as_chunks().0;
            if self.words.is_empty() {
                let hash = |(word, _): &(u64, u32)| self.hasher.hash_one(word);
                self.words.reserve(words.len().min(SAMPLE_VALUES), hash);
            }
            indices.extend(words.iter().map(|word| {
                let known = usize::try_from(u64::from_le_bytes(*word)).ok();
                match known.and_then(|number| self.small.get(number)) {
                    Some(next @ 1..) => next - 1,
                    _ => self.index_of_word(*word),
                }
            }));
        } else {
            indices.extend(physical.split(values).map(|value| self.index_of(value)));
        }
    }

    #[inline(always)]
    fn index_of_word(&mut self, bytes: [u8; 8]) -> u32 {
        let (word, hasher) = (u64::from_le_bytes(bytes), &self.hasher);
        let hash = hasher.hash_one(word);
        if let Some((_, index)) = self.words.find(hash, |(known, _)| *known == word) {
            return *index;
        }
        let index = self.words.len() as u32;
        self.values.extend(bytes);
        if word < SMALL_INTEGERS {
            let number = word as usize;
            self.small.resize(self.small.len().max(number + 1), 0);
            self.small[number] = index + 1;
        }
        (self.words).insert_unique(hash, (word, index), |(word, _)| hasher.hash_one(word));
        index
    }

    #[inline(always)]
    fn index_of(&mut self, value: &[u8]) -> u32 {
        let Self {
            values,
            entries,
            hasher,
            ..
        } = self;
        let ends = ends(value);
        let is_same = |entry: &Entry| {
            entry.ends == ends
                && entry.length as usize == value.len()
                && (value.len() <= 16 || values[entry.range()] == *value)
        };
        let hash = |value: &[u8], ends| match value.len() {
            ..=16 => hasher.hash_one(ends),
            _ => hasher.hash_one(value),
        };
        if let Some(entry) = entries.find(hash(value, ends), is_same) {
            return entry.index;
        }
        let index = entries.len() as u32;
        let entry = Entry {
            ends,
            start: values.len() as u32,
            length: value.len() as u32,
            index,
        };
        values.extend_from_slice(value);
        entries.insert_unique(hash(value, ends), entry, |entry| {
            hash(&values[entry.range()], entry.ends)
        });
        index
    }

    /// Whether enough of the first values are repeats for a dictionary to pay. It forgets what
    /// it held, and leaves their indices in `scratch`.
    pub(super) fn would_shorten(
        &mut self,
        physical: Physical,
        mut values: &[u8],
        scratch: &mut Vec<u32>,
    ) -> bool {
        self.values.clear();
        self.words.clear();
        self.entries.clear();
        self.small.clear();
        scratch.clear();
        // Numbers are short, so their indices save less.
        let eighths = if physical == Physical::Bytes { 7 } else { 4 };
        for _ in 0..MOST_SAMPLES {
            let sample = physical.split(values).take(SAMPLE_VALUES);
            let (sample, rest) = values.split_at(sample.map(<[u8]>::len).sum());
            self.index(physical, sample, scratch);
            if self.len() * 8 <= scratch.len() * eighths {
                return true;
            }
            // A larger sample has more repeats, but not enough if this has hardly any.
            if self.len() * 16 > scratch.len() * 15 {
                break;
            }
            values = rest;
        }
        false
    }
}

/// The first bytes and the last, which may overlap. Every value has at least four.
#[inline]
fn ends(value: &[u8]) -> (u64, u64) {
    if let (Some(first), Some(last)) = (value.first_chunk(), value.last_chunk()) {
        return (u64::from_le_bytes(*first), u64::from_le_bytes(*last));
    }
    let half = |bytes: Option<&[u8; 4]>| bytes.map_or(0, |bytes| u32::from_le_bytes(*bytes).into());
    (half(value.first_chunk()), half(value.last_chunk()))
}
