//! The master's part of `/explain`: who is asked about, which offers are open, and what was refused.

use std::{collections::BTreeMap, sync::Arc};

use mesolith_allocator::Question;
use mesolith_model::{Framework, FrameworkId, quoted};
use mesolith_runtime::Time;

use super::{Master, framework::FrameworkEntry, refused::Refused};

/// How many pairs of a role and an agent one answer covers at most, beyond those of its first role.
const MOST_PAIRS: usize = 200_000;

/// All but the allocator's answer.
#[derive(Debug)]
pub(crate) struct Inquiry {
    pub now: Time,
    pub question: Question,
    pub roles_omitted: usize,
    pub connected: bool,
    pub refused: Vec<Refused>,
    /// For the names of the framework and of those that hold offers.
    pub frameworks: BTreeMap<FrameworkId, Arc<Framework>>,
}

/// Why there is nothing to explain.
#[derive(Debug, PartialEq)]
pub(crate) enum NoSubject {
    Unknown(String),
    Ambiguous(String),
}

impl Master {
    /// Prepares the question about the framework with this id, or else with this name, in one role or in all.
    pub(crate) fn inquire(&self, framework: &str, role: Option<&str>, now: Time) -> Result<Inquiry, NoSubject> {
        let entry = self.subject(framework)?;
        let all = entry.spec.roles();
        let mut roles: Vec<_> =
            all.iter().filter(|own| role.is_none_or(|role| own.as_str() == role)).cloned().collect();
        if let (Some(role), true) = (role, roles.is_empty()) {
            return Err(NoSubject::Unknown(format!("the framework {} lacks the role {}", entry.id, quoted(role))));
        }
        let asked = roles.len();
        roles.truncate(MOST_PAIRS / self.agents.len().max(1) + 1);
        let offers = self.offers.values().map(|offer| self.open_offer(offer)).collect();
        Ok(Inquiry {
            now,
            roles_omitted: asked - roles.len(),
            question: Question { framework: entry.id.clone(), roles, offers },
            connected: entry.stream().is_some(),
            refused: entry.refused.iter().cloned().collect(),
            frameworks: self.frameworks.iter().map(|(id, own)| (id.clone(), own.spec.clone())).collect(),
        })
    }

    fn subject(&self, text: &str) -> Result<&FrameworkEntry, NoSubject> {
        if let Some(entry) = self.frameworks.get(text) {
            return Ok(entry);
        }
        let named: Vec<_> = self.frameworks.values().filter(|entry| entry.spec.info().name == text).collect();
        match named[..] {
            [entry] => Ok(entry),
            [] if self.removed.get(text).is_some() => {
                Err(NoSubject::Unknown(format!("the framework {text} has been removed")))
            }
            [] => Err(NoSubject::Unknown(format!("no framework has the id or the name {}", quoted(text)))),
            _ => {
                let ids: Vec<_> = named.iter().take(5).map(|entry| entry.id.as_str()).collect();
                let (count, name, ids) = (named.len(), quoted(text), ids.join(", "));
                Err(NoSubject::Ambiguous(format!("{count} frameworks are called {name}; give an id, such as {ids}")))
            }
        }
    }
}
