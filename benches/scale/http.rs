//! Just enough HTTP/1.1 to pipeline calls and read streams, at a fraction of the cost of a general client.

use std::{
    io::{Read, Write},
    net::{SocketAddr, TcpStream},
};

use httparse::Status;
use mesolith_wire::recordio;

use crate::Result;

pub const SCHEDULER_API: &str = "/api/v1/scheduler";

/// The head of a call in protobuf, without its length.
pub struct Post(String);

impl Post {
    pub fn new(path: &str, stream: Option<&str>) -> Self {
        Self::with_headers(path, stream, "")
    }

    /// `headers` are whole lines.
    pub fn with_headers(path: &str, stream: Option<&str>, headers: &str) -> Self {
        let stream = stream.map(|id| format!("Mesos-Stream-Id: {id}\r\n")).unwrap_or_default();
        let types = "Content-Type: application/x-protobuf\r\nAccept: application/x-protobuf";
        Self(format!("POST {path} HTTP/1.1\r\nHost: localhost\r\n{types}\r\n{headers}{stream}Content-Length: "))
    }

    pub fn write(&self, body: &[u8], output: &mut Vec<u8>) {
        output.extend_from_slice(self.0.as_bytes());
        _ = write!(output, "{}\r\n\r\n", body.len());
        output.extend_from_slice(body);
    }
}

/// What comes next on a connection.
#[derive(Clone, Copy, Default)]
enum Part {
    #[default]
    Head,
    Body(usize),
    ChunkSize,
    Chunk(usize),
    ChunkEnd {
        is_last: bool,
    },
}

/// Follows the responses on one connection.
#[derive(Default)]
pub struct Responses {
    /// How many have ended.
    pub ended: usize,
    /// How many were no success.
    pub refused: usize,
    pub stream_id: Option<String>,
    first_refusal: Option<String>,
    next: Part,
    unread: Vec<u8>,
}

impl Responses {
    /// Takes what has arrived, and hands on the pieces of bodies.
    pub fn feed(&mut self, bytes: &[u8], mut body: impl FnMut(&[u8])) -> Result<()> {
        let mut earlier = std::mem::take(&mut self.unread);
        let mut rest = bytes;
        if !earlier.is_empty() {
            earlier.extend_from_slice(bytes);
            rest = &earlier;
        }
        while let Status::Complete(length) = self.take_part(rest, &mut body)? {
            rest = &rest[length..];
        }
        self.unread = rest.to_vec();
        Ok(())
    }

    /// Fails if any was no success.
    pub fn check(&self) -> Result<()> {
        self.first_refusal.as_ref().map_or(Ok(()), |text| Err(format!("a request was refused: {text}").into()))
    }

    fn take_part(&mut self, input: &[u8], body: &mut impl FnMut(&[u8])) -> Result<Status<usize>> {
        let (length, next) = match self.next {
            Part::Body(0) => (0, Part::Head),
            Part::Chunk(0) => (0, Part::ChunkEnd { is_last: false }),
            _ if input.is_empty() => return Ok(Status::Partial),
            Part::Head => return self.take_head(input),
            part @ (Part::Body(left) | Part::Chunk(left)) => {
                let length = left.min(input.len());
                body(&input[..length]);
                (length, if let Part::Body(_) = part { Part::Body(left - length) } else { Part::Chunk(left - length) })
            }
            Part::ChunkSize => match httparse::parse_chunk_size(input).map_err(|_| "a chunk has no size")? {
                Status::Complete((length, 0)) => (length, Part::ChunkEnd { is_last: true }),
                Status::Complete((length, size)) => (length, Part::Chunk(size.try_into()?)),
                Status::Partial => return Ok(Status::Partial),
            },
            Part::ChunkEnd { .. } if input.len() < 2 => return Ok(Status::Partial),
            Part::ChunkEnd { is_last } => (2, if is_last { Part::Head } else { Part::ChunkSize }),
        };
        self.next = next;
        self.ended += usize::from(matches!(next, Part::Head));
        Ok(Status::Complete(length))
    }

    fn take_head(&mut self, input: &[u8]) -> Result<Status<usize>> {
        let mut headers = [httparse::EMPTY_HEADER; 16];
        let mut head = httparse::Response::new(&mut headers);
        let Status::Complete(length) = head.parse(input)? else { return Ok(Status::Partial) };
        let header = |name| {
            let found = head.headers.iter().find(|own| own.name.eq_ignore_ascii_case(name));
            found.and_then(|own| str::from_utf8(own.value).ok())
        };
        if head.code >= Some(300) {
            self.refused += 1;
            self.first_refusal.get_or_insert_with(|| String::from_utf8_lossy(&input[..input.len().min(600)]).into());
        }
        if let Some(id) = header("mesos-stream-id") {
            self.stream_id = Some(id.into());
        }
        self.next = header("content-length").map(str::parse).transpose()?.map_or(Part::ChunkSize, Part::Body);
        Ok(Status::Complete(length))
    }
}

/// The response to a SUBSCRIBE.
pub struct Events {
    pub response: Responses,
    records: recordio::Decoder,
}

impl Events {
    pub fn new() -> Self {
        Self { response: Responses::default(), records: recordio::Decoder::new(usize::MAX) }
    }

    /// Takes what has arrived, and hands on each whole event.
    pub fn feed(&mut self, bytes: &[u8], mut event: impl FnMut(&[u8]) -> Result<()>) -> Result<()> {
        self.response.feed(bytes, |piece| self.records.push(piece))?;
        self.response.check()?;
        while let Some(record) = self.records.next_record()? {
            event(&record)?;
        }
        Ok(())
    }
}

/// A connection that blocks, for a client with a thread of its own.
pub struct Client<S = TcpStream> {
    pub socket: S,
    /// Whole lines for each GET.
    headers: String,
    buffer: Vec<u8>,
}

impl Client {
    pub fn connect(address: SocketAddr) -> Result<Self> {
        let socket = TcpStream::connect(address)?;
        socket.set_nodelay(true)?;
        Ok(Self::over(socket, ""))
    }

    /// Connects, and sends a SUBSCRIBE.
    pub fn subscribe(address: SocketAddr, path: &str, call: &impl prost::Message) -> Result<Self> {
        let (mut client, mut request) = (Self::connect(address)?, Vec::new());
        Post::new(path, None).write(&call.encode_to_vec(), &mut request);
        client.socket.write_all(&request)?;
        Ok(client)
    }
}

impl<S: Read + Write> Client<S> {
    pub fn over(socket: S, headers: &str) -> Self {
        Self { socket, headers: headers.into(), buffer: vec![0; 64 << 10] }
    }

    /// Waits for more bytes.
    pub fn read(&mut self) -> Result<&[u8]> {
        match self.socket.read(&mut self.buffer)? {
            0 => Err("the server has closed the connection".into()),
            length => Ok(&self.buffer[..length]),
        }
    }

    /// Sends `count` requests at once, and waits for the ends of their responses.
    pub fn exchange(&mut self, requests: &[u8], count: usize, mut body: impl FnMut(&[u8])) -> Result<Responses> {
        self.socket.write_all(requests)?;
        let mut responses = Responses::default();
        while responses.ended < count {
            responses.feed(self.read()?, &mut body)?;
        }
        Ok(responses)
    }

    /// Reads a page to its end, and returns its size.
    pub fn get(&mut self, path: &str, mut body: impl FnMut(&[u8])) -> Result<usize> {
        let (request, mut size) = (format!("GET {path} HTTP/1.1\r\nHost: localhost\r\n{}\r\n", self.headers), 0);
        let responses = self.exchange(request.as_bytes(), 1, |piece| {
            size += piece.len();
            body(piece);
        })?;
        responses.check().map(|()| size)
    }

    pub fn get_json<T: serde::de::DeserializeOwned>(&mut self, path: &str) -> Result<(T, usize)> {
        let mut page = Vec::new();
        self.get(path, |piece| page.extend_from_slice(piece))?;
        Ok((serde_json::from_slice(&page)?, page.len()))
    }
}
