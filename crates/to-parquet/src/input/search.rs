//! Finds the end of a field, sixteen bytes at a time.
//!
//! Most fields end within the first sixteen, so `memchr`, which cannot be inlined, would spend
//! longer starting than searching.

use wide::u8x16;

/// The offset of the first of `needles` from `start` on, or else the length of `bytes`.
#[inline]
pub(crate) fn find_any<const N: usize>(bytes: &[u8], start: usize, needles: [u8; N]) -> usize {
    let in_block = |block| equals_any(block, needles);
    find(bytes, start, in_block, |byte| needles.contains(&byte))
}

/// The offsets of all `needles` in order, up to the last whole 64 bytes.
pub(crate) struct Matches<'a, const N: usize> {
    bytes: &'a [u8],
    needles: [u8; N],
    /// Where the bytes that have not been searched begin.
    searched: usize,
    /// A bit for each match that is yet to be given, in the 64 bytes before that.
    pending: u64,
}

impl<'a, const N: usize> Matches<'a, N> {
    pub(crate) fn new(bytes: &'a [u8], start: usize, needles: [u8; N]) -> Self {
        Self {
            bytes,
            needles,
            searched: start,
            pending: 0,
        }
    }

    /// Leaves out the matches before `offset`, which is not before the last one given.
    #[inline(always)]
    pub(crate) fn skip_to(&mut self, offset: usize) {
        let kept = self.searched.saturating_sub(offset);
        self.pending &= !u64::MAX.unbounded_shr(kept as u32);
        self.searched = self.searched.max(offset);
    }
}

impl<const N: usize> Iterator for Matches<'_, N> {
    type Item = usize;

    #[inline(always)]
    fn next(&mut self) -> Option<usize> {
        while self.pending == 0 {
            let bytes: &[u8; 64] = self.bytes[self.searched..].first_chunk()?;
            for (index, block) in bytes.as_chunks().0.iter().enumerate() {
                let found = equals_any(u8x16::from_array(*block), self.needles).to_bitmask();
                self.pending |= u64::from(found) << (16 * index);
            }
            self.searched += 64;
        }
        let offset = self.searched - 64 + self.pending.trailing_zeros() as usize;
        self.pending &= self.pending - 1;
        Some(offset)
    }
}

#[inline(always)]
fn equals_any<const N: usize>(block: u8x16, needles: [u8; N]) -> u8x16 {
    let matches = needles.map(|needle| block.simd_eq(u8x16::splat(needle)));
    matches
        .into_iter()
        .fold(u8x16::ZERO, |all, more| all | more)
}

/// The same as [`find_any`] for the bytes that interrupt a JSON string: a quote, a backslash or a control.
#[inline]
pub(crate) fn find_in_string(bytes: &[u8], start: usize) -> usize {
    let [quote, backslash, last_control] = [b'"', b'\\', 0x1f].map(u8x16::splat);
    find(
        bytes,
        start,
        |block| {
            block.simd_eq(quote) | block.simd_eq(backslash) | block.min(last_control).simd_eq(block)
        },
        |byte| matches!(byte, b'"' | b'\\' | ..=0x1f),
    )
}

#[inline]
fn find(
    bytes: &[u8],
    mut offset: usize,
    in_block: impl Fn(u8x16) -> u8x16,
    is_match: impl Fn(u8) -> bool,
) -> usize {
    while let Some(block) = bytes[offset..].first_chunk() {
        match in_block(u8x16::from_array(*block)).to_bitmask() {
            0 => offset += block.len(),
            matches => return offset + matches.trailing_zeros() as usize,
        }
    }
    offset
        + bytes[offset..]
            .iter()
            .take_while(|byte| !is_match(**byte))
            .count()
}
