//! `/state-summary`: agents and frameworks, with counts in place of their tasks.

use std::collections::{BTreeMap, BTreeSet};

use mesolith_model::{AgentId, legacy::Each};
use mesolith_runtime::http::Output;
use mesolith_wire::v1::TaskState::{self, *};
use serde::{Serialize, Serializer, ser::SerializeMap};

use super::{agents, frameworks, tasks};
use crate::state::{
    sight::Sight,
    snapshot::{FrameworkView, Snapshot},
};

#[rustfmt::skip]
const STATES: [TaskState; 13] = [
    TaskStaging, TaskStarting, TaskRunning, TaskKilling, TaskFinished, TaskKilled, TaskFailed, TaskLost, TaskError,
    TaskUnreachable, TaskDropped, TaskGone, TaskGoneByOperator,
];

/// The tasks of an agent or a framework: how many are in each state, and the frameworks or agents that they have.
#[derive(Clone)]
struct Tally<'a> {
    counts: [usize; STATES.len()],
    others_key: &'static str,
    others: BTreeSet<&'a str>,
}

impl<'a> Tally<'a> {
    fn new(others_key: &'static str) -> Self {
        Self { counts: Default::default(), others_key, others: BTreeSet::new() }
    }

    fn add(&mut self, state: TaskState, other: Option<&'a str>) {
        if let Some(at) = STATES.iter().position(|known| *known == state) {
            self.counts[at] += 1;
        }
        self.others.extend(other);
    }
}

impl Serialize for Tally<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        STATES
            .iter()
            .zip(self.counts)
            .try_for_each(|(state, count)| map.serialize_entry(state.as_str_name(), &count))?;
        map.serialize_entry(self.others_key, &self.others)?;
        map.end()
    }
}

#[derive(Serialize)]
struct Row<'a, T> {
    #[serde(flatten)]
    subject: T,
    #[serde(flatten)]
    tally: Tally<'a>,
}

pub(super) fn write(out: &mut Output, snapshot: &Snapshot, sight: &Sight) -> serde_json::Result<()> {
    #[derive(Serialize)]
    struct Page<'a, A, F> {
        hostname: &'a str,
        #[serde(skip_serializing_if = "Option::is_none")]
        cluster: Option<&'a str>,
        slaves: A,
        frameworks: F,
    }
    let empty = snapshot.agents.iter().map(|view| (&view.facts.id, Tally::new("framework_ids")));
    let mut by_agent: BTreeMap<&AgentId, _> = empty.collect();
    for view in &snapshot.frameworks {
        let is_seen = sight.sees_framework(&view.spec);
        for task in tasks::of(view) {
            if let Some(tally) = by_agent.get_mut(&task.agent_id) {
                tally.add(task.state, is_seen.then_some(task.framework_id.as_str()));
            }
        }
    }
    let agent = |view| Row { subject: agents::agent(view, sight), tally: by_agent[&view.facts.id].clone() };
    let page = Page {
        hostname: &snapshot.config.node.hostname,
        cluster: snapshot.config.cluster.as_deref(),
        slaves: Each(snapshot.agents.iter().map(agent)),
        frameworks: Each(sight.frameworks(snapshot).map(framework)),
    };
    out.json(&page)
}

fn framework(view: &FrameworkView) -> impl Serialize {
    let mut tally = Tally::new("slave_ids");
    tasks::of(view).for_each(|task| tally.add(task.state, Some(task.agent_id.as_str())));
    Row { subject: frameworks::outline(view), tally }
}
