//! One end of the protocol: it listens at a pid, and sends over one lasting connection to each daemon.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::{Shutdown, SocketAddr, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use mesolith_libprocess::{Message, Pid};
use mesolith_tls::Settings;
use rustls::{
    ClientConfig, ClientConnection, ServerConfig, ServerConnection, StreamOwned,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
};

use crate::harness::{PATIENCE, eventually};

/// A request or a response.
struct Parcel {
    /// The second word of its first line: a path or a status.
    subject: String,
    sender: String,
    body: Vec<u8>,
}

#[derive(Default)]
struct Inbox {
    unread: Vec<Parcel>,
    sockets: Vec<TcpStream>,
}

trait Duplex: Read + Write + Send {}

impl<T: Read + Write + Send> Duplex for T {}

type Line = BufReader<Box<dyn Duplex>>;

pub struct Party {
    /// Who it claims to be. A test may change that.
    pub pid: String,
    /// It closes its connection after each message, as libmesos does once its link has failed.
    pub is_adrift: bool,
    /// It sends bodies in chunks, as libmesos does.
    pub is_chunked: bool,
    tls: Option<Arc<ClientConfig>>,
    inbox: Arc<Mutex<Inbox>>,
    lines: HashMap<String, Line>,
}

impl Party {
    pub fn new(name: &str) -> Self {
        Self::start(name, None, None)
    }

    /// One that speaks only TLS, in both directions.
    pub fn with_tls(name: &str, own: &Settings) -> Self {
        let client = mesolith_tls::Client::new(own).unwrap().current();
        let certificate = CertificateDer::from_pem_file(own.cert_file.as_ref().unwrap()).unwrap();
        let key = PrivateKeyDer::from_pem_file(own.key_file.as_ref().unwrap()).unwrap();
        let server = ServerConfig::builder_with_provider(client.crypto_provider().clone());
        let server = server.with_safe_default_protocol_versions().unwrap().with_no_client_auth();
        Self::start(name, Some(client), Some(server.with_single_cert(vec![certificate], key).unwrap().into()))
    }

    fn start(name: &str, tls: Option<Arc<ClientConfig>>, server: Option<Arc<ServerConfig>>) -> Self {
        let (listener, inbox) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Inbox>>::default());
        let (pid, shared) = (format!("{name}@{}", listener.local_addr().unwrap()), inbox.clone());
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                shared.lock().unwrap().sockets.push(socket.try_clone().unwrap());
                let socket: Box<dyn Duplex> = match server.clone() {
                    Some(own) => Box::new(StreamOwned::new(ServerConnection::new(own).unwrap(), socket)),
                    None => Box::new(socket),
                };
                let (mut reader, inbox) = (BufReader::new(socket), shared.clone());
                thread::spawn(move || {
                    while let Some(parcel) = read(&mut reader) {
                        inbox.lock().unwrap().unread.push(parcel);
                    }
                });
            }
        });
        Self { pid, is_adrift: false, is_chunked: false, tls, inbox, lines: HashMap::new() }
    }

    /// Sends a message to the pid `to`, and returns the status and the text of the response.
    pub fn post<M: Message>(&mut self, to: &str, message: &M) -> (u16, String) {
        let (body, target) = (message.encode(), to.parse::<Pid>().unwrap());
        let (name, address, from, length) = (target.name(), target.address(), &self.pid, body.len());
        let (framing, end) = match self.is_chunked {
            true => (format!("Transfer-Encoding: chunked\r\n\r\n{length:x}\r\n"), "\r\n0\r\n\r\n"),
            false => (format!("Content-Length: {length}\r\n\r\n"), ""),
        };
        let head =
            format!("POST /{name}/{} HTTP/1.1\r\nHost: {address}\r\nLibprocess-From: {from}\r\n{framing}", M::NAME);
        let line = self.lines.entry(to.into()).or_insert_with(|| dial(address, self.tls.clone()));
        line.get_mut().write_all(&[head.as_bytes(), &body, end.as_bytes()].concat()).unwrap();
        let response = read(line).expect("a response");
        if self.is_adrift {
            self.close_outbound();
        }
        (response.subject.parse().unwrap(), String::from_utf8(response.body).unwrap())
    }

    #[track_caller]
    pub fn send<M: Message>(&mut self, to: &str, message: &M) {
        assert_eq!(self.post(to, message), (202, String::new()));
    }

    /// The oldest unread message of a type, with the pid of its sender.
    #[track_caller]
    pub fn next_from<M: Message>(&self) -> (M, String) {
        let parcel = eventually(M::NAME, || {
            let unread = &mut self.inbox.lock().unwrap().unread;
            Some(unread.remove(unread.iter().position(|parcel| parcel.subject.ends_with(M::NAME))?))
        });
        (M::decode(&parcel.body).unwrap(), parcel.sender)
    }

    #[track_caller]
    pub fn next<M: Message>(&self) -> M {
        self.next_from().0
    }

    /// The paths of the messages that no test has taken.
    pub fn unread(&self) -> Vec<String> {
        self.inbox.lock().unwrap().unread.iter().map(|parcel| parcel.subject.clone()).collect()
    }

    /// Closes the connections that daemons have dialled, and goes on listening.
    pub fn close_inbound(&self) {
        self.inbox.lock().unwrap().sockets.drain(..).for_each(|socket| _ = socket.shutdown(Shutdown::Both));
    }

    /// Closes its own connections. The next message dials again.
    pub fn close_outbound(&mut self) {
        self.lines.clear();
    }
}

fn dial(address: SocketAddr, tls: Option<Arc<ClientConfig>>) -> Line {
    let socket = TcpStream::connect(address).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    BufReader::new(match tls {
        Some(own) => Box::new(StreamOwned::new(ClientConnection::new(own, address.ip().into()).unwrap(), socket)),
        None => Box::new(socket),
    })
}

fn read(reader: &mut Line) -> Option<Parcel> {
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let mut body = vec![0; header("Content-Length")?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let sender = header("Libprocess-From").unwrap_or_default().into();
    Some(Parcel { subject: head[0].split(' ').nth(1)?.into(), sender, body })
}
