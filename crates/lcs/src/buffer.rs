//! Memory of a fixed capacity, which is really given back when it is dropped.

use std::io;

use memmap2::MmapMut;

/// Allocators keep freed blocks for a while, which for large ones doubles the memory in use.
const SMALLEST_MAPPED: usize = 256 << 10;

#[derive(Debug)]
pub(crate) enum Buffer {
    Heap(Vec<u8>),
    Mapped { map: MmapMut, len: usize },
}

impl Buffer {
    pub(crate) const EMPTY: Self = Self::Heap(Vec::new());

    pub(crate) fn with_capacity(capacity: usize) -> io::Result<Self> {
        if capacity < SMALLEST_MAPPED {
            return Ok(Self::Heap(Vec::with_capacity(capacity)));
        }
        MmapMut::map_anon(capacity).map(|map| Self::Mapped { map, len: 0 })
    }

    pub(crate) fn capacity(&self) -> usize {
        match self {
            Self::Heap(bytes) => bytes.capacity(),
            Self::Mapped { map, .. } => map.len(),
        }
    }

    /// The caller has made sure that they fit.
    pub(crate) fn append(&mut self, more: &[u8]) {
        match self {
            Self::Heap(bytes) => bytes.extend_from_slice(more),
            Self::Mapped { map, len } => {
                map[*len..][..more.len()].copy_from_slice(more);
                *len += more.len();
            }
        }
    }
}

impl AsRef<[u8]> for Buffer {
    fn as_ref(&self) -> &[u8] {
        match self {
            Self::Heap(bytes) => bytes,
            Self::Mapped { map, len } => &map[..*len],
        }
    }
}
