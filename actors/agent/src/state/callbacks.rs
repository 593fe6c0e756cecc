//! Executors that the agent must call: each leaves an address, and only the edge that knows it speaks for them.

use mesolith_model::{
    CallError, Run,
    executor::{Caller, Standing},
};

use super::{Agent, Effect, executors::Contact};

impl Agent {
    /// What it knows of the executor that somebody names.
    pub fn standing(&self, caller: &Caller) -> Standing {
        let Ok(run) = self.executor_named(caller) else { return Standing::Unknown };
        match self.callback(run).zip(self.id.clone()) {
            Some((own, agent)) => Standing::Called { callback: own.into(), has_stream: self.has_stream(run), agent },
            None if self.is_awaited(run) => Standing::Awaited,
            None => Standing::Subscribed,
        }
    }

    /// Notes why an executor has no stream. If it ends without one, its tasks' statuses say so.
    pub fn remark_on(&mut self, caller: &Caller, remark: String) {
        let Ok(run) = self.executor_named(caller) else { return };
        if !self.has_stream(run) {
            self.containers.entry(run).and_modify(|own| own.remark = Some(remark.into()));
        }
    }

    /// Takes a framework's message that has not passed the master, and so proves nothing about its sender.
    pub fn relay_unproven(&mut self, caller: &Caller, data: Vec<u8>) -> Result<(), CallError> {
        let run = match (self.is_registered(), self.links.authenticates_frameworks) {
            (false, _) => Err(CallError::Unavailable("the agent has no link to a master".into())),
            (true, true) => Err(CallError::NotSubscribed(
                "frameworks must authenticate, so their messages must go through the master".into(),
            )),
            (true, false) => self.executor_named(caller),
        };
        let run = run.inspect_err(|_| self.counters.invalid_messages += 1)?;
        self.relay_to_executor(run, data);
        Ok(())
    }

    /// An executor keeps the callback of its first subscription, or its lack of one.
    pub(super) fn check_callback(&self, run: Run, given: Option<&str>) -> Result<(), CallError> {
        let own = self.callback(run);
        if own == given || (own.is_none() && self.is_awaited(run)) {
            return Ok(());
        }
        let executor = &self.containers[&run].facts.executor_id;
        Err(CallError::NotSubscribed(format!("the executor {executor} has subscribed by another way")))
    }

    pub(super) fn note_subscription(&mut self, run: Run, callback: Option<String>, refuses_groups: bool) {
        let Some(container) = self.containers.get_mut(&run) else { return };
        let Some(session) = &mut container.session else { return };
        (container.remark, session.refuses_groups) = (None, refuses_groups);
        if session.callback != callback {
            session.callback = callback;
            self.store_container(run);
        }
    }

    /// For an executor whose process has outlived the agent's last run.
    pub(super) fn invite(&mut self, run: Run) {
        let Some(callback) = self.callback(run).filter(|_| self.contact(run) == Some(Contact::Expected)) else {
            return;
        };
        let facts = &self.containers[&run].facts;
        let caller = Caller { framework: facts.framework.to_string(), executor: facts.executor_id.to_string() };
        self.effects.push(Effect::Invite(caller, callback.into()));
    }

    fn has_stream(&self, run: Run) -> bool {
        matches!(self.contact(run), Some(Contact::Subscribed(_)))
    }

    pub(super) fn is_awaited(&self, run: Run) -> bool {
        matches!(self.contact(run), Some(Contact::Awaited | Contact::Expected))
    }

    fn callback(&self, run: Run) -> Option<&str> {
        self.containers[&run].session.as_ref()?.callback.as_deref()
    }
}
