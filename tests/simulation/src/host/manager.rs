//! One run of a provider manager. It stands in for the actix shell and the routes.

use std::collections::VecDeque;

use mesolith_model::{CallError, ResourceProviderId};
use mesolith_providers::{Effect, Incoming, Manager, Report, Request};

use super::{Machine, Provider, disk::Store};
use crate::{env::Env, network::Arrival, oracle::Promise, settings};

pub struct ManagerShell {
    pub state: Manager,
    pub requests: VecDeque<Request>,
    pub reports: VecDeque<Vec<Report>>,
    /// Each with the ticket of the last write before it.
    held: VecDeque<(u64, Effect)>,
    /// The providers whose removal is confirmed once its ticket is committed.
    removals: Vec<(u64, String)>,
    submitted: u64,
    committed: u64,
}

impl ManagerShell {
    pub fn start(store: &Store, env: &mut Env) -> Self {
        let mut state = Manager::new(settings::providers(), env.uuids(), env.now);
        state.restore(store.rows.values().map(Vec::as_slice)).expect("a manager can read what it has stored");
        let (requests, reports, held, removals) = Default::default();
        Self { state, requests, reports, held, removals, submitted: 0, committed: 0 }
    }

    pub fn take_requests(&mut self, machine: &mut Machine, env: &mut Env) -> Option<()> {
        (!self.requests.is_empty() || self.state.next_deadline()? <= env.now).then_some(())?;
        while let Some(request) = self.requests.pop_front() {
            env.trace("manager <-", &request);
            self.state.request(request, env.now);
            if env.one_in(4) {
                break;
            }
        }
        self.state.wake(env.now);
        self.flush(machine, env);
        Some(())
    }

    pub fn take_calls(&mut self, machine: &mut Machine, env: &mut Env) -> Option<()> {
        let is_admitted = self.state.is_admitted();
        let provider = machine.providers.iter_mut().find(|own| is_admitted && own.wants_to_speak(env))?;
        provider.connect(env);
        while let Some(arrival) = provider.wire.up.receive(env.now) {
            match arrival {
                Arrival::Message(call) => {
                    env.trace("manager <-", &call);
                    self.take_call(Incoming::parse(call).unwrap(), provider, env);
                }
                Arrival::End => self.state.stream_closed(provider.stream?, env.now),
            }
            if env.one_in(4) {
                break;
            }
        }
        self.flush(machine, env);
        Some(())
    }

    fn take_call(&mut self, call: Incoming, provider: &mut Provider, env: &mut Env) {
        match call {
            Incoming::Subscribe(own) => match self.state.subscribe(provider.stream.unwrap(), own, env.now) {
                // The refusal waits for the store, and this provider does not.
                Err(CallError::Conflict(_)) if self.committed < self.submitted => provider.crash(env),
                Err(CallError::Conflict(_)) => provider.retire(),
                outcome => outcome.expect("the manager knows the provider that it has given an id"),
            },
            Incoming::Call(id, call) => {
                if let Err(fault) = self.state.call(&id, provider.stream, call, env.now) {
                    assert!(fault.to_string().contains("is not subscribed"), "a provider's call is refused: {fault}");
                }
            }
        }
    }

    /// MARK_RESOURCE_PROVIDER_GONE.
    pub fn mark_gone(&mut self, id: &ResourceProviderId, machine: &mut Machine, env: &mut Env) {
        let outcome = self.state.mark_gone(id, env.now);
        self.flush(machine, env);
        if outcome.is_ok() {
            env.note("a provider is marked gone");
            self.removals.push((self.submitted, id.to_string()));
        }
    }

    pub fn commit(&mut self, machine: &mut Machine, env: &mut Env) -> Option<()> {
        self.committed = machine.disk.providers.commit(env)?;
        self.release(machine);
        let confirmed = self.removals.extract_if(.., |(ticket, _)| *ticket <= self.committed);
        confirmed.for_each(|(_, id)| env.oracle.promise(Promise::Gone(id)));
        Some(())
    }

    fn flush(&mut self, machine: &mut Machine, env: &mut Env) {
        let (mut writes, mut others) = (Vec::new(), Vec::new());
        for effect in self.state.effects() {
            match effect {
                Effect::Store(write) => writes.push(write),
                other => others.push(other),
            }
        }
        for effect in &others {
            env.trace("manager ->", effect);
            if let Effect::Event(_, event) = effect {
                event.subscribed.iter().for_each(|own| env.oracle.admitted(&own.provider_id.value));
            }
        }
        self.state.assert_consistent();
        if !writes.is_empty() {
            self.submitted = machine.disk.providers.submit(writes);
        }
        self.held.extend(others.into_iter().map(|effect| (self.submitted, effect)));
        self.release(machine);
    }

    fn release(&mut self, machine: &mut Machine) {
        let (ready, mut reports) = (self.held.partition_point(|(ticket, _)| *ticket <= self.committed), Vec::new());
        for (_, effect) in self.held.drain(..ready) {
            let on = |stream| machine.providers.iter().position(|own| own.stream == Some(stream));
            match effect {
                Effect::Report(report) => reports.push(report),
                Effect::Event(stream, event) => {
                    if let Some(at) = on(stream) {
                        machine.providers[at].wire.down.send(event);
                    }
                }
                Effect::EndStream(stream) => {
                    on(stream).into_iter().for_each(|at| machine.providers[at].wire.down.close())
                }
                Effect::Store(_) => {}
            }
        }
        self.reports.extend((!reports.is_empty()).then_some(reports));
    }
}
