//! The process that stands in for a container, or for a command in one, under the keeper.
//!
//! Its streams are the container's, and so is its exit code. SIGTERM asks it to terminate the container, and SIGUSR1,
//! which the keeper sends in place of SIGKILL, to kill it.

mod container;
mod order;
mod process;
mod streams;
mod visit;

use std::{io, time::Duration};

use tokio::signal::unix::{Signal, SignalKind, signal};

use self::order::Errand;
pub use self::order::Order;
use super::engine::Engine;

/// The exit code for a failure of Docker or of the attendant, as with `docker run`.
pub const FAILED: i32 = 125;
/// Begins the line in `stderr` that explains such a failure.
pub const PREFIX: &str = "mesolith-docker: ";

/// How long the last output of something that was killed may take.
const LAST_OUTPUT: Duration = Duration::from_secs(2);

/// Carries out the order in this process's arguments, and exits.
pub fn attend() -> io::Result<()> {
    let order = Order::received().ok_or_else(|| io::Error::other("only an agent starts this"))?;
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    let code = runtime.block_on(async {
        let wishes = Wishes::new().map_err(|error| format!("cannot take signals: {error}"))?;
        let engine = Engine::new(&order.socket, &order.version)?;
        match &order.errand {
            Errand::Run { work_dir } => container::run(&engine, &order, work_dir, wishes).await,
            Errand::Visit { words, variables } => visit::run(&engine, &order, words, variables, wishes).await,
        }
    });
    // A thread may be blocked on the input, so the runtime is never dropped.
    std::process::exit(code.unwrap_or_else(|fault| {
        eprintln!("{PREFIX}{fault}");
        FAILED
    }))
}

enum Wish {
    Terminate,
    Kill,
    /// The terminal has a new size.
    Resize,
}

struct Wishes {
    terminate: Signal,
    kill: Signal,
    hang_up: Signal,
    resize: Signal,
}

impl Wishes {
    fn new() -> io::Result<Self> {
        Ok(Self {
            terminate: signal(SignalKind::terminate())?,
            kill: signal(SignalKind::user_defined1())?,
            hang_up: signal(SignalKind::hangup())?,
            resize: signal(SignalKind::window_change())?,
        })
    }

    async fn next(&mut self) -> Wish {
        tokio::select! {
            biased;
            _ = self.kill.recv() => Wish::Kill,
            _ = self.hang_up.recv() => Wish::Kill,
            _ = self.terminate.recv() => Wish::Terminate,
            _ = self.resize.recv() => Wish::Resize,
        }
    }
}
