//! The cluster that `mesolith hooks try` makes up.

use std::{path::Path, sync::Arc};

use mesolith_hooks::{Call, Point, Subject};
use mesolith_model::{Attributes, Format, Framework, Invalid, Resources, Role, TaskSpec};
use mesolith_wire::{json, v1};
use serde_json::{Map, Value, json};

/// A framework, an agent and a task.
pub struct Samples {
    framework: Arc<Framework>,
    agent: Arc<v1::AgentInfo>,
    /// As the hooks so far have left it.
    pub task: v1::TaskInfo,
}

impl Samples {
    /// `given` is a `TaskInfo` in JSON, or empty. What it lacks is filled in.
    pub fn new(given: &str) -> Result<Self, Invalid> {
        let task = task(given)?;
        let owner = task.executor.as_ref().and_then(|executor| executor.framework_id.clone());
        let framework = Framework::parse(v1::FrameworkInfo {
            id: owner.or(Some(v1::FrameworkId { value: "example-framework".into() })),
            name: "example".into(),
            user: "nobody".into(),
            ..Default::default()
        })?;
        TaskSpec::parse(task.clone(), framework.id().map_or("", |id| id.as_str()))?;
        let agent = v1::AgentInfo {
            id: Some(task.agent_id.clone()),
            hostname: "agent.example".into(),
            port: Some(5051),
            resources: "cpus:4;mem:8192;disk:10240;ports:[31000-32000]"
                .parse::<Resources>()?
                .to_wire(Format::Refined, None),
            attributes: "rack:r1".parse::<Attributes>()?.as_wire().to_vec(),
            domain: None,
        };
        Ok(Self { framework: Arc::new(framework), agent: Arc::new(agent), task })
    }

    /// The call that a daemon would make at `point`.
    pub fn call(&self, point: Point, sandbox: &Path) -> Call {
        let executor = self.executor();
        let subject = match point {
            Point::AgentLost => Subject::Agent,
            Point::AgentResources => Subject::Resources(self.agent.resources.clone()),
            Point::AgentAttributes => Subject::Attributes(self.agent.attributes.clone()),
            Point::ExecutorEnvironment => {
                let command = executor.command.as_ref().or(self.task.command.as_ref());
                let environment = command.and_then(|command| command.environment.clone());
                Subject::Environment { executor, environment: environment.unwrap_or_default() }
            }
            Point::PostFetch | Point::ExecutorRemoved => {
                let container_id = v1::ContainerId { value: "example-container".into(), parent: None };
                Subject::Sandbox { executor, container_id, directory: sandbox.into() }
            }
            Point::TaskStatusLabels => Subject::Status(Box::new(v1::TaskStatus {
                task_id: self.task.task_id.clone(),
                state: v1::TaskState::TaskRunning.into(),
                agent_id: self.agent.id.clone(),
                ..Default::default()
            })),
            _ => Subject::Task(self.task.clone().into()),
        };
        let framework = (point != Point::AgentLost && !point.is_at_start()).then(|| self.framework.clone());
        Call { ticket: 0, point, framework, agent: self.agent.clone(), subject }
    }

    fn executor(&self) -> Box<v1::ExecutorInfo> {
        self.task.executor.clone().unwrap_or_else(|| {
            Box::new(v1::ExecutorInfo {
                executor_id: v1::ExecutorId { value: self.task.task_id.value.clone() },
                framework_id: self.framework.info().id.clone(),
                name: Some(self.task.name.clone()),
                resources: self.task.resources.clone(),
                labels: self.task.labels.clone(),
                ..Default::default()
            })
        })
    }
}

fn task(given: &str) -> Result<v1::TaskInfo, Invalid> {
    let given = if given.is_empty() { "{}" } else { given };
    let mut task: Map<String, Value> =
        serde_json::from_str(given).map_err(|error| Invalid(format!("expected a TaskInfo in JSON: {error}")))?;
    task.entry("name").or_insert(json!("example"));
    task.entry("task_id").or_insert(json!({"value": "example-task"}));
    task.entry("agent_id").or_insert(json!({"value": "example-agent"}));
    if !task.contains_key("executor") {
        task.entry("command").or_insert(json!({"value": "echo hello"}));
    }
    let decoded = json::from_slice::<v1::TaskInfo>(Value::from(task).to_string().as_bytes());
    let mut decoded = decoded.map_err(|error| Invalid(error.to_string()))?;
    if let Some(ignored) = decoded.ignored.first() {
        return Err(Invalid(ignored.to_string()));
    }
    if decoded.message.resources.is_empty() {
        decoded.message.resources = "cpus:1;mem:128".parse::<Resources>()?.to_wire(Format::Legacy, Some(&Role::any()));
    }
    Ok(decoded.message)
}
