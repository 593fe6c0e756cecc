//! How callers name a container.

use std::fmt;

use mesolith_model::{ContainerId, Invalid, quoted};
use mesolith_wire::v1;

use crate::state::container::ContainerFacts;

/// The most names in an address. Each adds two folders to the path of a sandbox.
const DEEPEST: usize = 8;

/// The names from an executor or a command task down to a container. There is at least one. In their order, a
/// container is followed by those within it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Address(Vec<ContainerId>);

impl Address {
    pub fn parse(wire: &v1::ContainerId) -> Result<Self, Invalid> {
        let levels: Vec<_> = std::iter::successors(Some(wire), |own| own.parent.as_deref()).take(DEEPEST + 1).collect();
        if levels.len() > DEEPEST {
            return Err(Invalid(format!("containers nest at most {DEEPEST} deep")));
        }
        levels.into_iter().rev().map(|own| name(&own.value)).collect::<Result<_, _>>().map(Self)
    }

    pub fn of(facts: &ContainerFacts) -> Self {
        Self(facts.membership.iter().map(|own| &own.parent).chain([&facts.id]).cloned().collect())
    }

    pub fn to_wire(&self) -> v1::ContainerId {
        let within = |parent: v1::ContainerId, own: &ContainerId| v1::ContainerId {
            parent: Some(parent.into()),
            ..own.to_wire()
        };
        self.0[1..].iter().fold(self.0[0].to_wire(), within)
    }

    pub fn name(&self) -> &ContainerId {
        &self.0[self.0.len() - 1]
    }

    /// That of the executor or the command task.
    pub fn outermost(&self) -> &ContainerId {
        &self.0[0]
    }

    pub fn parent(&self) -> Option<Self> {
        (self.0.len() > 1).then(|| Self(self.0[..self.0.len() - 1].into()))
    }

    /// The names that lead here from `outer`, if this is that or lies within it.
    pub fn below(&self, outer: &Self) -> Option<&[ContainerId]> {
        self.0.strip_prefix(&outer.0[..])
    }

    pub fn join(mut self, names: &[String]) -> Result<Self, Invalid> {
        names.iter().try_for_each(|own| name(own).map(|own| self.0.push(own)))?;
        Ok(self)
    }
}

/// As in Mesos, whose tools join the names with periods.
fn name(text: &str) -> Result<ContainerId, Invalid> {
    let name = ContainerId::parse(text)?;
    match text.contains(['.', ' ']) {
        true => {
            Err(Invalid(format!("{} holds a period or a space, which the id of a container must not", quoted(text))))
        }
        false => Ok(name),
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0.iter().map(ContainerId::as_str).collect::<Vec<_>>().join("."))
    }
}
