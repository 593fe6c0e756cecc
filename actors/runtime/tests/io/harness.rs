//! A server on loopback, and a client that writes HTTP by hand.

use std::collections::BTreeMap;
use std::io::{BufRead, BufReader, Read, Write};
use std::net::{SocketAddr, TcpListener, TcpStream};
use std::sync::mpsc;
use std::thread::{self, JoinHandle};
use std::time::Duration;

use actix_web::web::ServiceConfig;
use mesolith_runtime::http;
use tokio::sync::oneshot;

pub const MAX_BODY: usize = 1 << 20;
/// Only keeps a failing test from hanging.
pub const PATIENCE: Duration = Duration::from_secs(60);

/// Stops when dropped.
pub struct Server {
    pub address: SocketAddr,
    running: Option<(oneshot::Sender<()>, JoinHandle<()>)>,
}

impl Server {
    pub fn start(routes: impl Fn(&mut ServiceConfig) + Send + Clone + 'static) -> Self {
        Self::start_with(http::PeerBounds::default(), None, routes)
    }

    pub fn start_with(
        bounds: http::PeerBounds,
        tls: Option<mesolith_tls::Server>,
        routes: impl Fn(&mut ServiceConfig) + Send + Clone + 'static,
    ) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let address = listener.local_addr().unwrap();
        let (stop, stopped) = oneshot::channel();
        let thread = thread::spawn(move || {
            actix::System::new().block_on(async {
                let options = http::Options { process_name: "slave(1)", max_body: MAX_BODY, workers: 1, tls, bounds };
                let server = http::serve(listener, options, routes).unwrap();
                let _ = stopped.await;
                server.stop().await;
            });
        });
        Self { address, running: Some((stop, thread)) }
    }

    pub fn connect(&self) -> Client {
        let stream = TcpStream::connect(self.address).unwrap();
        stream.set_nodelay(true).unwrap();
        stream.set_read_timeout(Some(PATIENCE)).unwrap();
        Client(BufReader::new(stream))
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        let (stop, thread) = self.running.take().unwrap();
        drop(stop);
        thread.join().unwrap();
    }
}

pub struct Client(pub BufReader<TcpStream>);

#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// As they were spelled.
    pub headers: BTreeMap<String, String>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn text(&self) -> &str {
        str::from_utf8(&self.body).unwrap()
    }

    #[track_caller]
    pub fn assert(&self, status: u16, words: &str) {
        assert!(self.status == status && self.text().contains(words), "{} {}", self.status, self.text());
    }
}

impl Client {
    pub fn send(&mut self, bytes: impl AsRef<[u8]>) -> &mut Self {
        self.0.get_mut().write_all(bytes.as_ref()).unwrap();
        self
    }

    pub fn get(&mut self, path: &str) -> Response {
        self.send(format!("GET {path} HTTP/1.1\r\nHost: h\r\n\r\n")).whole()
    }

    /// Reads a head, and the body if its length is given.
    pub fn response(&mut self) -> Response {
        let status = self.line().split(' ').nth(1).expect("a status line").parse().unwrap();
        let header = || self.line().split_once(": ").map(|(name, value)| (name.to_owned(), value.to_owned()));
        let headers: BTreeMap<_, _> = std::iter::from_fn(header).collect();
        let body = self.bytes(headers.get("Content-Length").map_or(0, |length| length.parse().unwrap()));
        Response { status, headers, body }
    }

    /// The next chunk, which is empty at the end of the body.
    pub fn chunk(&mut self) -> Vec<u8> {
        let size = usize::from_str_radix(&self.line(), 16).unwrap();
        let chunk = self.bytes(size);
        assert_eq!(self.line(), "");
        chunk
    }

    /// Reads a whole response, of a given length or in chunks.
    pub fn whole(&mut self) -> Response {
        let mut response = self.response();
        if response.headers.contains_key("Transfer-Encoding") {
            response.body =
                std::iter::from_fn(|| Some(self.chunk()).filter(|chunk| !chunk.is_empty())).flatten().collect();
        }
        response
    }

    pub fn is_closed(&mut self) -> bool {
        self.0.read(&mut [0]).unwrap() == 0
    }

    fn line(&mut self) -> String {
        let mut line = String::new();
        self.0.read_line(&mut line).unwrap();
        line.trim_end().to_owned()
    }

    fn bytes(&mut self, size: usize) -> Vec<u8> {
        let mut bytes = vec![0; size];
        self.0.read_exact(&mut bytes).unwrap();
        bytes
    }
}

/// `headers` are whole lines.
pub fn post(path: &str, headers: &str, body: impl AsRef<[u8]>) -> Vec<u8> {
    let body = body.as_ref();
    let head = format!("POST {path} HTTP/1.1\r\nHost: h\r\n{headers}Content-Length: {}\r\n\r\n", body.len());
    [head.as_bytes(), body].concat()
}

pub fn receive<T>(channel: &mpsc::Receiver<T>) -> T {
    channel.recv_timeout(PATIENCE).unwrap()
}

pub fn block_on<T>(future: impl Future<Output = T>) -> T {
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
    runtime.block_on(async { tokio::time::timeout(PATIENCE, future).await.unwrap() })
}
