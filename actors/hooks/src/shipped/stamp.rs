//! `stamp`: adds labels and variables to every task.

use std::collections::BTreeMap;

use mesolith_model::quoted;
use mesolith_wire::v1;

use super::parameter;
use crate::{Context, Hook, Parameters, Point, Points, Verdict, members::only};

type Pairs = BTreeMap<String, String>;

pub struct Stamp {
    /// `None` stands for the labels that say where a task comes from and where it runs.
    labels: Option<Pairs>,
    environment: Pairs,
}

impl Stamp {
    pub fn new(parameters: &Parameters) -> Result<Self, String> {
        only(parameters.keys(), &["labels", "environment"])?;
        let pairs = |key| parameter::<Pairs>(parameters, key, "an object of strings");
        let (labels, environment) = (pairs("labels")?, pairs("environment")?);
        for (name, value) in environment.iter().flatten() {
            if name.is_empty() || name.contains(['=', '\0']) || value.contains('\0') {
                return Err(format!("environment: {}: a name has no '=', and nothing has a NUL", quoted(name)));
            }
        }
        let labels = labels.or_else(|| environment.is_some().then(Pairs::new));
        Ok(Self { labels, environment: environment.unwrap_or_default() })
    }

    fn label(&self, call: &Context, task: &mut v1::TaskInfo) {
        let mut set = |key: &str, value: &str| {
            let labels = &mut task.labels.get_or_insert_default().labels;
            let new = v1::Label { key: key.into(), value: Some(value.into()) };
            put(labels, new, |label| label.key == key);
        };
        match &self.labels {
            Some(labels) => labels.iter().for_each(|(key, value)| set(key, value)),
            None => {
                call.framework.iter().for_each(|framework| set("framework_name", &framework.info().name));
                set("agent_hostname", &call.agent.hostname);
            }
        }
    }

    fn export_to(&self, command: Option<&mut v1::CommandInfo>) {
        if let Some(command) = command.filter(|_| !self.environment.is_empty()) {
            self.export(command.environment.get_or_insert_default());
        }
    }

    fn export(&self, environment: &mut v1::Environment) {
        for (name, value) in &self.environment {
            let new =
                v1::environment::Variable { name: name.clone(), value: Some(value.clone()), ..Default::default() };
            put(&mut environment.variables, new, |variable| variable.name == *name);
        }
    }
}

/// Puts `new` in the place of all items that it replaces, so that a task cannot bring its own value.
fn put<T>(items: &mut Vec<T>, new: T, replaces: impl Fn(&T) -> bool) {
    let place = items.iter().position(&replaces).unwrap_or(items.len());
    items.retain(|item| !replaces(item));
    items.insert(place, new);
}

impl Hook for Stamp {
    fn points(&self) -> Points {
        Points::from_iter([Point::PreMasterLaunchTask, Point::PreAgentLaunchTask, Point::ExecutorEnvironment])
    }

    fn default_points(&self) -> Points {
        self.points().filter(|point| point != Point::ExecutorEnvironment || !self.environment.is_empty())
    }

    async fn pre_master_launch_task(&self, call: &Context, task: &mut v1::TaskInfo) -> Verdict {
        self.export_to(task.executor.as_mut().and_then(|executor| executor.command.as_mut()));
        self.pre_agent_launch_task(call, task).await
    }

    async fn pre_agent_launch_task(&self, call: &Context, task: &mut v1::TaskInfo) -> Verdict {
        self.label(call, task);
        self.export_to(task.command.as_mut());
        Ok(())
    }

    async fn executor_environment(&self, _: &Context, _: &v1::ExecutorInfo, all: &mut v1::Environment) -> Verdict {
        self.export(all);
        Ok(())
    }
}
