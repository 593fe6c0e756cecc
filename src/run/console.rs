//! Our stdout and stderr. A thread writes to them, so that a reader that stalls holds up neither signals nor updates.

use std::{
    io::{self, IsTerminal},
    os::fd::AsFd,
    thread,
};

use indicatif::{ProgressBar, ProgressStyle};
use tokio::sync::{Mutex, MutexGuard, mpsc, oneshot};

use crate::terminal::{self, write_all};

const BAR: &str = "{bar:20} {pos}/{len} in {elapsed}, {eta} left: {wide_msg}";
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
    Progress(u64, String),
    Confirm(oneshot::Sender<()>),
}

pub struct Console {
    turns: Mutex<mpsc::Sender<Order>>,
    /// For progress, which waits for no turn.
    orders: mpsc::Sender<Order>,
}

/// The right to write. While it is held, nobody else's bytes come in between.
pub struct Turn<'a>(MutexGuard<'a, mpsc::Sender<Order>>);

impl Console {
    /// The receiver gets the error after which stdout takes no more. An error on stderr has nowhere to go.
    ///
    /// With a number of tasks, a terminal gets a progress bar beneath their output, which must be whole lines.
    pub fn open(tasks: Option<u64>) -> io::Result<(Self, mpsc::Receiver<io::Error>)> {
        let ((orders, queue), (failed, failure)) = (mpsc::channel(QUEUED_WRITES), mpsc::channel(1));
        let style = ProgressStyle::with_template(BAR).expect("the template is constant");
        let bar = tasks.map(|tasks| ProgressBar::new(tasks).with_style(style)).filter(|bar| !bar.is_hidden());
        let writer = Writer { queue, failed, is_open: true, bar };
        thread::Builder::new().name("console".into()).spawn(move || writer.run())?;
        Ok((Self { turns: Mutex::new(orders.clone()), orders }, failure))
    }

    /// It is passed over while the reader lags.
    pub fn show_progress(&self, ended: u64, remark: String) {
        let _ = self.orders.try_send(Order::Progress(ended, remark));
    }

    pub async fn turn(&self) -> Turn<'_> {
        Turn(self.turns.lock().await)
    }

    /// Like [`remark`], but never within a task's line.
    pub async fn remark(&self, text: &str) {
        self.turn().await.write(Stream::Stderr, terminal::signed("run", text).into()).await;
    }

    /// Waits until all has been written, and takes the progress bar away.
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

/// The thread's end of a [`Console`].
struct Writer {
    queue: mpsc::Receiver<Order>,
    failed: mpsc::Sender<io::Error>,
    is_open: bool,
    bar: Option<ProgressBar>,
}

impl Writer {
    fn run(mut self) {
        let stdout_shows = io::stdout().is_terminal();
        while let Some(order) = self.queue.blocking_recv() {
            match (order, self.bar.clone()) {
                (Order::Progress(ended, remark), Some(bar)) => {
                    bar.set_message(remark);
                    bar.set_position(ended);
                }
                (Order::Write(stream, bytes), Some(bar)) if stdout_shows || stream == Stream::Stderr => {
                    let interruption = bar.suspend(|| self.write_lines(stream, bytes));
                    interruption.into_iter().for_each(|order| self.carry_out(order));
                }
                (order, _) => self.carry_out(order),
            }
            if !self.is_open {
                self.remove_bar();
            }
        }
    }

    /// Goes on to the end of a line, which may come in several writes. Returns an order that came before that.
    fn write_lines(&mut self, mut stream: Stream, mut bytes: Vec<u8>) -> Option<Order> {
        loop {
            self.write(stream, &bytes);
            if bytes.ends_with(b"\n") {
                return None;
            }
            match std::iter::from_fn(|| self.queue.blocking_recv()).find(|order| !matches!(order, Order::Progress(..)))
            {
                Some(Order::Write(next, more)) => (stream, bytes) = (next, more),
                other => return other,
            }
        }
    }

    fn carry_out(&mut self, order: Order) {
        match order {
            Order::Write(stream, bytes) => self.write(stream, &bytes),
            Order::Progress(..) => {}
            Order::Confirm(done) => {
                self.remove_bar();
                let _ = done.send(());
            }
        }
    }

    fn write(&mut self, stream: Stream, bytes: &[u8]) {
        if stream == Stream::Stderr {
            let _ = write_all(io::stderr().as_fd(), bytes);
        } else if self.is_open
            && let Err(error) = write_all(io::stdout().as_fd(), bytes)
        {
            self.is_open = false;
            let _ = self.failed.try_send(error);
        }
    }

    fn remove_bar(&mut self) {
        self.bar.take().inspect(|bar| bar.finish_and_clear());
    }
}

/// Says something of our own on stderr.
pub fn remark(text: &str) {
    terminal::remark("run", text);
}
