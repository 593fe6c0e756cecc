//! Keeps a hook's program running, and carries lines between it and the calls.

use std::{
    cell::Cell,
    future::pending,
    io, mem,
    path::{Path, PathBuf},
    pin::pin,
    sync::Arc,
    time::{Duration, Instant},
};

use mesolith_model::{quoted, units::format_duration};
use tokio::{
    io::{AsyncBufReadExt, AsyncReadExt, BufReader},
    net::unix::pipe,
    sync::oneshot,
    task::JoinHandle,
    time::timeout,
};

use super::{Exchange, Program, process::Process};
use crate::{
    chain::Module,
    protocol::{Envelope, LONGEST_REPLY, too_long},
};

const FIRST_PAUSE: Duration = Duration::from_millis(10);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);
/// How long a program may take to exit after the end of its input or output.
const GRACE: Duration = Duration::from_millis(500);
/// A program that is silent for this many timeouts while calls fail is taken to hang.
const PATIENCE: u32 = 10;
/// Requests are written together up to this many bytes.
const BATCH: usize = 32 << 10;

/// The task that owns a program's process.
pub struct Supervisor {
    stop: oneshot::Sender<()>,
    task: JoinHandle<()>,
}

struct Watch {
    hook: String,
    path: PathBuf,
    arguments: Vec<String>,
    timeout: Duration,
    exchange: Arc<Exchange>,
    /// Since when the process has owed a reply and given none.
    silent_since: Cell<Option<Instant>>,
    has_replied: Cell<bool>,
}

impl Supervisor {
    /// Starts the program, on the caller's actix system. If its points come only at an agent's start, it waits for a
    /// call, which the agent's lasting manager never gets.
    pub fn start(
        program: &Program,
        module: &Module,
        path: &Path,
        arguments: &[String],
        restarted: impl Fn() + 'static,
    ) -> Self {
        let watch = Watch {
            hook: module.name.clone(),
            path: path.into(),
            arguments: arguments.into(),
            timeout: module.limits.timeout,
            exchange: program.exchange.clone(),
            silent_since: Cell::new(None),
            has_replied: Cell::new(false),
        };
        let (on_demand, (stop, mut stopped)) =
            (module.points.iter().all(|point| point.is_at_start()), oneshot::channel());
        let task = actix::spawn(async move {
            if on_demand {
                tokio::select! {
                    _ = &mut stopped => return,
                    () = watch.exchange.has_unsent.notified() => {}
                }
            }
            watch.keep_running(&mut stopped, restarted).await;
        });
        Self { stop, task }
    }

    /// Ends the program, and waits until it is reaped.
    pub async fn stop(self) {
        drop(self.stop);
        let _ = self.task.await;
    }
}

impl Watch {
    async fn keep_running(&self, stopped: &mut oneshot::Receiver<()>, restarted: impl Fn()) {
        let mut pause = FIRST_PAUSE;
        loop {
            let start = Instant::now();
            let cause = match Process::start(&self.hook, &self.path, &self.arguments) {
                Ok(process) => match self.serve(process, stopped).await {
                    Some(cause) => cause,
                    None => return,
                },
                Err(error) => {
                    let cause = format!("its program cannot start: {error}");
                    let unsent = mem::take(&mut self.exchange.calls().unsent);
                    unsent.into_values().for_each(|(_, waiter)| drop(waiter.send(Err(cause.clone()))));
                    cause
                }
            };
            if self.has_replied.take() || start.elapsed() > LONGEST_PAUSE {
                pause = FIRST_PAUSE;
            }
            tracing::warn!("hook {}: {cause}; it starts again in {}", self.hook, format_duration(pause));
            if timeout(pause, &mut *stopped).await.is_ok() {
                return;
            }
            // A call that waits for the restart must still have time to be answered.
            pause = (pause * 2).min(LONGEST_PAUSE).min((self.timeout / 2).max(FIRST_PAUSE));
            restarted();
        }
    }

    /// Serves calls until the process is of no more use, and says why. `None` is an ordered stop.
    async fn serve(&self, process: Process, stopped: &mut oneshot::Receiver<()>) -> Option<String> {
        let Process { stdin, stdout, mut life } = process;
        self.silent_since.set(None);
        let mut reading = pin!(self.read(stdout));
        let fault = tokio::select! {
            biased;
            _ = stopped => Err(()),
            fault = &mut reading => Ok(fault),
            status = &mut life.ended => {
                // Its last replies may still be in the pipe.
                let fault = timeout(GRACE, reading).await.ok().flatten();
                return Some(self.fail_given(fault.unwrap_or(format!("its program {}", status.unwrap_or_default()))));
            }
            () = self.write(&stdin) => Ok(None),
            fault = self.hang() => Ok(Some(fault)),
        };
        drop(stdin);
        let status = match fault {
            Ok(Some(_)) => None,
            _ => timeout(GRACE, &mut life.ended).await.ok(),
        };
        let cause = fault.ok().map(|fault| match &status {
            Some(status) => format!("its program {}", status.as_deref().unwrap_or("ended")),
            None => fault.unwrap_or("its program closed its stdout".into()),
        });
        let cause = cause.map(|cause| self.fail_given(cause));
        if status.is_none() {
            life.kill();
            let _ = timeout(GRACE * 2, life.ended).await;
        }
        cause
    }

    fn fail_given(&self, cause: String) -> String {
        let given = mem::take(&mut self.exchange.calls().given);
        given.into_values().for_each(|waiter| drop(waiter.send(Err(cause.clone()))));
        cause
    }

    /// Writes requests for ever. If the program has closed its input, its exit or its silence ends the run.
    async fn write(&self, stdin: &pipe::Sender) {
        // The end of a line that the pipe had no room for.
        let mut rest = Vec::new();
        loop {
            if rest.is_empty() && self.exchange.calls().unsent.is_empty() {
                self.exchange.has_unsent.notified().await;
                continue;
            }
            self.silent_since.set(self.silent_since.get().or_else(|| Some(Instant::now())));
            let written = stdin.writable().await.and_then(|()| match rest.is_empty() {
                true => self.give(stdin).map(|unwritten| rest = unwritten),
                false => stdin.try_write(&rest).map(|count| drop(rest.drain(..count))),
            });
            if written.is_err_and(|error| error.kind() != io::ErrorKind::WouldBlock) {
                return pending().await;
            }
        }
    }

    /// Writes what the pipe takes. A call counts as given once its first byte is out; the rest of that line is returned.
    fn give(&self, stdin: &pipe::Sender) -> io::Result<Vec<u8>> {
        let (mut calls, mut batch) = (self.exchange.calls(), Vec::new());
        for (line, _) in calls.unsent.values() {
            batch.extend_from_slice(line);
            if batch.len() >= BATCH {
                break;
            }
        }
        let mut written = if batch.is_empty() { 0 } else { stdin.try_write(&batch)? };
        while written > 0
            && let Some((id, (mut line, waiter))) = calls.unsent.pop_first()
        {
            calls.given.insert(id, waiter);
            calls.highest_given = calls.highest_given.max(id);
            if written < line.len() {
                return Ok(line.split_off(written));
            }
            written -= line.len();
        }
        Ok(Vec::new())
    }

    /// Hands out replies until the output ends, or until a line belongs to no call: then no later one can be trusted.
    async fn read(&self, stdout: pipe::Receiver) -> Option<String> {
        let mut reader = BufReader::with_capacity(64 << 10, stdout);
        loop {
            let mut line = Vec::new();
            let length = (&mut reader).take(LONGEST_REPLY as u64 + 1).read_until(b'\n', &mut line).await.ok()?;
            let is_whole = line.ends_with(b"\n");
            if length > LONGEST_REPLY && !is_whole {
                return Some(too_long());
            }
            let outcome = if line.trim_ascii().is_empty() { Ok(()) } else { self.hand_out(line) };
            if !is_whole {
                return None;
            }
            if let Err(fault) = outcome {
                return Some(format!("its program wrote a line to stdout that is not a reply: {fault}"));
            }
            // A program that floods its output must not keep the timeouts from running.
            tokio::task::consume_budget().await;
        }
    }

    fn hand_out(&self, line: Vec<u8>) -> Result<(), String> {
        let id = Envelope::open(&line).map(|reply| reply.id).inspect_err(|_| {
            let start = String::from_utf8_lossy(line[..line.len().min(500)].trim_ascii());
            tracing::warn!("hook {}: stdout is for replies alone, and has {}", self.hook, quoted(&start));
        })?;
        let mut calls = self.exchange.calls();
        match calls.given.remove(&id) {
            Some(waiter) => drop(waiter.send(Ok(line))),
            None if (1..=calls.highest_given).contains(&id) => {
                tracing::debug!("hook {}: reply {id} is late", self.hook)
            }
            None => return Err(format!("no request had the id {id}")),
        }
        self.has_replied.set(true);
        self.silent_since.set((!calls.given.is_empty()).then(Instant::now));
        Ok(())
    }

    /// Ends when a call times out on a process that has long been silent.
    async fn hang(&self) -> String {
        let patience = self.timeout.saturating_mul(PATIENCE);
        loop {
            self.exchange.gave_up.notified().await;
            if self.silent_since.get().is_some_and(|since| since.elapsed() >= patience) {
                return format!("its program has answered nothing for {}", format_duration(patience));
            }
        }
    }
}
