//! What concerns the whole process: panics, signals and limits.

use std::{panic, process::ExitCode};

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

/// SIGHUP, unless the process was started to ignore it, as by `nohup`.
pub struct Hangup(Option<Signal>);

impl Hangup {
    pub fn catch() -> Self {
        let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
        let mask = status.lines().find_map(|line| u64::from_str_radix(line.strip_prefix("SigIgn:")?.trim(), 16).ok());
        Self(mask.filter(|ignored| ignored & 1 == 0).and_then(|_| signal(SignalKind::hangup()).ok()))
    }

    pub async fn next(&mut self) {
        match &mut self.0 {
            Some(signal) => _ = signal.recv().await,
            None => std::future::pending().await,
        }
    }
}

/// SIGTERM and SIGINT, which no longer end the process once this exists.
pub struct StopSignals([Signal; 2], Hangup);

impl StopSignals {
    fn catch() -> Result<Self, Error> {
        let catch = |kind| signal(kind).map_err(|error| Error(format!("cannot catch signals: {error}")));
        Ok(Self([catch(SignalKind::terminate())?, catch(SignalKind::interrupt())?], Hangup(None)))
    }

    /// Adds SIGHUP, for a command that has something to clean up when its terminal closes.
    pub fn and_hangup(self) -> Self {
        Self(self.0, Hangup::catch())
    }

    /// Waits for the next one, and returns its name.
    pub async fn next(&mut self) -> &'static str {
        let [terminate, interrupt] = &mut self.0;
        tokio::select! {
            _ = terminate.recv() => "SIGTERM",
            _ = interrupt.recv() => "SIGINT",
            () = self.1.next() => "SIGHUP",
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
