//! Runs a command in a container, as `docker exec` does.

use std::time::Duration;

use bollard::{
    errors::Error,
    exec::{StartExecOptions, StartExecResults},
    models::ExecConfig,
    query_parameters::ResizeExecOptions,
};
use rustix::process::Signal;
use tokio::time::{sleep, timeout};

use super::{
    LAST_OUTPUT, Order, Wish, Wishes,
    container::exit_code,
    order::Input,
    process::Process,
    streams::{self, DETACH_KEYS},
};
use crate::docker::engine::{Engine, KILLED, explain};

const POLL: Duration = Duration::from_millis(20);

struct Visit<'a> {
    engine: &'a Engine,
    container: &'a str,
    id: String,
}

pub async fn run(
    engine: &Engine,
    order: &Order,
    words: &[String],
    variables: &[(String, String)],
    wishes: Wishes,
) -> Result<i32, String> {
    let exec = ExecConfig {
        cmd: Some(words.into()),
        env: Some(variables.iter().map(|(name, value)| format!("{name}={value}")).collect()),
        tty: Some(order.input == Input::Terminal),
        console_size: streams::window().map(|(rows, columns)| vec![rows.into(), columns.into()]),
        attach_stdin: Some(order.input != Input::Nothing),
        attach_stdout: Some(true),
        attach_stderr: Some(true),
        detach_keys: Some(DETACH_KEYS.into()),
        ..Default::default()
    };
    let id = engine.0.create_exec(&order.name, exec).await.map_err(explain)?.id;
    let visit = Visit { engine, container: &order.name, id };
    tokio::select! {
        code = visit.follow(order.input) => code.map_err(explain),
        () = visit.obey(wishes) => Ok(KILLED.into()),
    }
}

impl Visit<'_> {
    async fn follow(&self, kind: Input) -> Result<i32, Error> {
        // Without `tty` here the output comes in frames even from a terminal, so no byte of it is taken for a header.
        if let StartExecResults::Attached { output, input } = self.engine.0.start_exec(&self.id, None).await? {
            tokio::join!(streams::relay(output, input, kind), self.resize());
        }
        let mut pause = Duration::from_millis(1);
        loop {
            let found = self.engine.0.inspect_exec(&self.id).await?;
            if let (false, Some(code)) = (found.running == Some(true), found.exit_code) {
                return Ok(exit_code(code));
            }
            sleep(pause).await;
            pause = (pause * 2).min(Duration::from_millis(500));
        }
    }

    /// Returns a little after it has killed the command.
    async fn obey(&self, mut wishes: Wishes) {
        loop {
            match wishes.next().await {
                Wish::Resize => self.resize().await,
                Wish::Terminate => _ = timeout(LAST_OUTPUT * 5, self.signal(Signal::TERM)).await,
                Wish::Kill => break,
            }
        }
        _ = timeout(LAST_OUTPUT * 5, self.signal(Signal::KILL)).await;
        sleep(LAST_OUTPUT).await;
    }

    /// The daemon has no call for this. An agent that may not do it from the host needs the container's shell.
    async fn signal(&self, signal: Signal) -> Result<(), Error> {
        let found = loop {
            let found = self.engine.0.inspect_exec(&self.id).await?;
            if found.pid.is_some_and(|pid| pid > 0) || found.running != Some(true) && found.exit_code.is_some() {
                break found;
            }
            sleep(POLL).await;
        };
        let process = Process::find(found.pid, found.container_id.as_deref()).filter(|_| found.running == Some(true));
        let Some(pid) = process.filter(|own| !own.signal_group(signal)).and_then(|own| own.inner_pid()) else {
            return Ok(());
        };
        let words = ["/bin/sh".into(), "-c".into(), format!("kill -{} -{pid}", signal.as_raw())];
        let exec =
            self.engine.0.create_exec(self.container, ExecConfig { cmd: Some(words.into()), ..Default::default() });
        let detached = StartExecOptions { detach: true, ..Default::default() };
        self.engine.0.start_exec(&exec.await?.id, Some(detached)).await.map(drop)
    }

    async fn resize(&self) {
        if let Some((rows, columns)) = streams::window() {
            let size = ResizeExecOptions { h: rows.into(), w: columns.into() };
            _ = timeout(LAST_OUTPUT * 5, self.engine.0.resize_exec(&self.id, size)).await;
        }
    }
}
