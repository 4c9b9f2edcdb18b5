//! Memory that is really given back when it is dropped.

use std::io;

use memmap2::MmapMut;

/// Allocators keep freed blocks for a while, which for large ones doubles the memory in use.
const SMALLEST_MAPPED: usize = 256 << 10;

#[derive(Debug)]
pub(crate) enum Buffer {
    Heap(Vec<u8>),
    Mapped {
        map: MmapMut,
        len: usize,
        capacity: usize,
    },
}

impl Buffer {
    pub(crate) const EMPTY: Self = Self::Heap(Vec::new());

    /// Raises its capacity to `bytes`. Later it can grow up to `most` without being copied: pages
    /// that are mapped and never touched take no memory.
    pub(crate) fn grow(&mut self, bytes: usize, most: usize) -> io::Result<()> {
        match self {
            Self::Heap(heap) if bytes < SMALLEST_MAPPED => heap.reserve_exact(bytes - heap.len()),
            Self::Mapped { map, capacity, .. } if bytes <= map.len() => *capacity = bytes,
            _ => {
                let map = MmapMut::map_anon(most)?;
                // A huge page would take more than the capacity.
                #[cfg(target_os = "linux")]
                map.advise(memmap2::Advice::NoHugePage).ok();
                let mut larger = Self::Mapped {
                    map,
                    len: 0,
                    capacity: bytes,
                };
                larger.append(self.as_ref());
                *self = larger;
            }
        }
        Ok(())
    }

    pub(crate) fn capacity(&self) -> usize {
        match self {
            Self::Heap(bytes) => bytes.capacity(),
            Self::Mapped { capacity, .. } => *capacity,
        }
    }

    /// The caller has made sure that they fit.
    pub(crate) fn append(&mut self, more: &[u8]) {
        match self {
            Self::Heap(bytes) => bytes.extend_from_slice(more),
            Self::Mapped { map, len, .. } => {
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
            Self::Mapped { map, len, .. } => &map[..*len],
        }
    }
}
