//! The master's part of `/explain`: who is asked about, which offers are open, and what was refused.

use std::{collections::BTreeMap, sync::Arc};

use mesolith_access::{Action, Denied};
use mesolith_allocator::Question;
use mesolith_model::{Framework, FrameworkId, quoted};
use mesolith_runtime::Time;

use super::{Master, framework::FrameworkEntry, refused::Refused, sight::Sight};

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
    /// For the names of the framework and of those that hold offers, as far as the reader may see them.
    pub frameworks: BTreeMap<FrameworkId, Arc<Framework>>,
}

/// Why there is nothing to explain.
#[derive(Debug, PartialEq)]
pub(crate) enum NoSubject {
    Unknown(String),
    Ambiguous(String),
    Forbidden(Denied),
}

impl Master {
    /// Prepares the question about the framework with this id, or else with this name, in one role or in all. A
    /// framework that the reader may not see does not exist for it.
    pub(crate) fn inquire(
        &self,
        framework: &str,
        role: Option<&str>,
        sight: &Sight,
        now: Time,
    ) -> Result<Inquiry, NoSubject> {
        let entry = self.subject(framework, sight)?;
        role.map_or(Ok(()), |_| sight.caller.check(Action::ViewRole, role)).map_err(NoSubject::Forbidden)?;
        let all = entry.spec.roles();
        let mut roles: Vec<_> =
            all.iter().filter(|own| role.is_none_or(|role| own.as_str() == role)).cloned().collect();
        if let (Some(role), true) = (role, roles.is_empty()) {
            return Err(NoSubject::Unknown(format!("the framework {} lacks the role {}", entry.id, quoted(role))));
        }
        let asked = roles.len();
        roles.retain(|own| sight.sees_role(own.as_str()));
        roles.truncate(MOST_PAIRS / self.agents.len().max(1) + 1);
        let offers = self.offers.values().map(|offer| self.open_offer(offer)).collect();
        let seen = self.frameworks.iter().filter(|(_, own)| sight.sees_framework(&own.spec));
        // A task that was refused has no record, so the user of its framework stands for its own.
        let sees_tasks = sight.sees_task(Some(&entry.spec), None);
        Ok(Inquiry {
            now,
            roles_omitted: asked - roles.len(),
            question: Question { framework: entry.id.clone(), roles, offers },
            connected: entry.stream().is_some(),
            refused: entry.refused.iter().filter(|own| sees_tasks || !own.is_launch()).cloned().collect(),
            frameworks: seen.map(|(id, own)| (id.clone(), own.spec.clone())).collect(),
        })
    }

    fn subject(&self, text: &str, sight: &Sight) -> Result<&FrameworkEntry, NoSubject> {
        let is_seen = |entry: &&FrameworkEntry| sight.sees_framework(&entry.spec);
        if let Some(entry) = self.frameworks.get(text).filter(is_seen) {
            return Ok(entry);
        }
        let named: Vec<_> =
            self.frameworks.values().filter(|entry| entry.spec.info().name == text).filter(is_seen).collect();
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
