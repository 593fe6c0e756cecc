//! Hands tasks to their custom executor, in order, each once its volumes are in place and the executor's stream has
//! room. Those of a group go together.

use mesolith_model::Run;
use mesolith_runtime::Time;
use mesolith_wire::v1::{self, TaskState, task_status::Reason};
use prost::Message;

use super::{
    Agent, Effect, StreamId, events,
    executors::{Contact, Session},
    launch::Arrival,
    updates::News,
};

/// A task that its executor has not been sent.
#[derive(Debug)]
pub(super) struct Queued {
    info: Box<v1::TaskInfo>,
    group: Option<Run>,
    /// Its resources are published and its volumes linked.
    is_provided: bool,
}

impl Session {
    /// A queued task with the rest of its group.
    fn batch(&self, task: Run) -> Vec<Run> {
        let Some(group) = self.queued[&task].group else { return vec![task] };
        self.queued.range(group..).take_while(|(_, own)| own.group == Some(group)).map(|(run, _)| *run).collect()
    }
}

impl Agent {
    pub(super) fn hand_over(&mut self, executor: Run, arrivals: Vec<Arrival>) {
        let Some(session) = self.session(executor) else { return };
        for Arrival { owner, run, spec, group, .. } in arrivals {
            let info = spec.into_wire(&owner.spec, &owner.role).into();
            session.queued.insert(run, Queued { info, group, is_provided: false });
        }
        self.deliver(executor);
    }

    pub(super) fn deliver(&mut self, executor: Run) {
        while let Some(batch) = self.next_to_deliver(executor) {
            if self.session(executor).is_some_and(|own| own.refuses_groups && own.queued[&batch[0]].group.is_some()) {
                let message = "Task groups are not supported by this executor: it must use the v1 HTTP API for them";
                let news = News::from_agent(TaskState::TaskError, Reason::TaskGroupInvalid, message);
                self.withdraw(executor, batch[0], &news);
                continue;
            }
            for &task in &batch {
                let is_provided = self.session(executor).is_some_and(|session| session.queued[&task].is_provided);
                if !is_provided && self.provide(executor, task) {
                    return self.session(executor).into_iter().for_each(|session| session.linking = Some(task));
                }
            }
            self.send_launch(executor, &batch);
        }
    }

    pub(super) fn task_linked(&mut self, task: Run, failure: Option<News>) {
        let Some(executor) = self.tasks.get(&task).and_then(|task| task.container) else { return };
        let Some(session) = self.session(executor).filter(|session| session.linking == Some(task)) else { return };
        session.linking = None;
        match failure {
            Some(news) => self.withdraw(executor, task, &news),
            None => session.queued.get_mut(&task).into_iter().for_each(|own| own.is_provided = true),
        }
        self.deliver(executor);
    }

    /// Ends a queued task, and the rest of its group.
    pub(super) fn withdraw(&mut self, executor: Run, task: Run, news: &News) {
        let Some(session) = self.session(executor).filter(|own| own.queued.contains_key(&task)) else { return };
        let batch = session.batch(task);
        batch.iter().for_each(|task| _ = session.queued.remove(task));
        session.linking.take_if(|linking| batch.contains(linking));
        batch.into_iter().for_each(|task| self.announce(task, news.clone()));
    }

    fn next_to_deliver(&self, executor: Run) -> Option<Vec<Run>> {
        let session =
            self.containers.get(&executor).filter(|container| container.ending.is_none())?.session.as_ref()?;
        let is_ready = matches!(session.contact, Contact::Subscribed(_)) && session.linking.is_none();
        session.queued.keys().next().filter(|_| is_ready && session.sent < self.window()).map(|own| session.batch(*own))
    }

    fn send_launch(&mut self, executor: Run, batch: &[Run]) {
        let (mut infos, mut is_group) = (Vec::new(), false);
        for task in batch {
            let Some(queued) = self.session(executor).and_then(|session| session.queued.remove(task)) else { continue };
            self.tell_hooks_of_start(executor, *task, &queued.info);
            is_group = queued.group.is_some();
            infos.push(*queued.info);
        }
        let (size, window) = (infos.iter().map(Message::encoded_len).sum::<usize>(), self.window());
        let Some(event) = (if is_group { Some(events::launch_group(infos)) } else { infos.pop().map(events::launch) })
        else {
            return;
        };
        self.notify(executor, event);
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
