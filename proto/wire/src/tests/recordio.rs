//! The framing of streams.

use proptest::collection::vec;
use proptest::prelude::*;

use super::seeded;
use crate::recordio::{Decoder, Error, frame};

const LIMIT: usize = 200;

/// The records, then whether the input ended inside one, or the error.
fn decode<'a>(chunks: impl IntoIterator<Item = &'a [u8]>) -> (Vec<Vec<u8>>, Result<bool, Error>) {
    let (mut decoder, mut records) = (Decoder::new(LIMIT), Vec::new());
    for chunk in chunks {
        decoder.push(chunk);
        while let Ok(Some(record)) = decoder.next_record() {
            records.push(record.to_vec());
        }
    }
    (records, decoder.next_record().map(|_| decoder.is_mid_record()))
}

fn cut<'a>(mut stream: &'a [u8], sizes: &[usize]) -> Vec<&'a [u8]> {
    let mut chunks: Vec<_> = sizes.iter().filter_map(|&size| stream.split_off(..size)).collect();
    chunks.push(stream);
    chunks
}

#[test]
fn a_frame_is_the_length_a_newline_and_the_record() {
    assert_eq!(frame(b"{}"), b"2\n{}");
    assert_eq!(frame(b""), b"0\n");
}

#[test]
fn input_that_ends_in_a_header_or_a_body_is_mid_record() {
    for (stream, cut_short) in [("1\na", false), ("1\na2", true), ("1\na2\n", true), ("1\na2\nb", true)] {
        assert_eq!(decode([stream.as_bytes()]), (vec![b"a".to_vec()], Ok(cut_short)));
    }
}

#[test]
fn a_record_over_the_limit_is_refused_before_its_body() {
    assert_eq!(decode([&frame(&[0; LIMIT])[..]]).0.len(), 1);
    let error = decode([&b"201\n"[..]]).1.unwrap_err();
    assert_eq!(error.to_string(), "a record of 201 bytes is over the limit of 200 bytes");
    assert!(matches!(decode([&b"99999999999999999999\n"[..]]).1, Err(Error::TooLarge { .. })));
}

#[test]
fn a_bad_length_is_refused_at_its_first_wrong_byte() {
    let zeros = "0".repeat(21);
    for (stream, found) in [("\n", r"\n"), ("-1\n", "-"), ("2\r\nab", r"2\r"), ("{}", "{"), (&zeros, &zeros)] {
        assert_eq!(decode([stream.as_bytes()]).1, Err(Error::BadLength { found: found.into() }));
    }
}

proptest! {
    #![proptest_config(seeded(256))]

    #[test]
    fn records_survive_any_chunking(
        records in vec(vec(any::<u8>(), 0..=LIMIT), 0..6),
        sizes in vec(0..40_usize, 0..40),
    ) {
        let stream: Vec<u8> = records.iter().flat_map(|record| frame(record)).collect();
        prop_assert_eq!(decode(cut(&stream, &sizes)), (records, Ok(false)));
    }

    #[test]
    fn chunking_never_changes_the_outcome(stream in "[0-3\n\nx]{0,40}", sizes in vec(0..5_usize, 0..20)) {
        prop_assert_eq!(decode(cut(stream.as_bytes(), &sizes)), decode([stream.as_bytes()]));
    }
}
