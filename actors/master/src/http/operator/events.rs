//! The events that a subscribed operator gets.

use std::{borrow::Cow, io, time::Duration};

use mesolith_runtime::http::{Fields, listed};
use mesolith_wire::v1::master::{
    Event,
    event::{self, Type},
};

use super::listings;
use crate::{
    http::holdings,
    state::{
        sight::{Sight, user_of},
        snapshot::Snapshot,
        watch::Happening,
    },
};

pub(super) const HEARTBEAT_INTERVAL: Duration = Duration::from_secs(15);

pub(super) fn bare(kind: Type) -> Event {
    Event { r#type: Some(kind.into()), ..Event::default() }
}

pub(super) fn subscribed(fields: &mut Fields, snapshot: &Snapshot, sight: &Sight) -> io::Result<()> {
    fields.merge(&bare(Type::Subscribed))?;
    fields.nest(("subscribed", 2), |fields| {
        fields.nest(("get_state", 1), |fields| listings::state(fields, snapshot, sight))?;
        let heartbeat_interval_seconds = Some(HEARTBEAT_INTERVAL.as_secs_f64());
        fields.merge(&event::Subscribed { get_state: None, heartbeat_interval_seconds })
    })
}

/// What a subscriber may see of the event that [`of`] has made of a happening.
pub(super) fn as_seen<'a>(event: &'a Event, happening: &Happening, sight: &Sight) -> Option<Cow<'a, Event>> {
    let (is_seen, has_resources) = match happening {
        Happening::Snapshot(..) => (false, false),
        Happening::TaskAdded(task, spec) => (sight.sees_task(spec.as_deref(), user_of(task)), false),
        Happening::TaskUpdated { spec, user, .. } => (sight.sees_task(spec.as_deref(), user.as_deref()), false),
        Happening::AgentAdded(..) => (true, true),
        Happening::AgentRemoved(_) => (true, false),
        Happening::FrameworkAdded(view) | Happening::FrameworkUpdated(view) => (sight.sees_framework(&view.spec), true),
        Happening::FrameworkRemoved(spec) => (sight.sees_framework(spec), false),
    };
    if !is_seen || !has_resources || sight.sees_all_roles() {
        return is_seen.then_some(Cow::Borrowed(event));
    }
    let mut event = event.clone();
    event.agent_added.iter_mut().for_each(|own| listings::conceal_agent(&mut own.agent, sight));
    event.framework_added.iter_mut().for_each(|own| listings::conceal_framework(&mut own.framework, sight));
    event.framework_updated.iter_mut().for_each(|own| listings::conceal_framework(&mut own.framework, sight));
    Some(Cow::Owned(event))
}

/// The whole event, which a snapshot does not have.
pub(super) fn of(happening: &Happening) -> Option<Event> {
    Some(match happening {
        Happening::Snapshot(..) => return None,
        Happening::TaskAdded(task, _) => {
            Event { task_added: Some(event::TaskAdded { task: listed::task(task) }), ..bare(Type::TaskAdded) }
        }
        Happening::TaskUpdated { framework, status, state, .. } => {
            let updated = event::TaskUpdated {
                framework_id: framework.to_wire(),
                status: status.clone(),
                state: (*state).into(),
            };
            Event { task_updated: Some(updated), ..bare(Type::TaskUpdated) }
        }
        Happening::AgentAdded(view, in_use) => {
            let agent = listings::agent(view, in_use.iter().map(holdings::share));
            Event { agent_added: Some(event::AgentAdded { agent }), ..bare(Type::AgentAdded) }
        }
        Happening::AgentRemoved(id) => {
            Event { agent_removed: Some(event::AgentRemoved { agent_id: id.to_wire() }), ..bare(Type::AgentRemoved) }
        }
        Happening::FrameworkAdded(view) => {
            let added = event::FrameworkAdded { framework: listings::framework(view) };
            Event { framework_added: Some(added), ..bare(Type::FrameworkAdded) }
        }
        Happening::FrameworkUpdated(view) => {
            let updated = event::FrameworkUpdated { framework: listings::framework(view) };
            Event { framework_updated: Some(updated), ..bare(Type::FrameworkUpdated) }
        }
        Happening::FrameworkRemoved(spec) => {
            let removed = event::FrameworkRemoved { framework_info: spec.info().clone() };
            Event { framework_removed: Some(removed), ..bare(Type::FrameworkRemoved) }
        }
    })
}
