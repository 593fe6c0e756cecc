//! Which bytes of a task's file may be shown, when only whole lines may.
//!
//! An unfinished line is not kept here. It is read again once its end is known, so a line of any length stays whole
//! and takes no memory.

use std::ops::Range;

/// What to show, in one piece: a part of the file that was read before, and then these bytes.
#[derive(Debug, PartialEq)]
pub struct Passage {
    pub earlier: Range<u64>,
    pub bytes: Vec<u8>,
}

#[derive(Debug)]
pub struct Cursor {
    whole_lines: bool,
    shown: u64,
    /// Where to read next.
    pub offset: u64,
}

impl Cursor {
    pub fn new(whole_lines: bool) -> Self {
        Self { whole_lines, shown: 0, offset: 0 }
    }

    /// Takes the bytes at `offset`.
    pub fn advance(&mut self, mut bytes: Vec<u8>) -> Option<Passage> {
        let earlier = self.shown..self.offset;
        self.offset += bytes.len() as u64;
        if self.whole_lines {
            bytes.truncate(bytes.iter().rposition(|byte| *byte == b'\n')? + 1);
        }
        self.shown = earlier.end + bytes.len() as u64;
        Some(Passage { earlier, bytes })
    }

    /// The last line if it has no end. It gets one, or another task's line would continue it.
    pub fn rest(&self) -> Option<Passage> {
        (self.shown < self.offset).then(|| Passage { earlier: self.shown..self.offset, bytes: b"\n".into() })
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn passages(whole_lines: bool, reads: &[Vec<u8>]) -> Vec<Vec<u8>> {
        let (file, mut cursor) = (reads.concat(), Cursor::new(whole_lines));
        let mut all: Vec<_> = reads.iter().filter_map(|bytes| cursor.advance(bytes.clone())).collect();
        all.extend(cursor.rest());
        let text = |Passage { earlier, bytes }| [&file[earlier.start as usize..earlier.end as usize], &bytes].concat();
        all.into_iter().map(text).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn every_byte_is_shown_once_and_lines_stay_whole(
            reads in vec(vec(prop::sample::select(&b"ab\n\xff"[..]), 1..6), 0..9),
        ) {
            let mut file = reads.concat();
            prop_assert_eq!(&passages(false, &reads), &reads);
            let lines = passages(true, &reads);
            prop_assert!(lines.iter().all(|passage| passage.ends_with(b"\n")));
            file.extend(file.last().filter(|last| **last != b'\n').map(|_| b'\n'));
            prop_assert_eq!(lines.concat(), file);
        }
    }
}
