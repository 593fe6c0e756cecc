//! `/tasks`: a page of all the tasks that the master remembers.

use std::{cmp::Ordering, sync::Arc};

use mesolith_model::{Task, quoted};
use mesolith_runtime::http::{Form, Output, Refusal, Tasks};
use mesolith_wire::v1::TaskState;
use serde::Serialize;

use super::frameworks;
use crate::state::{
    sight::Sight,
    snapshot::{FrameworkView, Snapshot},
};

const DEFAULT_LIMIT: usize = 100;

/// All of a framework's tasks, ended ones too.
pub(super) fn of(view: &FrameworkView) -> impl Iterator<Item = &Task> {
    lists(view).flatten().map(Arc::as_ref)
}

fn lists(view: &FrameworkView) -> impl Iterator<Item = &Vec<Arc<Task>>> {
    [&view.completed_tasks, &view.unreachable_tasks, &view.tasks].into_iter()
}

pub(super) struct Selection {
    offset: usize,
    limit: usize,
    oldest_first: bool,
    states: Vec<TaskState>,
    /// In lower case.
    search: String,
}

impl Selection {
    /// As in Mesos, a negative limit means all, and a limit or an offset that is no number is ignored.
    pub fn parse(query: &Form) -> Result<Self, Refusal> {
        let number = |name| query.get(name)?.parse::<i128>().ok();
        let state = |name| {
            let refuse = || format!("state: {} is not the state of a task, such as TASK_RUNNING", quoted(name));
            TaskState::from_str_name(name).ok_or_else(|| Refusal::bad_request(refuse()))
        };
        let states = query.get("state").unwrap_or_default().split(',').filter(|name| !name.is_empty()).map(state);
        Ok(Self {
            offset: number("offset").map_or(0, |offset| offset.max(0).try_into().unwrap_or(usize::MAX)),
            limit: number("limit").map_or(DEFAULT_LIMIT, |limit| limit.try_into().unwrap_or(usize::MAX)),
            oldest_first: query.get("order") == Some("asc"),
            states: states.collect::<Result<_, _>>()?,
            search: query.get("search").unwrap_or_default().to_lowercase(),
        })
    }

    pub fn write(&self, out: &mut Output, snapshot: &Snapshot, sight: &Sight, query: &Form) -> serde_json::Result<()> {
        #[derive(Serialize)]
        struct Page<T> {
            total: usize,
            tasks: T,
        }
        let views = sight.completed(snapshot).chain(sight.frameworks(snapshot));
        let all = views
            .filter(|view| frameworks::is_wanted(view, query))
            .flat_map(|view| lists(view).flat_map(|all| sight.tasks(view, all)));
        let matching: Vec<_> = all.filter(|task| self.admits(task, query)).collect();
        let page = self.cut(&matching);
        out.json(&Page { total: matching.len(), tasks: Tasks(page.iter().copied()) })
    }

    fn admits(&self, task: &Task, query: &Form) -> bool {
        let holds = |text: &str| text.to_lowercase().contains(&self.search);
        query.admits("task_id", task.id.as_str())
            && query.admits("agent_id", task.agent_id.as_str())
            && (self.states.is_empty() || self.states.contains(&task.state))
            && (self.search.is_empty() || holds(task.id.as_str()) || holds(&task.name))
    }

    /// Orders by the first status, and sorts only what is shown. A task without a status is the newest.
    fn cut<'a>(&self, tasks: &[&'a Task]) -> Vec<&'a Task> {
        if self.limit == 0 {
            return Vec::new();
        }
        let begun = |task: &Task| task.statuses().next().map_or(f64::INFINITY, |status| status.timestamp());
        let mut keys: Vec<_> = tasks.iter().enumerate().map(|(at, task)| (begun(task), at)).collect();
        let order = |one: &(f64, usize), other: &(f64, usize)| -> Ordering {
            let order = one.0.total_cmp(&other.0).then(one.1.cmp(&other.1));
            if self.oldest_first { order } else { order.reverse() }
        };
        let end = self.offset.saturating_add(self.limit);
        if end < keys.len() {
            keys.select_nth_unstable_by(end, order);
            keys.truncate(end);
        }
        keys.sort_unstable_by(order);
        keys.into_iter().skip(self.offset).map(|(_, at)| tasks[at]).collect()
    }
}
