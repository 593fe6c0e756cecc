//! prost as the generated code sees it, with one change: a map entry always holds its key and its value.
//!
//! prost leaves out a value that equals its default, such as a quota limit of 0. Other proto2 libraries then find a
//! `Value.Scalar` without its required field.

pub(crate) use prost::*;

pub(crate) mod encoding {
    pub(crate) use prost::encoding::*;

    pub(crate) mod btree_map {
        use std::collections::BTreeMap;

        use prost::bytes::BufMut;
        pub(crate) use prost::encoding::btree_map::merge;
        use prost::encoding::{WireType, encode_key, encode_varint, encoded_len_varint, key_len};

        pub(crate) fn encode<K, V, B: BufMut>(
            put_key: impl Fn(u32, &K, &mut B),
            key_length: impl Fn(u32, &K) -> usize,
            put_value: impl Fn(u32, &V, &mut B),
            value_length: impl Fn(u32, &V) -> usize,
            number: u32,
            map: &BTreeMap<K, V>,
            out: &mut B,
        ) {
            for (key, value) in map {
                encode_key(number, WireType::LengthDelimited, out);
                encode_varint((key_length(1, key) + value_length(2, value)) as u64, out);
                put_key(1, key, out);
                put_value(2, value, out);
            }
        }

        pub(crate) fn encoded_len<K, V>(
            key_length: impl Fn(u32, &K) -> usize,
            value_length: impl Fn(u32, &V) -> usize,
            number: u32,
            map: &BTreeMap<K, V>,
        ) -> usize {
            let entries = map.iter().map(|(key, value)| key_length(1, key) + value_length(2, value));
            entries.map(|length| key_len(number) + encoded_len_varint(length as u64) + length).sum()
        }
    }
}
