//! The facts, and their keys and values in the store.

use mesolith_model::{AgentId, FrameworkId, Invalid, Quota, Role, Weight, quoted};
use mesolith_runtime::store::{Entry, Write};
use mesolith_wire::{Encoding, Wire, registry};
use prost::Message;

/// A change that an older release could misread needs a higher number.
pub(crate) const FORMAT: u32 = 2;

/// One fact. It replaces the earlier one of its kind about the same role, agent or framework.
#[derive(Clone, Debug, PartialEq)]
pub enum Fact {
    /// A role's weight.
    Weight(Role, Weight),
    /// A role's quota. The default removes it.
    Quota(Role, Quota),
    /// An agent's standing. None forgets the agent.
    Agent(AgentId, Option<Box<registry::Agent>>),
    /// A framework, be it registered or removed. None forgets it.
    Framework(FrameworkId, Option<Box<registry::Framework>>),
    /// The maintenance schedule, and the machines that are down.
    Maintenance(registry::Maintenance),
}

impl Fact {
    pub(crate) fn to_write(&self) -> Write {
        match self {
            Self::Weight(role, weight) => Write::Put(key("weight", role), weight.to_wire(role).encode_to_vec()),
            Self::Quota(role, quota) if *quota == Quota::default() => Write::Delete(key("quota", role)),
            Self::Quota(role, quota) => Write::Put(key("quota", role), quota.to_wire(role).encode_to_vec()),
            Self::Agent(id, Some(agent)) => Write::Put(key("agent", id), agent.encode_to_vec()),
            Self::Agent(id, None) => Write::Delete(key("agent", id)),
            Self::Framework(id, Some(framework)) => Write::Put(key("framework", id), framework.encode_to_vec()),
            Self::Framework(id, None) => Write::Delete(key("framework", id)),
            Self::Maintenance(maintenance) => Write::Put(key("maintenance", ""), maintenance.encode_to_vec()),
        }
    }

    pub(crate) fn from_entry((key, value): &Entry) -> Result<Self, Invalid> {
        let key = String::from_utf8_lossy(key);
        let (kind, name) = key.split_once('/').unwrap_or_default();
        let read = || match kind {
            "agent" => Ok(Self::Agent(AgentId::parse(name)?, Some(Box::new(decode(value)?)))),
            "framework" => Ok(Self::Framework(FrameworkId::parse(name)?, Some(Box::new(decode(value)?)))),
            "maintenance" => decode(value).map(Self::Maintenance),
            "weight" => Weight::from_wire(&decode(value)?).map(|(role, weight)| Self::Weight(role, weight)),
            "quota" => Quota::from_wire(&decode(value)?).map(|(role, quota)| Self::Quota(role, quota)),
            _ => Err(Invalid("a registry has no such key".into())),
        };
        read().map_err(|fault| fault.within(quoted(&key)))
    }
}

fn key(kind: &str, name: impl std::fmt::Display) -> Vec<u8> {
    format!("{kind}/{name}").into_bytes()
}

fn decode<M: Wire>(value: &[u8]) -> Result<M, Invalid> {
    Encoding::Protobuf.decode(value).map(|decoded| decoded.message).map_err(|error| Invalid(error.to_string()))
}
