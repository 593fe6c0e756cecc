//! The standard streams of a container that callers attach to: named pipes or a pseudo-terminal, whose other ends the
//! agent holds. Nothing is buffered without bound: a program waits for its session's reader, as it would for a pipe's.

mod audience;
mod ends;

use std::{io, path::Path, sync::Arc};

use futures::future::join_all;
use mesolith_containerizer::Streams;
use mesolith_wire::v1::{self, agent::process_io::data::Type};
use tokio::sync::{Mutex, MutexGuard};

use self::ends::{End, Ends};
pub(crate) use self::{
    audience::{Audience, CHUNK, Feed, channel, data},
    ends::clear,
};
use crate::watches::Watch;

/// How much is still read once a container has ended. A process that it has left behind could write for ever.
const MOST_LEFT: usize = 1 << 20;

/// What a terminal takes for the end of its input.
const END_OF_TEXT: u8 = 4;

pub(crate) struct Console {
    pub audience: Audience,
    /// None once it is closed.
    input: Mutex<Option<Arc<End>>>,
    is_terminal: bool,
}

/// Carries a container's output to its console.
pub(crate) struct Pump {
    console: Arc<Console>,
    ends: Ends,
}

/// The right to write to a container, which one caller has at a time.
pub(crate) struct Keyboard<'a> {
    end: MutexGuard<'a, Option<Arc<End>>>,
    is_terminal: bool,
}

impl Console {
    /// Opens a terminal if one is asked for, or else pipes. Also returns what the container is to be given.
    pub fn open(work_dir: &Path, terminal: Option<&v1::TtyInfo>) -> io::Result<(Arc<Self>, Pump, Streams)> {
        let (ends, input, streams) = terminal.map_or_else(|| Ends::pipes(work_dir), Ends::terminal)?;
        let (audience, input) = (Audience::default(), Mutex::new(Some(input)));
        let console = Arc::new(Self { audience, input, is_terminal: terminal.is_some() });
        Ok((console.clone(), Pump { console, ends }, streams))
    }

    /// None while another caller has it.
    pub fn keyboard(&self) -> Option<Keyboard<'_>> {
        Some(Keyboard { end: self.input.try_lock().ok()?, is_terminal: self.is_terminal })
    }
}

impl Keyboard<'_> {
    /// No bytes mean the end of the input.
    pub async fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        match (self.end.as_ref(), bytes.is_empty()) {
            (Some(end), false) => end.write_all(bytes).await,
            (Some(end), true) if self.is_terminal => end.write_all(&[END_OF_TEXT]).await,
            (None, false) => Err(io::Error::other("its input has been ended")),
            (_, true) => {
                *self.end = None;
                Ok(())
            }
        }
    }

    pub fn resize(&self, terminal: &v1::TtyInfo) -> io::Result<()> {
        let end = self.end.as_ref().filter(|_| self.is_terminal);
        end.ok_or_else(|| io::Error::other("it has no terminal"))?.resize(terminal)
    }
}

impl Pump {
    /// Runs until the container has ended and all its output is passed on, and then ends the readers' streams.
    pub async fn run(self, watch: &Watch) {
        join_all(self.ends.outputs.iter().map(|(kind, end)| self.copy(*kind, end, watch))).await;
        watch.ended().await;
        self.console.audience.dismiss();
    }

    async fn copy(&self, kind: Type, end: &End, watch: &Watch) {
        let (audience, mut buffer) = (&self.console.audience, vec![0; CHUNK]);
        loop {
            let count = tokio::select! {
                biased;
                _ = watch.ended() => break,
                count = end.read(&mut buffer) => count,
            };
            let Ok(count @ 1..) = count else { break };
            audience.publish(data(kind, &buffer[..count])).await;
        }
        let mut taken = 0;
        while let (Ok(count @ 1..), true) = (end.read_now(&mut buffer), taken < MOST_LEFT) {
            taken += count;
            audience.publish(data(kind, &buffer[..count])).await;
        }
    }
}
