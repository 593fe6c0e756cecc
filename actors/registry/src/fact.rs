//! The facts, and their keys and values in the store.

use mesolith_model::{AgentId, FrameworkId, Invalid, Quota, Role, Weight, quoted};
use mesolith_runtime::store::Write;
use mesolith_wire::{Encoding, Wire, registry};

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
    /// Its key, and its value unless it removes the key.
    pub(crate) fn spell(&self, encoding: Encoding) -> (String, Option<Vec<u8>>) {
        match self {
            Self::Weight(role, weight) => (format!("weight/{role}"), Some(encoding.encode(&weight.to_wire(role)))),
            Self::Quota(role, quota) => {
                (format!("quota/{role}"), (*quota != Quota::default()).then(|| encoding.encode(&quota.to_wire(role))))
            }
            Self::Agent(id, agent) => (format!("agent/{id}"), agent.as_deref().map(|own| encoding.encode(own))),
            Self::Framework(id, own) => (format!("framework/{id}"), own.as_deref().map(|own| encoding.encode(own))),
            Self::Maintenance(maintenance) => ("maintenance/".into(), Some(encoding.encode(maintenance))),
        }
    }

    pub(crate) fn read(key: &str, value: &[u8], encoding: Encoding) -> Result<Self, Invalid> {
        let (kind, name) = key.split_once('/').unwrap_or_default();
        let value = Value(value, encoding);
        let read = || match kind {
            "agent" => Ok(Self::Agent(AgentId::parse(name)?, Some(Box::new(value.decode()?)))),
            "framework" => Ok(Self::Framework(FrameworkId::parse(name)?, Some(Box::new(value.decode()?)))),
            "maintenance" => value.decode().map(Self::Maintenance),
            "weight" => Weight::from_wire(&value.decode()?).map(|(role, weight)| Self::Weight(role, weight)),
            "quota" => Quota::from_wire(&value.decode()?).map(|(role, quota)| Self::Quota(role, quota)),
            _ => Err(Invalid("a registry has no such key".into())),
        };
        read().map_err(|fault| fault.within(quoted(key)))
    }

    pub(crate) fn to_write(&self) -> Write {
        match self.spell(Encoding::Protobuf) {
            (key, Some(value)) => Write::Put(key.into(), value),
            (key, None) => Write::Delete(key.into()),
        }
    }

    /// Reads the entries of a store.
    pub(crate) fn from_entries<'a>(
        entries: impl IntoIterator<Item = (&'a Vec<u8>, &'a Vec<u8>)>,
    ) -> Result<Vec<Self>, Invalid> {
        let read =
            |(key, value): (&Vec<u8>, &Vec<u8>)| Self::read(&String::from_utf8_lossy(key), value, Encoding::Protobuf);
        entries.into_iter().map(read).collect()
    }
}

struct Value<'a>(&'a [u8], Encoding);

impl Value<'_> {
    fn decode<M: Wire>(&self) -> Result<M, Invalid> {
        let decoded = self.1.decode(self.0).map_err(|error| Invalid(error.to_string()))?;
        match decoded.ignored.first() {
            // A backup may have been edited, and a misspelt field must not be dropped in silence.
            Some(ignored) if self.1 == Encoding::Json => Err(Invalid(ignored.to_string())),
            _ => Ok(decoded.message),
        }
    }
}
