//! Parquet's mix of runs and bit-packing, in which levels and dictionary indices are stored.

use super::thrift::varint;

/// Values are packed in groups of this many.
const GROUP: usize = 8;

/// The bits that a value of at most `largest` needs.
pub(super) fn width(largest: u32) -> u32 {
    u32::BITS - largest.leading_zeros()
}

pub(super) fn encode<T: Copy + Eq + Into<u32>>(values: &[T], width: u32, bytes: &mut Vec<u8>) {
    // A shorter run saves less than its header costs, and leaves bytes that compress worse.
    let shortest_run = (32 / width.max(1) as usize).max(GROUP);
    let (mut unwritten, mut at) = (0, 0);
    while at < values.len() {
        let value = values[at];
        let length = run_length(&values[at..], value);
        if length >= shortest_run {
            encode_packed(&values[unwritten..at], width, bytes);
            varint(bytes, (length as u64) << 1);
            bytes.extend(&value.into().to_le_bytes()[..width.div_ceil(8) as usize]);
            unwritten = at + length;
        }
        at += if length >= shortest_run {
            length
        } else {
            GROUP
        };
    }
    encode_packed(&values[unwritten..], width, bytes);
}

/// How many of the first values are `value`. Zero if they do not fill a group.
#[inline]
fn run_length<T: Copy + Eq>(values: &[T], value: T) -> usize {
    let groups = values.as_chunks::<GROUP>().0.iter();
    let whole = GROUP * groups.take_while(|group| **group == [value; GROUP]).count();
    match whole {
        0 => 0,
        _ => {
            whole
                + values[whole..]
                    .iter()
                    .take_while(|next| **next == value)
                    .count()
        }
    }
}

/// Only the last values of a page may leave a group part empty.
fn encode_packed<T: Copy + Into<u32>>(values: &[T], width: u32, bytes: &mut Vec<u8>) {
    // Some readers unpack a whole stretch at once, and other writers' are no longer than this.
    for values in values.chunks(63 * GROUP) {
        let groups = values.len().div_ceil(GROUP);
        varint(bytes, (groups as u64) << 1 | 1);
        let end = bytes.len() + groups * width as usize;
        pack(values, width, bytes);
        bytes.resize(end, 0);
    }
}

/// Writes `width` bits of each value, least significant first.
pub(super) fn pack<T: Copy + Into<u32>>(values: &[T], width: u32, bytes: &mut Vec<u8>) {
    if width == 8 {
        return bytes.extend(values.iter().map(|value| (*value).into() as u8));
    }
    let (mut pending, mut bits) = (0u64, 0);
    for value in values {
        pending |= u64::from((*value).into()) << bits;
        bits += width;
        if bits >= 32 {
            bytes.extend((pending as u32).to_le_bytes());
            pending >>= 32;
            bits -= 32;
        }
    }
    bytes.extend_from_slice(&pending.to_le_bytes()[..bits.div_ceil(8) as usize]);
}
