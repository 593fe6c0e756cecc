//! The keeper's end of the socket. It never blocks: what the agent does not take yet waits in memory.

use std::{io, os::fd::OwnedFd};

use rustix::{
    buffer::spare_capacity,
    event::{PollFd, PollFlags, Timespec, epoll, poll},
    io::Errno,
    net::{RecvFlags, SendFlags, recv, send},
};

use crate::{
    frame,
    protocol::{Report, Request},
};

const BUFFER_SIZE: usize = 32 * 1024;

pub struct Channel {
    socket: Option<OwnedFd>,
    incoming: Vec<u8>,
    outgoing: Vec<u8>,
    awaits_room: bool,
}

impl Channel {
    pub fn new(socket: OwnedFd) -> Self {
        Self { socket: Some(socket), incoming: Vec::new(), outgoing: Vec::new(), awaits_room: false }
    }

    /// Whether `receive` has met the end.
    pub fn is_closed(&self) -> bool {
        self.socket.is_none()
    }

    /// Whether the agent is still there at this moment.
    pub fn is_connected(&self) -> bool {
        self.socket
            .as_ref()
            .is_some_and(|socket| poll(&mut [PollFd::new(socket, PollFlags::HUP)], Some(&Timespec::default())) == Ok(0))
    }

    pub fn receive(&mut self) -> Vec<Request> {
        let mut requests = Vec::new();
        while let Some(socket) = &self.socket {
            self.incoming.reserve(BUFFER_SIZE / 2);
            match recv(socket, spare_capacity(&mut self.incoming), RecvFlags::DONTWAIT) {
                Err(Errno::AGAIN) => break,
                Ok((0, _)) | Err(_) => self.socket = None,
                Ok(_) => {
                    let (more, used) = frame::take(&self.incoming);
                    self.incoming.drain(..used);
                    requests.extend(more);
                }
            }
        }
        if self.incoming.is_empty() {
            self.incoming.shrink_to(BUFFER_SIZE);
        }
        requests
    }

    pub fn send(&mut self, report: Report) {
        if !self.is_closed() {
            frame::put(&report, &mut self.outgoing);
        }
    }

    /// Writes what fits, and has `epoll` wake the keeper when more does.
    pub fn flush(&mut self, epoll: &OwnedFd) -> io::Result<()> {
        let Some(socket) = self.socket.as_ref().filter(|_| !self.outgoing.is_empty()) else { return Ok(()) };
        // An error is either a full socket, or an end that `receive` will meet.
        let sent = send(socket, &self.outgoing, SendFlags::DONTWAIT | SendFlags::NOSIGNAL).unwrap_or(0);
        self.outgoing.drain(..sent);
        if self.awaits_room == self.outgoing.is_empty() {
            self.awaits_room = !self.awaits_room;
            let mut flags = epoll::EventFlags::IN;
            flags.set(epoll::EventFlags::OUT, self.awaits_room);
            epoll::modify(epoll, socket, epoll::EventData::new_u64(super::CHANNEL), flags)?;
            self.outgoing.shrink_to(BUFFER_SIZE);
        }
        Ok(())
    }
}
