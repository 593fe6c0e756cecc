//! Cuts the bytes of a connection into the heads and bodies of its responses.

use std::io;

use bytes::{Buf, Bytes, BytesMut};
use httparse::Status;

use super::malformed;

/// The most that a head, a chunk's size or a trailer may take.
const LONGEST_HEAD: usize = 64 << 10;

/// A response's status and headers.
#[derive(Debug, PartialEq)]
pub(crate) struct Head {
    pub status: u16,
    headers: Vec<(String, String)>,
}

impl Head {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own.eq_ignore_ascii_case(name)).map(|(_, value)| value.as_str())
    }

    pub(super) fn says(&self, name: &str, value: &str) -> bool {
        self.header(name).is_some_and(|own| own.eq_ignore_ascii_case(value))
    }
}

/// A response is a head, any number of pieces of data, and an end.
#[derive(Debug, PartialEq)]
pub(super) enum Part {
    Head(Head),
    Data(Bytes),
    End,
}

#[derive(Clone, Copy, Default)]
enum Expected {
    #[default]
    Head,
    Body(u64),
    BodyUntilClose,
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailer,
}

#[derive(Default)]
pub(super) struct Parser {
    pub input: BytesMut,
    expected: Expected,
}

impl Parser {
    /// The next part, or `None` if more input is needed.
    pub fn next_part(&mut self) -> io::Result<Option<Part>> {
        loop {
            let (part, next) = match self.expected {
                Expected::Head => match self.head()? {
                    Some(head) if head.status < 200 => continue,
                    Some(head) => body_of(&head).map(|body| (Some(Part::Head(head)), body))?,
                    None => return self.incomplete(),
                },
                Expected::Body(0) => (Some(Part::End), Expected::Head),
                Expected::Chunk(0) => (None, Expected::ChunkEnd),
                _ if self.input.is_empty() => return Ok(None),
                Expected::Body(left) => self.data(left, Expected::Body),
                Expected::Chunk(left) => self.data(left, Expected::Chunk),
                Expected::BodyUntilClose => self.data(u64::MAX, |_| Expected::BodyUntilClose),
                Expected::ChunkSize => match httparse::parse_chunk_size(&self.input).map_err(malformed)? {
                    Status::Complete((used, size)) => {
                        self.input.advance(used);
                        (None, if size == 0 { Expected::Trailer } else { Expected::Chunk(size) })
                    }
                    Status::Partial => return self.incomplete(),
                },
                Expected::ChunkEnd | Expected::Trailer => match (self.expected, self.skip_line()) {
                    (_, None) => return self.incomplete(),
                    (Expected::ChunkEnd, Some(0)) => (None, Expected::ChunkSize),
                    (Expected::ChunkEnd, Some(_)) => return Err(malformed("a chunk is longer than it declared")),
                    (_, Some(0)) => (Some(Part::End), Expected::Head),
                    (_, Some(_)) => continue,
                },
            };
            self.expected = next;
            if part.is_some() {
                return Ok(part);
            }
        }
    }

    /// What the end of the input means.
    pub fn close(&mut self) -> io::Result<Part> {
        match std::mem::take(&mut self.expected) {
            Expected::BodyUntilClose => Ok(Part::End),
            _ => Err(io::Error::new(io::ErrorKind::UnexpectedEof, "the connection was closed")),
        }
    }

    fn head(&mut self) -> io::Result<Option<Head>> {
        let mut slots = [httparse::EMPTY_HEADER; 64];
        let mut response = httparse::Response::new(&mut slots);
        let parsed = response.parse(&self.input).map_err(|fault| malformed(format!("its reply is not HTTP ({fault})")));
        let Status::Complete(used) = parsed? else { return Ok(None) };
        let text = |header: &httparse::Header| (header.name.into(), String::from_utf8_lossy(header.value).into());
        let head = Head { status: response.code.unwrap_or(0), headers: response.headers.iter().map(text).collect() };
        self.input.advance(used);
        Ok(Some(head))
    }

    fn data(&mut self, left: u64, next: fn(u64) -> Expected) -> (Option<Part>, Expected) {
        let size = left.min(self.input.len() as u64);
        (Some(Part::Data(self.input.split_to(size as usize).freeze())), next(left - size))
    }

    /// Drops a line, and returns how long it was.
    fn skip_line(&mut self) -> Option<usize> {
        let length = self.input.windows(2).position(|pair| pair == b"\r\n")?;
        self.input.advance(length + 2);
        Some(length)
    }

    fn incomplete(&self) -> io::Result<Option<Part>> {
        if self.input.len() > LONGEST_HEAD {
            return Err(malformed(format!("the head of its reply is longer than {LONGEST_HEAD} bytes")));
        }
        Ok(None)
    }
}

fn body_of(head: &Head) -> io::Result<Expected> {
    match head.header("Content-Length") {
        _ if matches!(head.status, 204 | 304) => Ok(Expected::Body(0)),
        _ if head.says("Transfer-Encoding", "chunked") => Ok(Expected::ChunkSize),
        Some(text) => text.parse().map(Expected::Body).map_err(|_| malformed(format!("bad Content-Length {text:?}"))),
        None => Ok(Expected::BodyUntilClose),
    }
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    /// The status and body of each complete response, when the input arrives in pieces of that size.
    fn responses(input: &[u8], piece: usize) -> io::Result<Vec<(u16, Vec<u8>)>> {
        let (mut parser, mut all, mut current) = (Parser::default(), Vec::new(), (0, Vec::new()));
        for piece in input.chunks(piece) {
            parser.input.extend_from_slice(piece);
            while let Some(part) = parser.next_part()? {
                match part {
                    Part::Head(head) => current.0 = head.status,
                    Part::Data(data) => current.1.extend_from_slice(&data),
                    Part::End => all.push(std::mem::take(&mut current)),
                }
            }
        }
        all.extend(parser.close().is_ok().then_some(current));
        Ok(all)
    }

    fn written(chunked: bool, pieces: &[Vec<u8>]) -> Vec<u8> {
        if !chunked {
            let body = pieces.concat();
            return [format!("HTTP/1.1 200 OK\r\ncontent-length: {}\r\n\r\n", body.len()).into_bytes(), body].concat();
        }
        let chunks =
            pieces.iter().flat_map(|piece| [format!("{:x}\r\n", piece.len()).as_bytes(), piece, b"\r\n"].concat());
        [b"HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n".to_vec(), chunks.collect(), b"0\r\n\r\n".to_vec()]
            .concat()
    }

    #[test]
    fn interim_replies_and_trailers_are_skipped_and_a_close_may_end_a_body() {
        let input = b"HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 204 No Content\r\n\r\n\
            HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1;x=y\r\na\r\n0\r\nSum: 1\r\n\r\n\
            HTTP/1.0 502 Bad Gateway\r\n\r\nlast";
        assert_eq!(responses(input, 3).unwrap(), [(204, vec![]), (200, b"a".to_vec()), (502, b"last".to_vec())]);
    }

    #[test]
    fn malformed_replies_are_refused_with_the_cause() {
        let endless = format!("HTTP/1.1 200 OK\r\nA: {}", "a".repeat(LONGEST_HEAD));
        for (input, cause) in [
            ("SSH-2.0\r\n", "not HTTP"),
            ("HTTP/1.1 200 OK\r\nContent-Length: many\r\n\r\n", "\"many\""),
            ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nxyz\r\n", "chunk size"),
            ("HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\n1\r\nab\r\n", "longer than it declared"),
            (&endless, "longer than 65536 bytes"),
        ] {
            let error = responses(input.as_bytes(), 4096).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn bodies_survive_however_the_input_is_cut(
            bodies in vec((any::<bool>(), vec(vec(any::<u8>(), 1..40), 0..4)), 0..5),
            piece in 1..100_usize,
        ) {
            let input: Vec<u8> = bodies.iter().flat_map(|(chunked, pieces)| written(*chunked, pieces)).collect();
            let expected: Vec<_> = bodies.iter().map(|(_, pieces)| (200, pieces.concat())).collect();
            prop_assert_eq!(responses(&input, piece).unwrap(), expected);
        }

        #[test]
        fn a_damaged_reply_causes_no_panic(chunked: bool, at in 0..60_usize, byte: u8) {
            let mut input = written(chunked, &[vec![b'a'; 30]]);
            input[at] = byte;
            let _ = responses(&input, 7);
        }
    }
}
