//! A scheduler that is behind with its events. Agents send updates until they are acknowledged, so the master need
//! not queue those: it notes which it has passed over, and asks for them again as the scheduler catches up.

use std::collections::BTreeMap;

use mesolith_model::{AgentId, FrameworkId, Run};
use mesolith_runtime::Time;
use mesolith_wire::{
    link::{self, to_agent::Message},
    v1,
};
use prost::Message as _;

use super::{Effect, Master, StreamId, events, framework::FrameworkEntry};

#[derive(Debug, Default)]
pub(super) struct Backlog {
    /// Its unread events have passed `--max_stream_buffer`, and have not drained since.
    is_full: bool,
    awaits_reader: bool,
    /// With the size of each update.
    passed_over: BTreeMap<(AgentId, Run), usize>,
}

impl Master {
    /// Takes the news that more than `--max_stream_buffer` of events wait on a stream.
    pub fn stream_filled(&mut self, stream: StreamId) {
        let Some(framework) = self.streams.get(&stream).cloned() else { return };
        self.backlog(&framework).into_iter().for_each(|backlog| backlog.is_full = true);
        self.await_reader(&framework);
    }

    /// Takes the news that a scheduler has read its events, and gives it more.
    pub fn stream_drained(&mut self, stream: StreamId, now: Time) {
        self.now = now;
        let Some(framework) = self.streams.get(&stream).cloned() else { return };
        self.backlog(&framework).into_iter().for_each(|own| (own.is_full, own.awaits_reader) = (false, false));
        self.ask_again(&framework, self.config.max_stream_buffer / 2);
        self.answer(&framework);
    }

    pub(super) fn await_reader(&mut self, framework: &FrameworkId) {
        let Some(stream) = self.frameworks.get_mut(framework).and_then(FrameworkEntry::stream_mut) else { return };
        if !std::mem::replace(&mut stream.backlog.awaits_reader, true) {
            self.effects.push(Effect::AwaitReader(stream.id));
        }
    }

    /// Sends an agent's update on, unless the stream is full.
    pub(super) fn pass_on(&mut self, framework: &FrameworkId, agent: &AgentId, run: Run, status: v1::TaskStatus) {
        let Some(backlog) = self.backlog(framework) else { return };
        if backlog.is_full {
            backlog.passed_over.insert((agent.clone(), run), status.encoded_len());
            return;
        }
        if !backlog.passed_over.is_empty() {
            backlog.passed_over.remove(&(agent.clone(), run));
            // One more for each that comes keeps the same amount on its way.
            self.ask_again(framework, 1);
        }
        self.notify(framework, events::update(status));
    }

    /// Asks for updates that were passed over, until they make up `bytes`.
    fn ask_again(&mut self, framework: &FrameworkId, mut bytes: usize) {
        while bytes > 0
            && let Some(((agent, run), size)) = self.backlog(framework).and_then(|own| own.passed_over.pop_first())
        {
            if self.occupant(&agent, run).is_some() && self.order(&agent, Message::Resend(link::Resend { run: run.0 }))
            {
                bytes = bytes.saturating_sub(size);
            }
        }
    }

    fn backlog(&mut self, framework: &FrameworkId) -> Option<&mut Backlog> {
        Some(&mut self.frameworks.get_mut(framework)?.stream_mut()?.backlog)
    }
}
