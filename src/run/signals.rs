//! Ctrl-C, SIGTERM and SIGHUP: the first asks for an orderly end, and the second allows none.

use std::io;

use tokio::{
    signal::unix::{SignalKind, signal},
    sync::mpsc,
};

use crate::process::Hangup;

pub struct Signals(mpsc::UnboundedReceiver<u8>);

impl Signals {
    pub fn catch() -> io::Result<Self> {
        let (mut interrupt, mut terminate) = (signal(SignalKind::interrupt())?, signal(SignalKind::terminate())?);
        let mut hangup = Hangup::catch();
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::task::spawn_local(async move {
            let mut next = async || {
                tokio::select! {
                    _ = interrupt.recv() => 130,
                    _ = terminate.recv() => 143,
                }
            };
            // A closing terminal may send several, so a second one does not count.
            let first = tokio::select! {
                code = next() => code,
                () = hangup.next() => 129,
            };
            let _ = sender.send(first);
            std::process::exit(next().await.into());
        });
        Ok(Self(receiver))
    }

    /// Waits for the first signal, and returns the exit code that stands for it. It does so only once.
    pub async fn first(&mut self) -> u8 {
        match self.0.recv().await {
            Some(code) => code,
            None => std::future::pending().await,
        }
    }
}
