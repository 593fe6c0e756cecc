//! The registry's nodes, and the bytes in them.

use std::{collections::BTreeMap, ops::Range};

use mesolith_runtime::store::Write;
use prost::encoding::{decode_varint, encode_varint};
use serde::{Deserialize, Serialize};

use super::Error;
use crate::fact::FORMAT;

pub const FOLDER: &str = "/log_replicas";
pub const HEAD: &str = "/log_replicas/registry";
/// Well below the 1 MB that ZooKeeper takes in one request.
pub const LARGEST_PIECE: usize = 256 << 10;

pub type Entries = BTreeMap<Vec<u8>, Vec<u8>>;

pub fn piece(number: u64) -> String {
    format!("{HEAD}/{number}")
}

/// Stored as JSON. Pieces outside its range are litter.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Head {
    pub format: u32,
    /// The number of the latest leader.
    pub election: u64,
    pub first: u64,
    pub end: u64,
    /// The session that wrote last, and its count of requests. By these it knows one whose answer was lost.
    pub session: i64,
    pub request: u64,
}

impl Head {
    pub fn read(data: &[u8]) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Versioned {
            format: u32,
        }
        let damaged = |fault: serde_json::Error| Error::Damaged(format!("{HEAD}: {fault}"));
        match serde_json::from_slice::<Versioned>(data).map_err(damaged)?.format {
            ..=FORMAT => serde_json::from_slice::<Self>(data).map_err(damaged).and_then(|head| {
                let is_sound = head.first <= head.end && head.end.max(head.election).max(head.request) < 1 << 62;
                if is_sound { Ok(head) } else { Err(Error::Damaged(format!("{HEAD}: its numbers are out of range"))) }
            }),
            newer => Err(Error::NewerFormat(newer)),
        }
    }

    pub fn to_bytes(&self) -> Vec<u8> {
        serde_json::to_vec(self).expect("numbers are always written")
    }

    pub fn pieces(&self) -> Range<u64> {
        self.first..self.end
    }
}

/// Appends a write: the key's length, the key, and then 0 for a removal, or the value's length plus 1 and the value.
pub fn append(stream: &mut Vec<u8>, key: &[u8], value: Option<&[u8]>) {
    encode_varint(key.len() as u64, stream);
    stream.extend_from_slice(key);
    encode_varint(value.map_or(0, |value| value.len() as u64 + 1), stream);
    stream.extend_from_slice(value.unwrap_or_default());
}

/// The entries that a stream of writes leaves.
pub fn replay(mut stream: &[u8]) -> Result<Entries, Error> {
    fn next(stream: &mut &[u8]) -> Option<Write> {
        let take = |stream: &mut &[u8], length| Some(stream.split_off(..usize::try_from(length).ok()?)?.to_vec());
        let length = decode_varint(stream).ok()?;
        let key = take(stream, length)?;
        match decode_varint(stream).ok()? {
            0 => Some(Write::Delete(key)),
            length => Some(Write::Put(key, take(stream, length - 1)?)),
        }
    }
    let mut entries = Entries::new();
    while !stream.is_empty() {
        match next(&mut stream).ok_or_else(|| Error::Damaged("its pieces end within a write".into()))? {
            Write::Put(key, value) => entries.insert(key, value),
            Write::Delete(key) => entries.remove(&key),
        };
    }
    Ok(entries)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, option, prelude::*, test_runner::RngSeed};

    use super::*;

    #[test]
    fn a_head_of_a_newer_format_or_with_nonsense_is_refused() {
        let fault = |text: &str| Head::read(text.as_bytes()).unwrap_err().to_string();
        assert!(fault(r#"{"format":9,"all":"else"}"#).contains("format version 9, and this release reads only up to"));
        assert!(fault("").contains("damaged") && fault(r#"{"format":2}"#).contains("missing field"));
        let backwards = Head { first: 2, end: 1, ..Head::default() };
        assert!(Head::read(&backwards.to_bytes()).unwrap_err().to_string().contains("out of range"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn a_stream_leaves_the_last_write_of_each_key_and_a_cut_one_is_refused(
            writes in vec((vec(0..3u8, 0..2), option::of(vec(any::<u8>(), 0..200))), 1..20),
        ) {
            let (mut stream, mut expected) = (Vec::new(), Entries::new());
            for (key, value) in writes {
                append(&mut stream, &key, value.as_deref());
                expected.remove(&key);
                expected.extend(value.map(|value| (key, value)));
            }
            prop_assert_eq!(replay(&stream).unwrap(), expected);
            prop_assert!(replay(&stream[..stream.len() - 1]).is_err());
        }

        #[test]
        fn no_bytes_yield_more_than_they_hold(stream in vec(any::<u8>(), 0..40)) {
            let entries = replay(&stream).unwrap_or_default();
            prop_assert!(entries.iter().map(|(key, value)| key.len() + value.len()).sum::<usize>() <= stream.len());
        }
    }
}
