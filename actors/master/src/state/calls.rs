//! Checks who is calling, and hands each call to its concern.

use mesolith_allocator::Change;
use mesolith_model::{CallError, FrameworkId, Role, quoted, scheduler::Call};
use mesolith_runtime::Time;

use super::{Effect, Master, StreamId, metrics::Counter};

/// The answer to a call. A remark says why a call that clients expect to succeed had no effect.
pub(crate) type Outcome = Result<Option<String>, CallError>;

impl Master {
    /// Carries out a call, or refuses it and changes nothing. `stream` is the `Mesos-Stream-Id` header, if that is a
    /// uuid. A remark in the result says why an accepted call had no effect.
    pub fn call(&mut self, framework: &str, stream: Option<StreamId>, call: Call, now: Time) -> Outcome {
        self.now = now;
        let id = self.caller(framework, stream)?;
        self.counters.count(Counter::of_call(&call));
        self.frameworks.get_mut(&id).into_iter().for_each(|entry| entry.tally.calls[call.kind() as usize] += 1);
        self.log_call(&id, &call);
        match call {
            Call::Teardown => self.remove_framework(&id, "it sent TEARDOWN"),
            Call::UpdateFramework(subscription) => self.update_framework(&id, *subscription)?,
            Call::Accept(accept) => self.accept(&id, accept),
            Call::Decline { offers, refusal } => self.decline(&id, &offers, refusal),
            Call::Revive(roles) => self.set_suppressed(id, &roles, false)?,
            Call::Suppress(roles) => self.set_suppressed(id, &roles, true)?,
            Call::Kill { task, grace_period } => return self.kill(&id, task, grace_period),
            Call::Shutdown(shutdown) => return Ok(self.shut_down_executor(&id, &shutdown).err()),
            Call::Acknowledge { task, uuid } => return Ok(self.acknowledge(&id, &task, uuid).err()),
            Call::Reconcile(tasks) => self.reconcile(&id, tasks)?,
            Call::AcknowledgeOperation { operation, uuid } => {
                return Ok(self.acknowledge_operation(&id, &operation, uuid).err());
            }
            Call::ReconcileOperations(operations) => self.reconcile_operations(&id, operations)?,
            Call::AnswerInverseOffers { offers, accepted, refusal } => {
                self.answer_inverse_offers(&id, &offers, accepted, refusal);
            }
            Call::Message(message) => return Ok(self.relay_to_executor(&id, message).err()),
            Call::Request => return Ok(Some("the allocator takes no hints: REQUEST has no effect".into())),
        }
        Ok(None)
    }

    fn caller(&self, framework: &str, stream: Option<StreamId>) -> Result<FrameworkId, CallError> {
        let Some(entry) = self.frameworks.get(framework) else {
            let fate = if self.removed.get(framework).is_some() { "has been removed" } else { "has not subscribed" };
            return Err(CallError::invalid(format!("the framework {} {fate}", quoted(framework))));
        };
        match entry.stream() {
            None => {
                Err(CallError::NotSubscribed(format!("the framework {framework} is disconnected; subscribe again")))
            }
            Some(own) if Some(own.id) == stream => Ok(entry.id.clone()),
            Some(_) => Err(CallError::invalid(
                "the header Mesos-Stream-Id is missing, or is not the one from the framework's latest SUBSCRIBE",
            )),
        }
    }

    fn set_suppressed(&mut self, id: FrameworkId, names: &[String], suppress: bool) -> Result<(), CallError> {
        let Some(entry) = self.frameworks.get_mut(&id) else { return Ok(()) };
        let own = |name: &String| {
            let role = entry.spec.roles().get(name.as_str()).cloned();
            role.ok_or_else(|| {
                CallError::invalid(format!("roles: {} is not one of the framework's roles", quoted(name)))
            })
        };
        let roles: Vec<Role> = match names {
            [] => entry.spec.roles().iter().cloned().collect(),
            _ => names.iter().map(own).collect::<Result<_, _>>()?,
        };
        if let Some(stream) = entry.stream_mut() {
            match suppress {
                true => stream.suppressed.extend(roles.iter().cloned()),
                false => roles.iter().for_each(|role| _ = stream.suppressed.remove(role)),
            }
        }
        let change = if suppress { Change::Suppress(id, roles) } else { Change::Revive(id, roles) };
        self.effects.extend((!entry.is_in_arrears).then_some(Effect::Allocator(change)));
        Ok(())
    }
}
