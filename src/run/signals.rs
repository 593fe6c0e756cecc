//! Ctrl-C, SIGTERM and SIGHUP: the first asks for an orderly end, and the second allows none.

use tokio::sync::mpsc;

use crate::{
    Error,
    process::{Stop, StopSignals},
};

pub struct Signals(mpsc::UnboundedReceiver<u8>);

impl Signals {
    pub fn catch() -> Result<Self, Error> {
        let mut signals = StopSignals::catch()?.and_hangup();
        let (sender, receiver) = mpsc::unbounded_channel();
        tokio::task::spawn_local(async move {
            let _ = sender.send(signals.next().await.exit_code());
            loop {
                match signals.next().await {
                    // A closing terminal may send several.
                    Stop::Hangup => {}
                    second => std::process::exit(second.exit_code().into()),
                }
            }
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
