//! Our stdout and stderr. A thread writes to them, so that a reader that stalls holds up neither signals nor updates.

use std::{
    io::{self, Write},
    os::fd::{AsFd, BorrowedFd},
    thread,
};

use rustix::{
    event::{PollFd, PollFlags, poll},
    io::Errno,
};
use tokio::sync::{Mutex, MutexGuard, mpsc, oneshot};

const QUEUED_WRITES: usize = 8;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Stream {
    Stdout,
    Stderr,
}

impl Stream {
    /// Its file in a sandbox.
    pub fn file(self) -> &'static str {
        if self == Self::Stdout { "stdout" } else { "stderr" }
    }
}

enum Order {
    Write(Stream, Vec<u8>),
    Confirm(oneshot::Sender<()>),
}

pub struct Console(Mutex<mpsc::Sender<Order>>);

/// The right to write. While it is held, nobody else's bytes come in between.
pub struct Turn<'a>(MutexGuard<'a, mpsc::Sender<Order>>);

impl Console {
    /// The receiver gets the error after which stdout takes no more. An error on stderr has nowhere to go.
    pub fn open() -> io::Result<(Self, mpsc::Receiver<io::Error>)> {
        let ((orders, mut queue), (failed, failure)) = (mpsc::channel(QUEUED_WRITES), mpsc::channel(1));
        thread::Builder::new().name("console".into()).spawn(move || {
            let mut is_open = true;
            while let Some(order) = queue.blocking_recv() {
                match order {
                    Order::Write(Stream::Stdout, bytes) if is_open => {
                        is_open =
                            write_all(io::stdout().as_fd(), &bytes).map_err(|error| failed.try_send(error)).is_ok();
                    }
                    Order::Write(Stream::Stdout, _) => {}
                    Order::Write(Stream::Stderr, bytes) => drop(write_all(io::stderr().as_fd(), &bytes)),
                    Order::Confirm(done) => drop(done.send(())),
                }
            }
        })?;
        Ok((Self(Mutex::new(orders)), failure))
    }

    pub async fn turn(&self) -> Turn<'_> {
        Turn(self.0.lock().await)
    }

    /// Like [`remark`], but never within a task's line.
    pub async fn remark(&self, text: &str) {
        self.turn().await.write(Stream::Stderr, signed(text).into()).await;
    }

    /// Waits until all has been written.
    pub async fn flush(&self) {
        let (done, confirmed) = oneshot::channel();
        let _ = self.turn().await.0.send(Order::Confirm(done)).await;
        let _ = confirmed.await;
    }
}

impl Turn<'_> {
    pub async fn write(&self, stream: Stream, bytes: Vec<u8>) {
        let _ = self.0.send(Order::Write(stream, bytes)).await;
    }
}

/// Says something of our own on stderr.
pub fn remark(text: &str) {
    let _ = io::stderr().write_all(signed(text).as_bytes());
}

fn signed(text: &str) -> String {
    format!("mesolith run: {text}\n")
}

/// Also for a descriptor that another program has left in non-blocking mode.
fn write_all(target: BorrowedFd<'_>, mut bytes: &[u8]) -> io::Result<()> {
    while !bytes.is_empty() {
        match rustix::io::write(target, bytes) {
            Ok(written) => bytes = &bytes[written..],
            Err(Errno::INTR | Errno::AGAIN) => {
                let _ = poll(&mut [PollFd::new(&target, PollFlags::OUT)], None);
            }
            Err(errno) => return Err(errno.into()),
        }
    }
    Ok(())
}
