//! One end of the protocol: it listens at a pid, and sends over one lasting connection to each daemon.

use std::{
    collections::HashMap,
    io::{BufRead, BufReader, Read, Write},
    net::{Shutdown, TcpListener, TcpStream},
    sync::{Arc, Mutex},
    thread,
};

use mesolith_libprocess::{Message, Pid};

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

pub struct Party {
    /// Who it claims to be. A test may change that.
    pub pid: String,
    inbox: Arc<Mutex<Inbox>>,
    lines: HashMap<String, BufReader<TcpStream>>,
}

impl Party {
    pub fn new(name: &str) -> Self {
        let (listener, inbox) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::<Mutex<Inbox>>::default());
        let (pid, shared) = (format!("{name}@{}", listener.local_addr().unwrap()), inbox.clone());
        thread::spawn(move || {
            for socket in listener.incoming().flatten() {
                shared.lock().unwrap().sockets.push(socket.try_clone().unwrap());
                let (mut reader, inbox) = (BufReader::new(socket), shared.clone());
                thread::spawn(move || {
                    while let Some(parcel) = read(&mut reader) {
                        inbox.lock().unwrap().unread.push(parcel);
                    }
                });
            }
        });
        Self { pid, inbox, lines: HashMap::new() }
    }

    /// Sends a message to the pid `to`, and returns the status and the text of the response.
    pub fn post<M: Message>(&mut self, to: &str, message: &M) -> (u16, String) {
        let (body, target) = (message.encode(), to.parse::<Pid>().unwrap());
        let (name, address, from, length) = (target.name(), target.address(), &self.pid, body.len());
        let head = format!(
            "POST /{name}/{} HTTP/1.1\r\nHost: {address}\r\nLibprocess-From: {from}\r\nContent-Length: {length}\r\n\r\n",
            M::NAME
        );
        let line = self.lines.entry(to.into()).or_insert_with(|| BufReader::new(TcpStream::connect(address).unwrap()));
        line.get_ref().set_read_timeout(Some(PATIENCE)).unwrap();
        line.get_mut().write_all(&[head.as_bytes(), &body].concat()).unwrap();
        let response = read(line).expect("a response");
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

fn read(reader: &mut BufReader<TcpStream>) -> Option<Parcel> {
    let head: Vec<_> = reader.by_ref().lines().map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let header = |name: &str| head.iter().find_map(|line| line.strip_prefix(name)?.strip_prefix(": "));
    let mut body = vec![0; header("Content-Length")?.parse().ok()?];
    reader.read_exact(&mut body).ok()?;
    let sender = header("Libprocess-From").unwrap_or_default().into();
    Some(Parcel { subject: head[0].split(' ').nth(1)?.into(), sender, body })
}
