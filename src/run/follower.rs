//! Copies the stdout and stderr of one sandbox to ours.

use std::{
    cell::Cell,
    rc::Rc,
    time::{Duration, Instant},
};

use futures::future::join;
use mesolith_driver::{AgentFiles, Error, Sandbox};
use tokio::{
    sync::{Semaphore, watch},
    time::{sleep, timeout},
};

use super::{
    console::{Console, Stream},
    lines::{Cursor, Passage},
};

const CHUNK: usize = 256 << 10;
/// Each read repeats this much of the last, which shows whether the file is still the same.
const OVERLAP: usize = 64;
/// How many chunks may be in memory.
const CONCURRENT_READS: usize = 32;
const SHORTEST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_millis(100);
/// How long an agent may be silent before the rest of a task's output counts as lost.
const PATIENCE: Duration = Duration::from_secs(10);
const RETRY: Duration = Duration::from_millis(250);

/// What all followers share.
pub struct Screen {
    pub console: Console,
    /// How many tasks or executors may still write.
    pub running: Cell<u32>,
    whole_lines: bool,
    reads: Semaphore,
}

impl Screen {
    pub fn new(console: Console, whole_lines: bool) -> Self {
        Self { console, running: Cell::new(0), whole_lines, reads: Semaphore::new(CONCURRENT_READS) }
    }
}

pub struct Agent {
    pub files: AgentFiles,
    /// When the first and the last of a run of reads went unanswered.
    pub outage: Cell<Option<(Instant, Instant)>>,
    /// The master has given it up, so it gets no time to come back.
    pub is_lost: Cell<bool>,
}

pub struct Follower {
    pub screen: Rc<Screen>,
    pub agent: Rc<Agent>,
    pub sandbox: Sandbox,
    /// Where to look if the agent knows no such `sandbox`.
    pub fallback: Option<Sandbox>,
    /// Its sender is dropped when nothing more will be written.
    pub running: watch::Receiver<()>,
}

impl Follower {
    /// The error says why some output is missing.
    pub async fn run(mut self) -> Result<(), String> {
        if let Some(fallback) = self.fallback.take()
            && let Ok(None) = self.sandbox.read("stdout", 0, 1).await
            && let Ok(Some(_)) = fallback.read("stdout", 0, 1).await
            && let Ok(None) = self.sandbox.read("stdout", 0, 1).await
        {
            self.sandbox = fallback;
        }
        let (stdout, stderr) = join(self.copy(Stream::Stdout), self.copy(Stream::Stderr)).await;
        stdout.and(stderr)
    }

    async fn copy(&self, stream: Stream) -> Result<(), String> {
        let (mut cursor, mut running) = (Cursor::new(self.screen.whole_lines), self.running.clone());
        let mut tail = Vec::new();
        // Of many tasks, the short ones are over by then, and need reading only once.
        let mut pause = if self.screen.whole_lines { LONGEST_PAUSE } else { SHORTEST_PAUSE };
        let _ = timeout(pause, running.changed()).await;
        loop {
            let has_ended = running.has_changed().is_err();
            let permit = self.screen.reads.acquire().await;
            let mut bytes = self.read(stream, cursor.offset - tail.len() as u64, CHUNK).await?;
            if !bytes.starts_with(&tail) {
                // The file has begun again, as it does when the task writes to `> /dev/stderr`.
                self.show(stream, std::mem::replace(&mut cursor, Cursor::new(self.screen.whole_lines)).rest()).await?;
                tail.clear();
                continue;
            }
            let seen = std::mem::replace(&mut tail, bytes[bytes.len().saturating_sub(OVERLAP)..].to_vec()).len();
            bytes.drain(..seen);
            if !bytes.is_empty() {
                self.show(stream, cursor.advance(bytes)).await?;
                pause = SHORTEST_PAUSE;
                continue;
            }
            if has_ended {
                return self.show(stream, cursor.rest()).await;
            }
            drop(permit);
            // However many tasks are silent, they cost the agents about 2,000 reads a second.
            pause = (pause * 2).min(LONGEST_PAUSE).max(Duration::from_millis(1) * self.screen.running.get());
            let _ = timeout(pause, running.changed()).await;
        }
    }

    async fn show(&self, stream: Stream, passage: Option<Passage>) -> Result<(), String> {
        let Some(Passage { mut earlier, bytes }) = passage else { return Ok(()) };
        let turn = self.screen.console.turn().await;
        while !earlier.is_empty() {
            let part =
                self.read(stream, earlier.start, (earlier.end - earlier.start).min(CHUNK as u64) as usize).await?;
            // The task may have truncated its file.
            earlier.start = if part.is_empty() { earlier.end } else { earlier.start + part.len() as u64 };
            turn.write(stream, part).await;
        }
        turn.write(stream, bytes).await;
        Ok(())
    }

    /// A file that does not exist reads as empty.
    async fn read(&self, stream: Stream, offset: u64, length: usize) -> Result<Vec<u8>, String> {
        let outage = &self.agent.outage;
        let is_hopeless =
            || outage.get().is_some_and(|(first, last)| last - first > PATIENCE && last.elapsed() < RETRY);
        while !is_hopeless() {
            let error = match self.sandbox.read(stream.file(), offset, length).await {
                Ok(bytes) => {
                    outage.set(None);
                    return Ok(bytes.unwrap_or_default());
                }
                Err(error @ (Error::Unanswered { .. } | Error::Refused { status: 503, .. })) => error,
                Err(error) => return Err(error.to_string()),
            };
            outage.set(Some((outage.get().map_or_else(Instant::now, |(first, _)| first), Instant::now())));
            if is_hopeless() || self.agent.is_lost.get() {
                return Err(error.to_string());
            }
            sleep(RETRY).await;
        }
        Err("the agent does not answer".into())
    }
}
