//! A session on an agent: its launch, its output, and its exit status.

use std::{os::unix::process::ExitStatusExt, process::ExitStatus};

use mesolith_wire::{
    Encoding, Wire, recordio,
    v1::{
        self,
        agent::{Call, ProcessIo, Response, call, process_io::data},
    },
};
use reqwest::StatusCode;
use rustix::{
    process::Signal,
    stdio::{stderr, stdout},
};
use tokio::signal::unix::SignalKind;

use super::{input, tty::Raw};
use crate::{
    client::{self, Fault},
    operator::AgentApi,
    process::{self, StopSignals},
    terminal::{self, printable},
};

const LARGEST_RECORD: usize = 16 << 20;
/// What a shell gives for a program that it cannot start.
const CANNOT_START: u8 = 127;

pub struct Session {
    /// It has no timeout for reads, since a command may be silent for hours.
    http: reqwest::Client,
    agent: AgentApi,
    peer: String,
    container_id: v1::ContainerId,
}

impl Session {
    pub fn new(agent: AgentApi, container_id: v1::ContainerId) -> Result<Self, String> {
        let tls = agent.target.tls().map_err(|fault| fault.to_string())?;
        let http = client::builder(tls).build().map_err(|error| format!("cannot start: {error}"))?;
        Ok(Self { http, peer: agent.peer(), agent, container_id })
    }

    /// Returns the exit code. However it returns, the connection closes, at which the agent kills the command.
    pub async fn run(
        &self,
        command: v1::CommandInfo,
        terminal: Option<v1::ContainerInfo>,
        passes_input: bool,
    ) -> Result<u8, String> {
        let mut stop = StopSignals::catch().map_err(|error| error.0)?.and_hangup();
        let mut quit = process::catch(SignalKind::quit()).map_err(|error| error.0)?;
        tokio::select! {
            outcome = self.converse(command, terminal, passes_input) => outcome,
            signal = stop.next() => Ok(signal.exit_code()),
            _ = quit.recv() => Ok(ended_by(Signal::QUIT.as_raw())),
        }
    }

    async fn converse(
        &self,
        command: v1::CommandInfo,
        terminal: Option<v1::ContainerInfo>,
        passes_input: bool,
    ) -> Result<u8, String> {
        let has_tty = terminal.is_some();
        let sources = input::Sources::new(passes_input, has_tty)?;
        let launch = call::LaunchNestedContainerSession {
            container_id: self.container_id.clone(),
            command: Some(command),
            container: terminal,
        };
        let launch = Call { launch_nested_container_session: Some(launch), ..Call::default() };
        let output = match self.call(call::Type::LaunchNestedContainerSession, launch).await {
            Err(fault) if fault.status == Some(StatusCode::BAD_REQUEST) => {
                terminal::remark("exec", &fault.text);
                return Ok(CANNOT_START);
            }
            output => output?,
        };
        let raw = if passes_input && has_tty { Raw::enter() } else { Ok(None) };
        let raw = raw.map_err(|error| format!("cannot set up the terminal: {error}"))?;
        let is_read = tokio::select! {
            biased;
            is_read = self.show(output) => is_read?,
            Err(fault) = input::attach(&self.agent, &self.container_id, sources) => {
                return Err(format!("cannot pass input to {}: {fault}", self.peer));
            }
        };
        drop(raw);
        if is_read { self.exit_code().await } else { Ok(ended_by(Signal::PIPE.as_raw())) }
    }

    /// Copies the output to its end. Returns false if its reader has gone before that.
    async fn show(&self, mut output: reqwest::Response) -> Result<bool, String> {
        let mut decoder = recordio::Decoder::new(LARGEST_RECORD);
        while client::piece(&self.peer, &mut output, |piece| decoder.push(piece)).await? {
            while let Some(record) = decoder.next_record().map_err(|fault| self.unreadable(fault))? {
                let Some(data) = self.decode::<ProcessIo>(&record)?.data else { continue };
                let target = if data.r#type() == data::Type::Stderr { stderr() } else { stdout() };
                // A slow reader must hold up neither input nor signals.
                let written = tokio::task::spawn_blocking(move || terminal::write(target, data.data()));
                if !written.await.map_err(|error| error.to_string())?? {
                    return Ok(false);
                }
            }
        }
        if decoder.is_mid_record() { Err(self.unreadable("it ends within a record")) } else { Ok(true) }
    }

    async fn exit_code(&self) -> Result<u8, String> {
        let container_id = || self.container_id.clone();
        let wait = Some(call::WaitNestedContainer { container_id: container_id() });
        let answer =
            self.call(call::Type::WaitNestedContainer, Call { wait_nested_container: wait, ..Call::default() });
        let answer = self.decode::<Response>(&client::body(&self.peer, answer.await?).await?)?;
        let end = answer.wait_nested_container.unwrap_or_default();
        let remove = Some(call::RemoveNestedContainer { container_id: container_id() });
        // What is not removed now goes with the task.
        let _ = self
            .call(call::Type::RemoveNestedContainer, Call { remove_nested_container: remove, ..Call::default() })
            .await;
        let unknown = || format!("the command has ended, and its exit status is not known. {}", end.message());
        let status = ExitStatus::from_raw(end.exit_status.ok_or_else(unknown)?);
        Ok(status.signal().map_or(status.code().unwrap_or(1) as u8, ended_by))
    }

    async fn call(&self, kind: call::Type, arguments: Call) -> Result<reqwest::Response, Fault> {
        let call = Call { r#type: Some(kind.into()), ..arguments };
        self.agent.call(&self.http, &call).await
    }

    fn decode<M: Wire>(&self, bytes: &[u8]) -> Result<M, String> {
        Encoding::Protobuf.decode(bytes).map(|decoded| decoded.message).map_err(|fault| self.unreadable(fault))
    }

    fn unreadable(&self, fault: impl ToString) -> String {
        format!("{} sends an answer that cannot be read: {}", self.peer, printable(&fault.to_string(), 200))
    }
}

fn ended_by(signal: i32) -> u8 {
    128 | signal as u8
}
