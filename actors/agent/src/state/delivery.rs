//! Hands tasks to their executor, in order, each once its volumes are in place and the executor's stream has room.

use mesolith_model::Run;
use mesolith_runtime::Time;
use mesolith_wire::v1;
use prost::Message;

use super::{Agent, Effect, StreamId, events, executors::Contact, updates::News};

impl Agent {
    pub(super) fn hand_over(&mut self, executor: Run, task: Run, info: v1::TaskInfo) {
        if let Some(session) = self.session(executor) {
            session.queued.insert(task, info.into());
        }
        self.deliver(executor);
    }

    pub(super) fn deliver(&mut self, executor: Run) {
        while let Some(task) = self.next_to_deliver(executor) {
            if self.provide(executor, task) {
                return self.session(executor).into_iter().for_each(|session| session.linking = Some(task));
            }
            self.send_launch(executor, task);
        }
    }

    pub(super) fn task_linked(&mut self, task: Run, failure: Option<News>) {
        let Some(executor) = self.tasks.get(&task).and_then(|task| task.container) else { return };
        let Some(session) = self.session(executor).filter(|session| session.linking == Some(task)) else { return };
        session.linking = None;
        match failure {
            Some(news) => {
                session.queued.remove(&task);
                self.announce(task, news);
            }
            None if self.next_to_deliver(executor) == Some(task) => self.send_launch(executor, task),
            None => {}
        }
        self.deliver(executor);
    }

    fn next_to_deliver(&self, executor: Run) -> Option<Run> {
        let session =
            self.containers.get(&executor).filter(|container| container.ending.is_none())?.session.as_ref()?;
        let is_ready = matches!(session.contact, Contact::Subscribed(_)) && session.linking.is_none();
        session.queued.keys().next().copied().filter(|_| is_ready && session.sent < self.window())
    }

    fn send_launch(&mut self, executor: Run, task: Run) {
        let Some(info) = self.session(executor).and_then(|session| session.queued.remove(&task)) else { return };
        self.tell_hooks_of_start(executor, task, &info);
        let (size, window) = (info.encoded_len(), self.window());
        self.notify(executor, events::launch(*info));
        let Some(session) = self.session(executor) else { return };
        session.sent += size;
        if let (Contact::Subscribed(stream), true) = (session.contact, session.sent >= window) {
            self.effects.push(Effect::AwaitReader(stream));
        }
    }

    /// Takes the news that an executor has read its events.
    pub fn stream_drained(&mut self, stream: StreamId, now: Time) {
        self.now = now;
        let Some(&executor) = self.streams.get(&stream) else { return };
        self.session(executor).into_iter().for_each(|session| session.sent = 0);
        self.deliver(executor);
    }

    /// Small enough that an executor which is busy for a while does not count as one that has stopped reading.
    fn window(&self) -> usize {
        self.config.max_stream_buffer / 8
    }
}
