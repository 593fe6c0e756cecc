//! Operations on their way to a provider, and the states in which a provider accounts for them.

use std::collections::BTreeSet;

use mesolith_model::{CallError, Invalid, Operation, OperationStateExt, ResourceProviderId};
use mesolith_wire::{
    link,
    v1::{
        self, OperationState,
        resource_provider::{
            Event,
            event::{ApplyOperation, ReconcileOperations, Type},
        },
    },
};
use prost::Message;
use tracing::error;
use uuid::Uuid;

use super::{Manager, Timer, entry::Entry, records::Key};
use crate::call::{self, Listed, State, wire_uuid};

/// The uuid and the provider of an operation, and what it does.
pub(super) fn read(wire: &v1::Operation) -> Result<(Uuid, ResourceProviderId, Operation), Invalid> {
    let checked = Operation::parse(&wire.info)?;
    let provider = ResourceProviderId::parse(checked.conversion.provider().unwrap_or_default())?;
    Ok((call::uuid("uuid", &wire.uuid)?, provider, checked))
}

impl Manager {
    pub(super) fn apply(&mut self, link::Apply { operation, epoch, convert }: link::Apply) {
        let (uuid, id, checked) = match read(&operation) {
            Ok(parts) if !self.operations.contains_key(&parts.0) => parts,
            Ok(_) => return,
            Err(fault) => return error!(%fault, "cannot read the master's operation for a resource provider"),
        };
        let time = convert.map_or(self.now.as_nanos(), |convert| convert.time);
        let mut entry = Entry::new(id.clone(), operation, checked, self.next_sequence(), time);
        let version = match self.book(&entry, epoch) {
            Ok(version) => version,
            Err(cause) => {
                let is_current = self.told(id.as_str()).is_some_and(|told| told.epoch == epoch);
                if is_current && entry.checked.is_speculative() {
                    self.restate(id.as_str());
                }
                entry.withheld = true;
                return self.drop_operation(uuid, entry, cause);
            }
        };
        let apply_operation = Some(ApplyOperation {
            framework_id: entry.wire.framework_id.clone(),
            info: entry.wire.info.clone(),
            operation_uuid: wire_uuid(uuid),
            resource_version_uuid: wire_uuid(version),
        });
        self.insert_operation(uuid, entry);
        self.notify(&id, Event { r#type: Some(Type::ApplyOperation.into()), apply_operation, ..Default::default() });
    }

    /// Does to the view what the master has done, and returns the provider's resource version.
    fn book(&mut self, entry: &Entry, epoch: u64) -> Result<Uuid, String> {
        let room = self.check_room(&entry.provider, 1, entry.wire.encoded_len());
        let absent = || "The operation's resource provider is not connected".to_owned();
        let provider = self.providers.get_mut(&entry.provider).ok_or_else(absent)?;
        let session = provider.session.as_mut().ok_or_else(absent)?;
        let told = session.told.as_mut().filter(|told| told.epoch == epoch).and_then(|told| told.total.as_mut());
        let (Some(version), Some(total)) =
            (session.version, told.filter(|total| total.contains(&entry.checked.conversion.consumed)))
        else {
            return Err("The resources of the operation's provider have changed since they were offered".into());
        };
        room?;
        if let Some(step) = entry.step() {
            _ = step.conversion.apply(total);
            provider.holdings.steps.insert(entry.sequence, step);
        }
        Ok(version)
    }

    fn check_room(&self, id: &ResourceProviderId, count: usize, bytes: usize) -> Result<(), String> {
        let limits = &self.limits;
        let open = self.providers.get(id).map_or(0, |own| own.pending.len().max(own.holdings.steps.len()));
        if open + count > limits.pending_per_provider {
            Err(format!("A resource provider can have at most {} pending operations", limits.pending_per_provider))
        } else if self.is_full(count, bytes) {
            let (most, bytes) = (limits.operations, limits.operation_bytes);
            Err(format!("An agent holds at most {most} pending or unacknowledged operations, in {bytes} bytes"))
        } else {
            Ok(())
        }
    }

    fn is_full(&self, count: usize, bytes: usize) -> bool {
        self.operations.len() + count > self.limits.operations
            || self.operation_bytes + bytes > self.limits.operation_bytes
    }

    /// Without room to keep it, its end is reported once and needs no acknowledgement.
    fn drop_operation(&mut self, uuid: Uuid, mut entry: Entry, cause: String) {
        let latest = &mut entry.wire.latest_status;
        latest.set_state(OperationState::OperationDropped);
        (latest.message, latest.uuid) = (Some(cause), None);
        if self.is_full(1, entry.wire.encoded_len()) {
            entry.stamp(self.agent.as_ref());
            return self.send_status(entry.without_statuses(), entry.wire.latest_status, None);
        }
        self.insert_operation(uuid, entry);
        self.send_oldest(uuid, None);
    }

    pub(super) fn insert_operation(&mut self, uuid: Uuid, entry: Entry) {
        if let Some(provider) = self.providers.get_mut(&entry.provider).filter(|_| entry.is_pending()) {
            provider.pending.insert(entry.sequence, uuid);
        }
        self.named.extend(entry.name().map(|name| (name, uuid)));
        self.operations.insert(uuid, entry);
        self.store_operation(uuid);
    }

    /// Follows each change of an operation.
    pub(super) fn store_operation(&mut self, uuid: Uuid) {
        let entry = self.operations.get_mut(&uuid).expect("only an operation that is kept can change");
        entry.stamp(self.agent.as_ref());
        self.operation_bytes -= std::mem::replace(&mut entry.bytes, entry.wire.encoded_len());
        self.operation_bytes += entry.bytes;
        self.unstored.insert(Key::Operation(uuid));
    }

    pub(super) fn remove_operation(&mut self, uuid: Uuid) {
        let Some(entry) = self.operations.remove(&uuid) else { return };
        if let Some(name) = entry.name().filter(|name| self.named.get(name) == Some(&uuid)) {
            self.named.remove(&name);
        }
        self.operation_bytes -= entry.bytes;
        self.deadlines.cancel(&Timer::Resend(uuid));
        self.unstored.insert(Key::Operation(uuid));
    }

    pub(super) fn operations_in_order(&self) -> Vec<v1::Operation> {
        let mut entries: Vec<_> = self.operations.values().collect();
        entries.sort_by_key(|entry| entry.sequence);
        entries.into_iter().map(|entry| entry.wire.clone()).collect()
    }

    pub(super) fn update_state(&mut self, id: &ResourceProviderId, state: State) -> Result<(), CallError> {
        self.check_state(id, &state)?;
        let listed: BTreeSet<_> = state.operations.iter().map(|own| own.news.operation).collect();
        state.operations.into_iter().for_each(|own| self.take_listed(id, own));

        let provider = self.providers.get_mut(id).expect("the caller was checked");
        let session = provider.session.as_mut().expect("the caller was checked");
        self.resource_bytes = self.resource_bytes + state.bytes - std::mem::replace(&mut session.bytes, state.bytes);
        // An operation that is left out may have crossed the state. The provider then takes it if its version is right.
        let may_cross = session.version.replace(state.version) == Some(state.version);
        let mut left_out = Vec::new();
        for (sequence, uuid) in &provider.pending {
            if listed.contains(uuid) {
                provider.holdings.steps.extend(self.operations[uuid].step().map(|step| (*sequence, step)));
            } else {
                left_out.push(wire_uuid(*uuid));
                if !may_cross {
                    provider.holdings.steps.remove(sequence);
                }
            }
        }
        let is_listed = |sequence| provider.pending.get(&sequence).is_some_and(|uuid| listed.contains(uuid));
        provider.holdings.restate(state.total, is_listed, self.now.as_nanos());
        self.unstored.insert(Key::Provider(id.clone()));
        self.refresh(id);
        if !left_out.is_empty() {
            let reconcile_operations = Some(ReconcileOperations { operation_uuids: left_out });
            let r#type = Some(Type::ReconcileOperations.into());
            self.notify(id, Event { r#type, reconcile_operations, ..Default::default() });
        }
        Ok(())
    }

    fn check_state(&self, id: &ResourceProviderId, state: &State) -> Result<(), CallError> {
        state.operations.iter().try_for_each(|own| self.check_owner(id, own.news.operation))?;
        let new: Vec<_> = state.operations.iter().filter(|own| self.is_new(own)).collect();
        if !new.is_empty() {
            let bytes = new.iter().map(|own| own.wire.encoded_len()).sum();
            self.check_room(id, new.len(), bytes).map_err(CallError::Conflict)?;
        }
        let own = self.providers[id].session.as_ref().map_or(0, |session| session.bytes);
        if self.resource_bytes - own + state.bytes > self.limits.resource_bytes {
            let most = self.limits.resource_bytes;
            return Err(CallError::Conflict(format!("the resources of all providers may take at most {most} bytes")));
        }
        Ok(())
    }

    /// Every operation is stored before its provider hears of it, so one that has ended and is not known has been
    /// acknowledged. A pending one has another origin, and is taken on so that its source is not offered.
    fn is_new(&self, listed: &Listed) -> bool {
        let mut statuses = listed.news.statuses.iter().chain(&listed.news.latest);
        !self.operations.contains_key(&listed.news.operation) && !statuses.any(|own| own.state().is_terminal())
    }

    fn take_listed(&mut self, id: &ResourceProviderId, listed: Listed) {
        if self.is_new(&listed) {
            let is_stale = self.is_foreign(listed.wire.agent_id.as_ref());
            let sequence = self.next_sequence();
            let mut entry = Entry::new(id.clone(), listed.wire, listed.checked, sequence, self.now.as_nanos());
            if is_stale || entry.name().is_some_and(|name| self.named.contains_key(&name)) {
                entry.silence();
            }
            self.insert_operation(listed.news.operation, entry);
            self.restate(id.as_str());
        }
        let mut news = listed.news;
        // A state is no occasion to repeat a status that needs no acknowledgement.
        news.statuses.retain(|status| status.uuid.is_some() || status.state().is_terminal());
        self.take_news(id, news);
    }
}
