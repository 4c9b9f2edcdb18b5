//! Makes pages: version 1, in plain or dictionary encoding, which every reader knows.

use std::io;

use parquet::basic::Compression;
use zstd::zstd_safe::CParameter;

use super::column::Leaf;
use super::dictionary::Dictionary;
use super::hybrid;
use super::physical::Physical;
use super::thrift::Struct;
use crate::settings::DEFAULT_ZSTD_LEVEL;

pub(super) const PLAIN: u32 = 0;
pub(super) const RLE: u32 = 3;
pub(super) const RLE_DICTIONARY: u32 = 8;
/// Texts that take more bytes than this on average, with their lengths, are prose.
const LONGEST_CODE: usize = 24;

/// A page as it lies in the file, with its header.
pub(super) struct Page {
    pub(super) bytes: Vec<u8>,
    pub(super) uncompressed_bytes: usize,
}

/// One thread's compressor and scratch space, which serve every column.
pub(super) struct Encoder {
    codec: Codec,
    body: Vec<u8>,
    compressed: Vec<u8>,
    indices: Vec<u32>,
    sample: Dictionary,
}

/// What a page holds, as far as it bears on compression.
#[derive(Clone, Copy)]
enum Content {
    /// Long texts, in which a thorough search finds about a tenth more to save.
    Prose,
    /// Short texts, in which it finds next to nothing.
    Codes,
    /// Numbers and indices. What two of them share is often no more than four bytes.
    Numbers,
}

impl Content {
    fn of(physical: Physical, bytes: usize, count: usize) -> Self {
        match physical {
            Physical::Bytes if bytes > count * LONGEST_CODE => Self::Prose,
            Physical::Bytes => Self::Codes,
            _ => Self::Numbers,
        }
    }

    /// zstd's level, and the shortest match that it looks for. Zero leaves that to the level.
    fn zstd_settings(self, level: i32) -> (i32, u32) {
        match self {
            Self::Codes if level <= DEFAULT_ZSTD_LEVEL => (1, 0),
            Self::Numbers if level <= DEFAULT_ZSTD_LEVEL => (1, 4),
            _ => (level, 0),
        }
    }
}

enum Codec {
    None,
    Snappy(Box<snap::raw::Encoder>),
    Zstd(zstd::bulk::Compressor<'static>, i32),
}

impl Encoder {
    pub(super) fn new(compression: Compression) -> io::Result<Self> {
        let codec = match compression {
            Compression::ZSTD(level) => {
                Codec::Zstd(zstd::bulk::Compressor::default(), level.compression_level())
            }
            Compression::SNAPPY => Codec::Snappy(Box::new(snap::raw::Encoder::new())),
            _ => Codec::None,
        };
        Ok(Self {
            codec,
            body: Vec::new(),
            compressed: Vec::new(),
            indices: Vec::new(),
            sample: Dictionary::default(),
        })
    }

    pub(super) fn suits_dictionary(&mut self, leaf: &Leaf) -> bool {
        leaf.physical != Physical::Boolean
            && self
                .sample
                .would_shorten(leaf.physical, &leaf.values, &mut self.indices)
    }

    pub(super) fn plain(&mut self, leaf: &Leaf) -> io::Result<Page> {
        self.start_with_levels(leaf);
        match leaf.physical {
            Physical::Boolean => hybrid::pack(&leaf.values, 1, &mut self.body),
            _ => self.body.extend_from_slice(&leaf.values),
        }
        let content = Content::of(leaf.physical, leaf.values.len(), leaf.count());
        self.data_page(leaf, PLAIN, content)
    }

    pub(super) fn indexed(&mut self, leaf: &Leaf, dictionary: &mut Dictionary) -> io::Result<Page> {
        self.start_with_levels(leaf);
        self.indices.clear();
        dictionary.index(leaf.physical, &leaf.values, &mut self.indices);
        let width = match hybrid::width(dictionary.len().saturating_sub(1) as u32) {
            // zstd sees bytes, so it saves more than this adds once no index straddles them.
            width @ (..=8 | 13..=16) if matches!(self.codec, Codec::Zstd(..)) => {
                width.next_power_of_two()
            }
            width => width.max(1),
        };
        self.body.push(width as u8);
        hybrid::encode(&self.indices, width, &mut self.body);
        self.data_page(leaf, RLE_DICTIONARY, Content::Numbers)
    }

    pub(super) fn dictionary(
        &mut self,
        physical: Physical,
        dictionary: &Dictionary,
    ) -> io::Result<Page> {
        const DICTIONARY_PAGE: u32 = 2;
        self.body.clone_from(&dictionary.values);
        let content = Content::of(physical, self.body.len(), dictionary.len());
        self.page(DICTIONARY_PAGE, content, |header| {
            header.nested(7, |page| {
                page.i32(1, dictionary.len() as u32);
                page.i32(2, PLAIN);
            });
        })
    }

    fn start_with_levels(&mut self, leaf: &Leaf) {
        self.body.clear();
        for (levels, deepest) in [
            (&leaf.repetitions, leaf.deepest.repetition),
            (&leaf.definitions, leaf.deepest.definition),
        ] {
            if deepest > 0 {
                let start = self.body.len() + 4;
                self.body.resize(start, 0);
                hybrid::encode(levels, hybrid::width(deepest.into()), &mut self.body);
                let length = (self.body.len() - start) as u32;
                self.body[start - 4..start].copy_from_slice(&length.to_le_bytes());
            }
        }
    }

    fn data_page(&mut self, leaf: &Leaf, encoding: u32, content: Content) -> io::Result<Page> {
        const DATA_PAGE: u32 = 0;
        self.page(DATA_PAGE, content, |header| {
            header.nested(5, |page| {
                page.i32(1, leaf.definitions.len() as u32);
                page.i32(2, encoding);
                page.i32(3, RLE);
                page.i32(4, RLE);
            });
        })
    }

    /// The limits on a record keep a page far below the 2 GiB that its header can describe.
    fn page(
        &mut self,
        kind: u32,
        content: Content,
        details: impl FnOnce(&mut Struct<'_>),
    ) -> io::Result<Page> {
        let Self {
            body, compressed, ..
        } = self;
        let stored = match &mut self.codec {
            Codec::None => &body[..],
            Codec::Snappy(snappy) => {
                compressed.resize(snap::raw::max_compress_len(body.len()), 0);
                let length = snappy.compress(body, compressed)?;
                &compressed[..length]
            }
            Codec::Zstd(zstd, level) => {
                let (level, shortest_match) = content.zstd_settings(*level);
                zstd.set_compression_level(level)?;
                zstd.set_parameter(CParameter::MinMatch(shortest_match))?;
                compressed.clear();
                compressed.reserve(zstd::zstd_safe::compress_bound(body.len()));
                zstd.compress_to_buffer(body, compressed)?;
                compressed
            }
        };
        let mut bytes = Vec::with_capacity(32 + stored.len());
        Struct::write(&mut bytes, |header| {
            header.i32(1, kind);
            header.i32(2, body.len() as u32);
            header.i32(3, stored.len() as u32);
            details(header);
        });
        let uncompressed_bytes = bytes.len() + body.len();
        bytes.extend_from_slice(stored);
        Ok(Page {
            bytes,
            uncompressed_bytes,
        })
    }
}
