//! What concerns the whole process: panics, signals and limits.

use std::{fmt, panic, process::ExitCode};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::signal::unix::{Signal, SignalKind, signal};

use crate::Error;

/// Makes any panic but a hook's end the process. A daemon recovers from its store, but not from a dead actor.
pub fn abort_on_panic() {
    let report = panic::take_hook();
    panic::set_hook(Box::new(move |info| {
        report(info);
        if !mesolith_hooks::panic_is_contained() {
            std::process::abort()
        }
    }));
}

/// Allows as many open files as the hard limit does, since every agent and framework takes one or two.
pub fn raise_descriptor_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    if let Err(error) = setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }) {
        tracing::warn!("cannot raise the limit on open files: {error}");
    }
}

/// Keeps what the parent has left open from hook programs and other children.
pub fn seal_descriptors() {
    if let Err(error) = mesolith_containerizer::seal_inherited_descriptors() {
        tracing::warn!("inherited descriptors may reach child processes: cannot list /proc/self/fd: {error}");
    }
}

/// A signal that asks for an end, with its number.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Stop {
    Hangup = 1,
    Interrupt = 2,
    Terminate = 15,
}

impl Stop {
    /// What a shell reports of a program that it has ended.
    pub fn exit_code(self) -> u8 {
        128 + self as u8
    }
}

impl fmt::Display for Stop {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::Hangup => "SIGHUP",
            Self::Interrupt => "SIGINT",
            Self::Terminate => "SIGTERM",
        })
    }
}

/// Keeps a signal from ending the process, and lets it be waited for.
pub fn catch(kind: SignalKind) -> Result<Signal, Error> {
    signal(kind).map_err(|error| Error(format!("cannot catch signals: {error}")))
}

/// SIGTERM and SIGINT, which no longer end the process once this exists.
pub struct StopSignals {
    terminate: Signal,
    interrupt: Signal,
    hangup: Option<Signal>,
}

impl StopSignals {
    pub fn catch() -> Result<Self, Error> {
        let (terminate, interrupt) = (catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?);
        Ok(Self { terminate, interrupt, hangup: None })
    }

    /// Adds SIGHUP, for a command that has something to clean up when its terminal closes. A process that was
    /// started to ignore it, as by `nohup`, goes on ignoring it.
    pub fn and_hangup(self) -> Self {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        Self { hangup: mask.filter(|ignored| ignored & 1 == 0).and_then(|_| signal(SignalKind::hangup()).ok()), ..self }
    }

    /// Waits for the next one.
    pub async fn next(&mut self) -> Stop {
        tokio::select! {
            _ = self.terminate.recv() => Stop::Terminate,
            _ = self.interrupt.recv() => Stop::Interrupt,
            Some(()) = async { self.hangup.as_mut()?.recv().await } => Stop::Hangup,
        }
    }

    /// Runs `work` to its end, or until a signal comes.
    pub async fn interrupt<T>(&mut self, work: impl Future<Output = T>) -> Option<T> {
        tokio::select! {
            outcome = work => Some(outcome),
            _ = self.next() => None,
        }
    }
}

/// Runs a daemon in an actix system of its own, and logs its error if it has one.
pub fn serve(daemon: impl AsyncFnOnce(StopSignals) -> Result<(), Error>) -> ExitCode {
    seal_descriptors();
    let system = actix::System::new();
    let outcome = system.block_on(async { daemon(StopSignals::catch()?).await });
    // Dropping it would wait for blocking work, such as the lookup of a name.
    std::mem::forget(system);
    match outcome {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            error.0.lines().for_each(|line| tracing::error!("{line}"));
            ExitCode::FAILURE
        }
    }
}
