//! Starts a container, and follows it to its end.

use std::{cell::Cell, path::Path, time::Duration};

use bollard::{
    container::AttachContainerResults,
    errors::Error,
    query_parameters::{AttachContainerOptions, ResizeContainerTTYOptions},
};
use futures::{FutureExt, StreamExt};
use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use super::{
    LAST_OUTPUT, Order, Wish, Wishes,
    order::Input,
    process::Process,
    streams::{self, DETACH_KEYS},
};
use crate::{
    docker::engine::{Engine, KILLED, explain, is_missing},
    journal,
    presence::Presence,
};

/// The pause between attempts to reach a daemon that has gone away.
const RETRY: Duration = Duration::from_millis(500);
/// How many of them a container that has ended waits for its exit code.
const ATTEMPTS: u32 = 20;

struct Attended<'a> {
    engine: &'a Engine,
    order: &'a Order,
    first: Option<Process>,
    stop_signal: Option<String>,
    is_killed: Cell<bool>,
}

/// It is attached before it starts, so no output is missed, and none is ever read back from Docker's logs.
pub async fn run(engine: &Engine, order: &Order, work_dir: &str, mut wishes: Wishes) -> Result<i32, String> {
    let mut own = Attended { engine, order, first: None, stop_signal: None, is_killed: Cell::new(false) };
    let attached = own.attach().await.map_err(explain)?;
    let code = if let Some(Wish::Terminate | Wish::Kill) = wishes.next().now_or_never() {
        own.is_killed.set(true);
        Ok(KILLED.into())
    } else {
        engine.0.start_container(&order.name, None).await.map_err(explain)?;
        own.resize().await;
        if let Ok(found) = engine.inspect(&order.name).await {
            own.first = Process::find(found.state.and_then(|state| state.pid), found.id.as_deref());
            own.stop_signal = found.config.and_then(|config| config.stop_signal).filter(|name| !name.is_empty());
        }
        tokio::select! {
            code = own.follow(attached) => code,
            () = own.obey(wishes) => Ok(KILLED.into()),
        }
    };
    // An agent reads how it ended and removes it. None may ever come for one that was killed in their absence.
    let presence = Presence::open(&Path::new(work_dir).join(journal::DIRECTORY));
    if own.is_killed.get() && !presence.is_ok_and(|presence| presence.agent_is_here()) {
        _ = timeout(RETRY * ATTEMPTS, engine.remove(&order.name)).await;
    }
    code
}

impl Attended<'_> {
    async fn attach(&self) -> Result<AttachContainerResults, Error> {
        let (stdin, detach_keys) = (self.order.input != Input::Nothing, Some(DETACH_KEYS.into()));
        let options =
            AttachContainerOptions { stream: true, stdout: true, stderr: true, logs: false, stdin, detach_keys };
        self.engine.0.attach_container(&self.order.name, Some(options)).await
    }

    async fn follow(&self, attached: AttachContainerResults) -> Result<i32, String> {
        let (mut attached, mut attempts) = (Some(attached), 0);
        loop {
            if let Some(AttachContainerResults { output, input }) = attached.take()
                && let ((), Some(code)) = tokio::join!(streams::relay(output, input, self.order.input), self.wait())
            {
                return Ok(code);
            }
            sleep(RETRY).await;
            match self.engine.inspect(&self.order.name).await.map(|found| found.state.unwrap_or_default()) {
                Ok(state) if state.running == Some(true) => attached = self.attach().await.ok(),
                Ok(state) => return Ok(exit_code(state.exit_code.unwrap_or(-1))),
                Err(error) if is_missing(&error) => return Err("the container was removed".into()),
                Err(error) if attempts >= ATTEMPTS => return Err(format!("its exit code is lost: {}", explain(error))),
                Err(_) => attempts += u32::from(self.first.as_ref().is_some_and(Process::has_ended)),
            }
        }
    }

    /// Returns nothing if the connection breaks.
    async fn wait(&self) -> Option<i32> {
        let docker = self.engine.0.clone().with_timeout(Duration::from_secs(u32::MAX.into()));
        match std::pin::pin!(docker.wait_container(&self.order.name, None)).next().await? {
            Ok(answer) => (answer.status_code >= 0).then(|| exit_code(answer.status_code)),
            Err(Error::DockerContainerWaitError { code, .. }) => Some(exit_code(code)),
            Err(_) => None,
        }
    }

    /// Returns a little after it has killed the container.
    async fn obey(&self, mut wishes: Wishes) {
        let directly = |signal| self.first.as_ref().is_some_and(|first| first.signal(signal));
        loop {
            match wishes.next().await {
                Wish::Resize => self.resize().await,
                Wish::Terminate if self.stop_signal.is_none() && directly(Signal::TERM) => {}
                Wish::Terminate => {
                    let (engine, name, signal) =
                        (self.engine.clone(), self.order.name.clone(), self.stop_signal.clone());
                    tokio::spawn(async move { engine.signal(&name, signal.as_deref().unwrap_or("TERM")).await });
                }
                Wish::Kill => break,
            }
        }
        self.is_killed.set(true);
        while !directly(Signal::KILL) {
            match self.engine.signal(&self.order.name, "KILL").await {
                Ok(()) | Err(Error::DockerResponseServerError { status_code: 404 | 409, .. }) => break,
                Err(_) => sleep(RETRY).await,
            }
        }
        sleep(LAST_OUTPUT).await;
    }

    async fn resize(&self) {
        if let Some((rows, columns)) = streams::window() {
            let size = ResizeContainerTTYOptions { h: rows.into(), w: columns.into() };
            _ = timeout(LAST_OUTPUT, self.engine.0.resize_container_tty(&self.order.name, size)).await;
        }
    }
}

pub(super) fn exit_code(code: i64) -> i32 {
    u8::try_from(code).unwrap_or(u8::MAX).into()
}
