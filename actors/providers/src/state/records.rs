//! The state as rows of its store.

use mesolith_model::{AgentId, Invalid, ResourceProviderId};
use mesolith_runtime::{Time, store::Write};
use mesolith_wire::providers::{self as stored, Record, record::Value};
use prost::Message;
use uuid::Uuid;

use super::{
    Manager,
    entry::Entry,
    holdings::{Estate, Holdings},
    members::Provider,
    operations,
};

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Key {
    Agent,
    Provider(ResourceProviderId),
    Removed(ResourceProviderId),
    Operation(Uuid),
}

impl Key {
    fn to_bytes(&self) -> Vec<u8> {
        match self {
            Self::Agent => "agent".into(),
            Self::Provider(id) => format!("provider/{id}").into(),
            Self::Removed(id) => format!("removed/{id}").into(),
            Self::Operation(uuid) => format!("operation/{uuid}").into(),
        }
    }
}

impl Manager {
    /// One write for each row that has changed.
    pub(super) fn writes(&mut self) -> impl Iterator<Item = Write> {
        std::mem::take(&mut self.unstored).into_iter().map(|key| match self.value(&key) {
            Some(value) => Write::Put(key.to_bytes(), Record { value: Some(value) }.encode_to_vec()),
            None => Write::Delete(key.to_bytes()),
        })
    }

    fn value(&self, key: &Key) -> Option<Value> {
        Some(match key {
            Key::Agent => Value::AgentId(self.agent.as_ref()?.to_string()),
            Key::Provider(id) => {
                let Provider { info, principal, holdings, subscribed, .. } = self.providers.get(id)?;
                let (estate, subscribed) = (holdings.settled.to_wire(), subscribed.as_nanos());
                Value::Provider(stored::Provider {
                    info: info.clone(),
                    estate,
                    subscribed,
                    principal: principal.clone(),
                })
            }
            Key::Removed(id) => {
                Value::Removed(stored::Removed { provider_id: id.to_string(), sequence: *self.removed.by_id.get(id)? })
            }
            Key::Operation(uuid) => {
                let entry = self.operations.get(uuid)?;
                Value::Operation(stored::Operation {
                    provider_id: entry.provider.to_string(),
                    operation: entry.wire.clone(),
                    sequence: entry.sequence,
                    time: entry.time,
                    acknowledged: entry.acknowledged as u32,
                })
            }
        })
    }

    /// Gives a new manager the values that an earlier one has stored, in any order. No provider is connected then.
    pub fn restore<'a>(&mut self, values: impl IntoIterator<Item = &'a [u8]>) -> Result<(), Invalid> {
        let mut operations = Vec::new();
        for bytes in values {
            match Record::decode(bytes).ok().and_then(|record| record.value) {
                Some(Value::AgentId(id)) => self.agent = Some(AgentId::parse(&id)?),
                Some(Value::Provider(stored::Provider { info, estate, subscribed, principal })) => {
                    let id = ResourceProviderId::parse(info.id.as_ref().map_or("", |id| &id.value))?;
                    let holdings = Holdings { settled: Estate::from_wire(&estate)?, ..Holdings::default() };
                    let provider = Provider::new(info, holdings, Time::from_nanos(subscribed));
                    self.providers.insert(id, Provider { principal, ..provider });
                }
                Some(Value::Removed(stored::Removed { provider_id, sequence })) => {
                    self.removed.insert(provider_id.parse()?, sequence);
                    self.sequence = self.sequence.max(sequence);
                }
                Some(Value::Operation(operation)) => operations.push(operation),
                None => return Err(Invalid("a record is of an unknown kind".into())),
            }
        }
        operations.sort_by_key(|operation| operation.sequence);
        operations.into_iter().try_for_each(|operation| self.restore_operation(operation))?;
        self.dispensable = self.providers.iter().filter_map(|(id, own)| Some((own.rank()?, id.clone()))).collect();
        self.unstored.clear();
        Ok(())
    }

    fn restore_operation(&mut self, stored: stored::Operation) -> Result<(), Invalid> {
        let (uuid, _, checked) = operations::read(&stored.operation)?;
        let mut entry =
            Entry::new(stored.provider_id.parse()?, stored.operation, checked, stored.sequence, stored.time);
        entry.acknowledged = stored.acknowledged as usize;
        if entry.is_pending() && !self.providers.contains_key(&entry.provider) {
            return Err(Invalid(format!("the provider of the pending operation {uuid} is missing")));
        }
        self.sequence = self.sequence.max(entry.sequence);
        self.insert_operation(uuid, entry);
        Ok(())
    }
}
