//! Just enough of an HTTP client: it sends what it is given, and reads a stream as it arrives.

use std::{
    cell::RefCell,
    io::{self, BufRead, BufReader, Read, Write},
    net::TcpStream,
    sync::Arc,
};

use rustls::{ClientConfig, ClientConnection, StreamOwned};
use serde_json::Value;

use super::PATIENCE;

pub(super) type Reader = BufReader<Box<dyn Read + Send + Sync>>;

thread_local!(static TLS: RefCell<Option<Arc<ClientConfig>>> = const { RefCell::new(None) });

/// Has the later requests of this thread speak TLS, with these files as they are now, or plain HTTP.
pub fn speak_tls(settings: Option<&mesolith_tls::Settings>) {
    TLS.set(settings.map(|own| mesolith_tls::Client::new(own).unwrap().current()));
}

fn send(mut socket: TcpStream, request: &[u8]) -> io::Result<Reader> {
    let Some(config) = TLS.with_borrow(Clone::clone) else {
        return socket.write_all(request).map(|()| Reader::new(Box::new(socket)));
    };
    let mut stream = StreamOwned::new(ClientConnection::new(config, socket.peer_addr()?.ip().into()).unwrap(), socket);
    stream.write_all(request).map(|()| Reader::new(Box::new(stream)))
}

#[derive(Debug)]
pub struct Reply {
    pub status: u16,
    headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Reply {
    pub fn header(&self, name: &str) -> Option<&str> {
        self.headers.iter().find(|(own, _)| own == name).map(|(_, value)| value.as_str())
    }

    pub fn text(&self) -> String {
        String::from_utf8_lossy(&self.body).into_owned()
    }

    #[track_caller]
    pub fn json(&self) -> Value {
        assert_eq!(self.status, 200, "{}", self.text());
        serde_json::from_slice(&self.body).unwrap()
    }
}

/// Sends a request, and reads the whole response.
pub fn request(address: &str, method: &str, path: &str, headers: &[(&str, &str)], body: &[u8]) -> io::Result<Reply> {
    let (mut reply, mut reader) = open(address, method, path, headers, body)?;
    read_body(&mut reply, &mut reader).map(|()| reply)
}

/// Sends a request, and reads the head of the response.
pub(super) fn open(
    address: &str,
    method: &str,
    path: &str,
    headers: &[(&str, &str)],
    body: &[u8],
) -> io::Result<(Reply, Reader)> {
    let socket = TcpStream::connect(address)?;
    socket.set_read_timeout(Some(PATIENCE))?;
    let lines: String = headers.iter().map(|(name, value)| format!("{name}: {value}\r\n")).collect();
    let head = format!("{method} {path} HTTP/1.1\r\nHost: {address}\r\n{lines}Content-Length: {}\r\n\r\n", body.len());
    let mut reader = send(socket, &[head.as_bytes(), body].concat())?;
    let status = read_line(&mut reader)?.split(' ').nth(1).and_then(|code| code.parse().ok());
    let mut reply = Reply { status: status.ok_or(io::ErrorKind::InvalidData)?, headers: Vec::new(), body: Vec::new() };
    while let Some((name, value)) = read_line(&mut reader)?.split_once(": ") {
        reply.headers.push((name.into(), value.into()));
    }
    Ok((reply, reader))
}

pub(super) fn read_body(reply: &mut Reply, reader: &mut Reader) -> io::Result<()> {
    if reply.header("Transfer-Encoding").is_none() {
        reply.body = vec![0; reply.header("Content-Length").map_or(0, |length| length.parse().unwrap())];
        return reader.read_exact(&mut reply.body);
    }
    while let Some(chunk) = read_chunk(reader)? {
        reply.body.extend(chunk);
    }
    Ok(())
}

/// The next chunk of a body, or None at its end.
pub(super) fn read_chunk(reader: &mut Reader) -> io::Result<Option<Vec<u8>>> {
    let length = usize::from_str_radix(&read_line(reader)?, 16).map_err(io::Error::other)?;
    let mut chunk = vec![0; length + 2];
    reader.read_exact(&mut chunk)?;
    chunk.truncate(length);
    Ok((length > 0).then_some(chunk))
}

fn read_line(reader: &mut Reader) -> io::Result<String> {
    let mut line = String::new();
    reader.read_line(&mut line)?;
    Ok(line.trim_end().into())
}
