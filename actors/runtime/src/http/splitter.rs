//! Finds where each request of a connection ends. It does no I/O, and passes bodies on as they are.

use bytes::{Buf, Bytes, BytesMut};

const MAX_HEAD: usize = 64 * 1024;
/// One less than actix takes, which leaves room for a missing `Host`.
const MAX_HEADERS: usize = 95;
const MAX_CHUNK_LINE: usize = 4096;
/// The largest part of a body.
pub(super) const MAX_PART: usize = 8 * 1024;

/// Why no more requests can be read from a connection.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub(super) enum Malformed {
    #[error("The request's head is larger than the limit of {MAX_HEAD} bytes or {MAX_HEADERS} headers")]
    HeadTooLarge,
    #[error("The request is not plain HTTP/1.1: {0}")]
    Syntax(httparse::Error),
    #[error("The request has more than one Content-Length or Transfer-Encoding")]
    TwoLengths,
    #[error("The request's Content-Length is {0:?}; expected a number")]
    Length(String),
    #[error("The Transfer-Encoding {0:?} is not supported; expected chunked")]
    Coding(String),
    #[error("The request's target or one of its headers is not valid")]
    Head,
    #[error("The request's chunked encoding is not valid")]
    Chunk,
}

/// What the input continues with.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
enum Expect {
    #[default]
    Head,
    Body(u64),
    ChunkSize,
    Chunk(u64),
    ChunkEnd,
    Trailer,
}

/// A request's head, before and after the digits of its `Content-Length`.
#[derive(Clone)]
pub(super) struct Pattern(Bytes, Bytes);

impl Pattern {
    /// Splits a whole request with such a head off `input`, and returns its body.
    pub fn split<'a>(&self, input: &mut &'a [u8]) -> Option<&'a [u8]> {
        let rest = input.strip_prefix(&self.0[..])?;
        let (digits, rest) = rest.split_at(rest.iter().take_while(|byte| byte.is_ascii_digit()).count());
        let length = str::from_utf8(digits).ok()?.parse().ok()?;
        let (body, rest) = rest.strip_prefix(&self.1[..])?.split_at_checked(length)?;
        *input = rest;
        Some(body)
    }
}

#[derive(Default)]
pub(super) struct Splitter {
    /// What has arrived and was not handed out yet. The owner appends to it.
    pub input: BytesMut,
    /// Of the latest head, if more than its body had arrived behind it. The owner may take it.
    pub pattern: Option<Pattern>,
    expect: Expect,
    /// How much of the input is known not to complete a head or a line, so that a trickle costs linear time.
    scanned: usize,
}

impl Splitter {
    /// Whether the next piece belongs to a request that has already begun.
    pub fn in_body(&self) -> bool {
        self.expect != Expect::Head
    }

    /// A whole head or a part of a body; `None` if more input is needed.
    pub fn next_piece(&mut self) -> Result<Option<Bytes>, Malformed> {
        match self.expect {
            Expect::Head => self.head(),
            Expect::Body(left) => Ok(self.data(left, Expect::Body, Expect::Head)),
            Expect::Chunk(left) => Ok(self.data(left, Expect::Chunk, Expect::ChunkEnd)),
            Expect::ChunkSize | Expect::ChunkEnd | Expect::Trailer => self.chunk_line(),
        }
    }

    fn head(&mut self) -> Result<Option<Bytes>, Malformed> {
        let blank = self.input.iter().take_while(|byte| matches!(byte, b'\r' | b'\n')).count();
        self.input.advance(blank);
        let window = &self.input[..self.input.len().min(MAX_HEAD)];
        let scanned = std::mem::replace(&mut self.scanned, window.len());
        if scanned > 0 && window.len() < MAX_HEAD && !window[scanned..].contains(&b'\n') {
            return Ok(None);
        }
        let mut headers = [httparse::EMPTY_HEADER; MAX_HEADERS];
        let mut request = httparse::Request::new(&mut headers);
        let length = match request.parse(window) {
            Ok(httparse::Status::Complete(length)) => length,
            Ok(httparse::Status::Partial) if window.len() < MAX_HEAD => return Ok(None),
            Ok(httparse::Status::Partial) | Err(httparse::Error::TooManyHeaders) => {
                return Err(Malformed::HeadTooLarge);
            }
            Err(error) => return Err(Malformed::Syntax(error)),
        };
        self.expect = framing(request.headers)?;
        self.scanned = 0;
        let has_host = request.headers.iter().any(|h| h.name.eq_ignore_ascii_case("host") && !h.value.is_empty());
        let digits = request.headers.iter().find(|header| is_length(header)).map(|header| header.value);
        let digits = digits.map(|digits| (digits.as_ptr().addr() - window.as_ptr().addr(), digits.len()));
        let head = self.input.split_to(length).freeze();
        let is_followed = matches!(self.expect, Expect::Body(size) if size < self.input.len() as u64);
        self.pattern =
            digits.filter(|_| is_followed).map(|(at, count)| Pattern(head.slice(..at), head.slice(at + count..)));
        Ok(Some(if has_host { head } else { with_host(&head) }))
    }

    fn data(&mut self, left: u64, more: fn(u64) -> Expect, done: Expect) -> Option<Bytes> {
        let size = left.min(self.input.len().min(MAX_PART) as u64);
        self.expect = if size == left { done } else { more(left - size) };
        (size > 0).then(|| self.input.split_to(size as usize).freeze())
    }

    fn chunk_line(&mut self) -> Result<Option<Bytes>, Malformed> {
        let window = &self.input[..self.input.len().min(MAX_CHUNK_LINE)];
        let Some(end) = window[self.scanned..].iter().position(|&byte| byte == b'\n') else {
            self.scanned = window.len();
            return if window.len() < MAX_CHUNK_LINE { Ok(None) } else { Err(Malformed::Chunk) };
        };
        let line = self.input.split_to(std::mem::take(&mut self.scanned) + end + 1).freeze();
        self.expect = match (self.expect, &line[..]) {
            (Expect::ChunkSize, [first, ..]) if first.is_ascii_hexdigit() => match httparse::parse_chunk_size(&line) {
                Ok(httparse::Status::Complete((_, 0))) => Expect::Trailer,
                Ok(httparse::Status::Complete((_, size))) => Expect::Chunk(size),
                _ => return Err(Malformed::Chunk),
            },
            (Expect::ChunkEnd, b"\r\n") => Expect::ChunkSize,
            (Expect::Trailer, b"\r\n") => Expect::Head,
            (Expect::Trailer, [.., b'\r', b'\n']) => Expect::Trailer,
            _ => return Err(Malformed::Chunk),
        };
        Ok(Some(line))
    }
}

fn is_length(header: &httparse::Header<'_>) -> bool {
    header.name.eq_ignore_ascii_case("content-length")
}

/// What follows a head with these headers.
fn framing(headers: &[httparse::Header<'_>]) -> Result<Expect, Malformed> {
    let mut found = headers.iter().filter(|h| is_length(h) || h.name.eq_ignore_ascii_case("transfer-encoding"));
    let Some(header) = found.next() else { return Ok(Expect::Head) };
    if found.next().is_some() {
        return Err(Malformed::TwoLengths);
    }
    let value = String::from_utf8_lossy(header.value);
    if !is_length(header) {
        let chunked = value.eq_ignore_ascii_case("chunked");
        return if chunked { Ok(Expect::ChunkSize) } else { Err(Malformed::Coding(value.into())) };
    }
    match value.parse() {
        Ok(0) => Ok(Expect::Head),
        Ok(length) if !value.starts_with('+') => Ok(Expect::Body(length)),
        _ => Err(Malformed::Length(value.into())),
    }
}

/// Old libprocess clients send an empty `Host`, which actix would refuse.
fn with_host(head: &[u8]) -> Bytes {
    let is_host = |line: &[u8]| line.get(..5).is_some_and(|start| start.eq_ignore_ascii_case(b"host:"));
    let mut lines: Vec<&[u8]> = head.split_inclusive(|&byte| byte == b'\n').filter(|line| !is_host(line)).collect();
    lines.insert(lines.len().min(1), b"Host: localhost\r\n");
    lines.concat().into()
}

/// For the fuzzer: the bytes of each request in a connection's input.
#[doc(hidden)]
pub fn split_requests<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<Vec<u8>>, String> {
    split_parts(parts).map_err(|fault| fault.to_string())
}

fn split_parts<'a>(parts: impl IntoIterator<Item = &'a [u8]>) -> Result<Vec<Vec<u8>>, Malformed> {
    let (mut splitter, mut requests) = (Splitter::default(), Vec::<Vec<u8>>::new());
    for part in parts {
        splitter.input.extend_from_slice(part);
        while let (in_body, Some(piece)) = (splitter.in_body(), splitter.next_piece()?) {
            match requests.last_mut().filter(|_| in_body) {
                Some(request) => request.extend_from_slice(&piece),
                None => requests.push(piece.into()),
            }
        }
    }
    Ok(requests)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// Feeds `input` in parts of the given sizes, over and over, and returns each request's bytes.
    fn split(mut input: &[u8], sizes: &[usize]) -> Result<Vec<Vec<u8>>, Malformed> {
        let mut sizes = sizes.iter().cycle();
        let part = || input.split_off(..input.len().min(*sizes.next()?)).filter(|part| !part.is_empty());
        split_parts(std::iter::from_fn(part))
    }

    fn request() -> impl Strategy<Value = Vec<u8>> {
        let head = "POST /x HTTP/1.1\r\nHost: h\r\n";
        let data = "(\r\n|0|GET / HTTP/1.1|a){1,8}";
        let chunk = (data, "(;a=b)?").prop_map(|(data, note)| format!("{:x}{note}\r\n{data}\r\n", data.len()));
        let chunked = (prop::collection::vec(chunk, 0..4), "(A: b\r\n){0,2}");
        let text = prop_oneof![
            "(Content-Length: 0\r\n)?".prop_map(move |length| format!("{head}{length}\r\n")),
            data.prop_map(move |data| format!("{head}content-length: {} \r\n\r\n{data}", data.len())),
            chunked.prop_map(move |(chunks, trailers)| {
                format!("{head}Transfer-Encoding: Chunked\r\n\r\n{}0\r\n{trailers}\r\n", chunks.concat())
            }),
        ];
        text.prop_map(String::into_bytes)
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(3), failure_persistence: None, ..Default::default() })]

        #[test]
        fn requests_are_found_however_the_input_is_cut(
            requests in prop::collection::vec(request(), 0..5),
            between in "(\r\n)?",
            sizes in prop::collection::vec(1..90usize, 1..8),
        ) {
            prop_assert_eq!(split(&requests.join(between.as_bytes()), &sizes), Ok(requests));
        }

        #[test]
        fn a_pattern_splits_off_only_what_the_splitter_would(
            requests in prop::collection::vec(request(), 1..3),
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 0..2),
        ) {
            let first = b"POST /x HTTP/1.1\r\nHost: h\r\ncontent-length: 1 \r\n\r\na";
            let mut input = requests.concat();
            damage.iter().for_each(|(index, byte)| *index.get_mut(&mut input) = *byte);
            let mut splitter = Splitter { input: [&first[..], &input].concat()[..].into(), ..Splitter::default() };
            splitter.next_piece().unwrap();
            let mut rest = &input[..];
            match splitter.pattern.unwrap().split(&mut rest) {
                Some(body) => {
                    let request = &input[..input.len() - rest.len()];
                    prop_assert_eq!(split(&[request, first].concat(), &[7]), Ok(vec![request.to_vec(), first.to_vec()]));
                    prop_assert!(request.ends_with(&[b"\r\n\r\n", body].concat()));
                }
                None => prop_assert!(rest == input && !(damage.is_empty() && input.starts_with(&first[..43]))),
            }
        }

        #[test]
        fn damaged_input_has_the_same_outcome_however_it_is_cut(
            requests in prop::collection::vec(request(), 1..4),
            damage in prop::collection::vec(any::<(prop::sample::Index, u8)>(), 1..4),
            sizes in prop::collection::vec(1..90usize, 1..8),
        ) {
            let mut input = requests.concat();
            damage.iter().for_each(|(index, byte)| *index.get_mut(&mut input) = *byte);
            input.push(b'\n');
            prop_assert_eq!(split(&input, &sizes), split(&input, &[usize::MAX]));
        }
    }

    #[test]
    fn two_requests_are_found_at_every_pair_of_cuts() {
        let first = b"PUT / HTTP/1.1\r\nHost: h\r\nTransfer-Encoding: chunked\r\n\r\n2\r\n\r\n\r\n0\r\n\r\n".to_vec();
        let requests = vec![first, b"PUT / HTTP/1.1\r\nHost: h\r\nContent-Length: 1\r\n\r\n\n".to_vec()];
        let input = requests.concat();
        for (one, two) in (1..input.len()).flat_map(|one| (1..input.len() - one).map(move |two| (one, two))) {
            assert_eq!(split(&input, &[one, two, usize::MAX]).as_ref(), Ok(&requests));
        }
    }

    #[test]
    fn an_empty_or_missing_host_is_repaired() {
        for host in ["host: \r\n", "Host:\r\n", ""] {
            let repaired = split(format!("GET / HTTP/1.1\r\nA: b\r\n{host}\r\n").as_bytes(), &[1]).unwrap();
            assert_eq!(repaired, [b"GET / HTTP/1.1\r\nHost: localhost\r\nA: b\r\n\r\n"]);
        }
    }

    #[test]
    fn each_kind_of_bad_framing_has_its_error() {
        let chunked = "Transfer-Encoding: chunked\r\n\r\n";
        let cases = [
            (format!("Content-Length: 1\r\n{chunked}"), Malformed::TwoLengths),
            ("Content-Length: -1\r\n\r\n".into(), Malformed::Length("-1".into())),
            ("Transfer-Encoding: gzip\r\n\r\n".into(), Malformed::Coding("gzip".into())),
            ("A b\r\n".into(), Malformed::Syntax(httparse::Error::HeaderName)),
            ("A: b\r\n".repeat(MAX_HEADERS + 1), Malformed::HeadTooLarge),
            (format!("A: {}", "b".repeat(MAX_HEAD)), Malformed::HeadTooLarge),
            (format!("{chunked}\r\n"), Malformed::Chunk),
            (format!("{chunked}1\r\nab\r\n"), Malformed::Chunk),
            (format!("{chunked}{}", "1".repeat(MAX_CHUNK_LINE)), Malformed::Chunk),
        ];
        for (rest, error) in cases {
            assert_eq!(split(format!("POST / HTTP/1.1\r\n{rest}").as_bytes(), &[7]), Err(error));
        }
    }
}
