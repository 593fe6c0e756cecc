//! A master in another process. Each agent has a socket and each framework two, all served by one epoll.

use std::{
    collections::{BTreeMap, VecDeque},
    io::{ErrorKind, Read, Write},
    net::{SocketAddr, TcpStream},
    os::fd::OwnedFd,
    time::{Duration, Instant},
};

use rustix::{
    buffer::spare_capacity,
    event::{
        PollFd, PollFlags, Timespec,
        epoll::{self, EventData, EventFlags},
        poll,
    },
    io::{Errno, retry_on_intr},
    net::{AddressFamily, SocketFlags, SocketType, connect, socket_with},
};

use super::{Mail, Peer, Transport, websocket::Link};
use crate::{
    Result,
    http::{Client, Events, Post, Responses, SCHEDULER_API},
    pass::{Pass, Session},
};

/// Sockets that are open are served after this many new ones, so that the master has work meanwhile.
const DIALS_AT_ONCE: usize = 64;
const READS_AT_ONCE: usize = 256;

pub struct Sockets {
    /// A rest before each read, so that it takes more at once. For work whose latency is not measured.
    pub pause: Duration,
    master: SocketAddr,
    pass: Pass,
    started: Instant,
    epoll: OwnedFd,
    connections: Vec<Connection>,
    /// Which connection is each agent's link.
    links: Vec<usize>,
    /// Which connection is each framework's stream. The next carries its calls.
    streams: Vec<usize>,
    undialled: VecDeque<usize>,
    unsent: Vec<usize>,
    unanswered: usize,
    ready: Vec<epoll::Event>,
    buffer: Vec<u8>,
    decrypted: Vec<u8>,
}

struct Connection {
    peer: Peer,
    purpose: Purpose,
    /// None before it is dialled, and after its end.
    socket: Option<TcpStream>,
    output: Vec<u8>,
    /// With TLS, the output becomes these records on its way to the socket.
    tls: Option<(Box<Session>, Vec<u8>)>,
    awaits_room: bool,
}

enum Purpose {
    Link(Link),
    Stream(Events),
    Calls(Responses, Option<Post>),
}

impl Sockets {
    pub fn new(master: SocketAddr) -> Result<Self> {
        Self::with_pass(master, Pass::default())
    }

    pub fn with_pass(master: SocketAddr, pass: Pass) -> Result<Self> {
        Ok(Self {
            pause: Duration::ZERO,
            master,
            pass,
            started: Instant::now(),
            epoll: epoll::create(epoll::CreateFlags::CLOEXEC)?,
            connections: Vec::new(),
            links: Vec::new(),
            streams: Vec::new(),
            undialled: VecDeque::new(),
            unsent: Vec::new(),
            unanswered: 0,
            ready: Vec::with_capacity(READS_AT_ONCE),
            buffer: vec![0; 256 << 10],
            decrypted: Vec::new(),
        })
    }

    fn open(&mut self, peer: Peer, purpose: Purpose, output: Vec<u8>) -> usize {
        let index = self.connections.len();
        self.connections.push(Connection { peer, purpose, socket: None, output, tls: None, awaits_room: false });
        self.undialled.push_back(index);
        index
    }

    fn queue(&mut self, peer: Peer, message: &[u8]) {
        match peer {
            Peer::Agent(agent) => {
                if agent == self.links.len() {
                    let index = self.open(peer, Purpose::Link(Link::default()), Link::handshake(&self.pass.headers));
                    self.links.push(index);
                }
                if let Purpose::Link(link) = &mut self.connections[self.links[agent]].purpose {
                    link.queue(message);
                }
                self.unsent.push(self.links[agent]);
            }
            Peer::Framework(framework) if framework == self.streams.len() => {
                let mut request = Vec::new();
                Post::with_headers(SCHEDULER_API, None, &self.pass.headers).write(message, &mut request);
                let index = self.open(peer, Purpose::Stream(Events::new()), request);
                self.open(peer, Purpose::Calls(Responses::default(), None), Vec::new());
                self.streams.push(index);
            }
            Peer::Framework(framework) => {
                let index = self.streams[framework];
                if let [stream, calls, ..] = &mut self.connections[index..]
                    && let (Purpose::Stream(events), Purpose::Calls(_, head)) = (&stream.purpose, &mut calls.purpose)
                {
                    let stream = events.response.stream_id.as_deref();
                    head.get_or_insert_with(|| Post::with_headers(SCHEDULER_API, stream, &self.pass.headers))
                        .write(message, &mut calls.output);
                }
                self.unanswered += 1;
                self.unsent.push(index + 1);
            }
        }
    }

    fn dial(&mut self, index: usize) -> Result<()> {
        let socket =
            socket_with(AddressFamily::INET, SocketType::STREAM, SocketFlags::NONBLOCK | SocketFlags::CLOEXEC, None)
                .map_err(|fault| format!("socket number {index}: {fault}; raise `ulimit -Hn`, or lower --size"))?;
        match connect(&socket, &self.master) {
            Ok(()) | Err(Errno::INPROGRESS) => {}
            Err(fault) => return Err(format!("connection number {index}: {fault}").into()),
        }
        epoll::add(&self.epoll, &socket, EventData::new_u64(index as u64), EventFlags::IN)?;
        let socket = TcpStream::from(socket);
        socket.set_nodelay(true)?;
        self.connections[index].socket = Some(socket);
        self.connections[index].tls = self.pass.session()?.map(|session| (session, Vec::new()));
        self.write(index)
    }

    fn write(&mut self, index: usize) -> Result<()> {
        let Connection { socket: Some(socket), purpose, output, tls, awaits_room, .. } = &mut self.connections[index]
        else {
            return Ok(());
        };
        if let Purpose::Link(link) = purpose
            && link.has_frame()
        {
            link.write_frame(output);
        }
        let output = match tls {
            Some((session, records)) => session.seal(output, records).map(|()| records)?,
            None => output,
        };
        if output.is_empty() {
            return Ok(());
        }
        match socket.write(output) {
            Ok(length) => drop(output.drain(..length)),
            Err(fault) if fault.kind() == ErrorKind::WouldBlock => {}
            // The next read reports the end.
            Err(_) => output.clear(),
        }
        if *awaits_room == output.is_empty() {
            *awaits_room = !output.is_empty();
            let interest = if *awaits_room { EventFlags::IN | EventFlags::OUT } else { EventFlags::IN };
            epoll::modify(&self.epoll, socket, EventData::new_u64(index as u64), interest)?;
        }
        Ok(())
    }

    fn read(&mut self, index: usize, inbox: &mut Mail) -> Result<()> {
        let Connection { peer, purpose, socket, tls, .. } = &mut self.connections[index];
        let bytes = match socket.as_mut().map(|socket| socket.read(&mut self.buffer)) {
            Some(Ok(length @ 1..)) => &self.buffer[..length],
            Some(Err(fault)) if fault.kind() == ErrorKind::WouldBlock => return Ok(()),
            _ => {
                inbox.closed.extend(socket.take().map(|_| *peer));
                return Ok(());
            }
        };
        let bytes = match tls {
            Some((session, _)) => session.open(bytes, &mut self.decrypted)?,
            None => bytes,
        };
        self.unsent.extend(tls.as_ref().is_some_and(|(session, _)| session.wants_write()).then_some(index));
        match purpose {
            Purpose::Link(link) => {
                link.feed(bytes, |order| inbox.post_encoded(*peer, order))?;
                self.unsent.extend(link.has_frame().then_some(index));
            }
            Purpose::Stream(events) => {
                events.feed(bytes, |event| {
                    inbox.post_encoded(*peer, event);
                    Ok(())
                })?;
                inbox.closed.extend((events.response.ended > 0).then_some(*peer));
            }
            Purpose::Calls(responses, _) => {
                let before = responses.ended;
                responses.feed(bytes, |_| {})?;
                responses.check()?;
                self.unanswered -= responses.ended - before;
            }
        }
        Ok(())
    }

    /// epoll's own timeout is in whole milliseconds, which would make paced calls late.
    fn wait(&mut self, until: Duration) -> Result<()> {
        let patience = if self.undialled.is_empty() { until.saturating_sub(self.now()) } else { Duration::ZERO };
        let (patience, at_once) = (Timespec::try_from(patience)?, Timespec::default());
        self.ready.clear();
        if retry_on_intr(|| poll(&mut [PollFd::new(&self.epoll, PollFlags::IN)], Some(&patience)))? > 0 {
            epoll::wait(&self.epoll, spare_capacity(&mut self.ready), Some(&at_once))?;
        }
        Ok(())
    }
}

impl Transport for Sockets {
    fn now(&self) -> Duration {
        self.started.elapsed()
    }

    fn exchange(&mut self, outbox: &Mail, inbox: &mut Mail, until: Duration) -> Result<()> {
        outbox.letters().for_each(|(peer, message)| self.queue(peer, message));
        for position in 0..self.unsent.len() {
            if !self.connections[self.unsent[position]].awaits_room {
                self.write(self.unsent[position])?;
            }
        }
        self.unsent.clear();
        for _ in 0..DIALS_AT_ONCE {
            self.undialled.pop_front().map(|index| self.dial(index)).transpose()?;
        }
        if self.ready.len() < READS_AT_ONCE {
            std::thread::sleep(self.pause);
        }
        self.wait(until)?;
        for position in 0..self.ready.len() {
            let epoll::Event { flags, data, .. } = self.ready[position];
            if flags.contains(EventFlags::OUT) {
                self.write(data.u64() as usize)?;
            }
            if flags != EventFlags::OUT {
                self.read(data.u64() as usize, inbox)?;
            }
        }
        Ok(())
    }

    fn unanswered(&self) -> usize {
        self.unanswered
    }

    fn metrics(&self) -> Result<BTreeMap<String, f64>> {
        let (mut client, path) = (Client::connect(self.master)?, "/metrics/snapshot");
        Ok(match self.pass.session()? {
            Some(session) => Client::over(session.over(client.socket), &self.pass.headers).get_json(path)?.0,
            None => client.get_json(path)?.0,
        })
    }
}
