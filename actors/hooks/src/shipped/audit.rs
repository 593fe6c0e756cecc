//! `audit`: writes a JSON line for each call. It leaves out variables and data, which may be secrets.

use std::{
    fs::File,
    io::Write,
    os::unix::fs::OpenOptionsExt,
    path::{self, Path, PathBuf},
    time::SystemTime,
};

use mesolith_model::Resources;
use mesolith_wire::v1;
use rustix::fs::{Access, access};
use serde_json::{Map, Value, json};

use super::parameter;
use crate::{Context, Hook, Parameters, Point, Points, Stop, Subject, Verdict, members::only};

pub struct Audit {
    /// Without one, the lines go to the daemon's log.
    path: Option<PathBuf>,
}

impl Audit {
    pub fn new(parameters: &Parameters) -> Result<Self, String> {
        only(parameters.keys(), &["path"])?;
        let path = parameter::<PathBuf>(parameters, "path", "the path of a file")?;
        let check = |path: PathBuf| writable(&path).map_err(|error| format!("path: cannot write to {path:?}: {error}"));
        Ok(Self { path: path.map(check).transpose()? })
    }
}

fn writable(path: &Path) -> std::io::Result<PathBuf> {
    let path = path::absolute(path)?;
    match path.parent() {
        _ if path.is_dir() => return Err(std::io::ErrorKind::IsADirectory.into()),
        Some(folder) if !path.exists() => access(folder.join("."), Access::WRITE_OK)?,
        _ => access(&path, Access::WRITE_OK)?,
    }
    Ok(path)
}

impl Hook for Audit {
    fn default_points(&self) -> Points {
        Points::from_iter(Point::ALL).filter(|point| !point.can_veto())
    }

    async fn call(&self, call: &Context, subject: &mut Subject) -> Verdict {
        let line = record(call, subject).to_string();
        let Some(path) = &self.path else {
            tracing::info!("audit: {line}");
            return Ok(());
        };
        // Opened for each line, so that the file can be rotated without a signal.
        let file = File::options().append(true).create(true).mode(0o600).open(path);
        let written = file.and_then(|mut file| file.write_all((line + "\n").as_bytes()));
        written.map_err(|error| Stop::Fail(format!("cannot write to {path:?}: {error}")))
    }
}

fn record(call: &Context, subject: &Subject) -> Value {
    let framework = call.framework.as_ref().map(|framework| framework.info());
    let mut record = Map::new();
    let common = json!({
        "time": SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64(),
        "point": call.point.name(),
        "agent_id": call.agent.id.as_ref().map(|id| &id.value),
        "hostname": call.agent.hostname,
        "framework_id": framework.and_then(|info| info.id.as_ref()).map(|id| &id.value),
        "framework_name": framework.map(|info| &info.name),
        "principal": framework.and_then(|info| info.principal.as_ref()),
    });
    for part in [common, details(subject, framework)] {
        let Value::Object(members) = part else { continue };
        record.extend(members.into_iter().filter(|(_, value)| !value.is_null()));
    }
    record.into()
}

fn details(subject: &Subject, framework: Option<&v1::FrameworkInfo>) -> Value {
    let resources = |all: &[v1::Resource]| Resources::from_wire(all).ok().map(|all| all.to_string());
    match subject {
        Subject::Task(task) => {
            let command = task.command.as_ref().or(task.executor.as_ref().and_then(|own| own.command.as_ref()));
            let labels = task.labels.as_ref().map(|labels| labels.labels.iter().map(|own| (&own.key, own.value())));
            json!({
                "task_id": task.task_id.value,
                "task_name": task.name,
                "executor_id": task.executor.as_ref().map(|executor| &executor.executor_id.value),
                "user": command.and_then(|command| command.user.as_ref()).or(framework.map(|info| &info.user)),
                "command": command.map(v1::CommandInfo::value),
                "arguments": command.filter(|command| !command.shell()).map(|command| &command.arguments),
                "resources": resources(&task.resources),
                "labels": labels.map(Iterator::collect::<Value>),
            })
        }
        Subject::Status(status) => json!({
            "task_id": status.task_id.value,
            "state": status.state().as_str_name(),
            "reason": status.reason.map(|_| status.reason().as_str_name()),
        }),
        Subject::Environment { executor, .. } => json!({"executor_id": executor.executor_id.value}),
        Subject::Sandbox { executor, container_id, directory } => json!({
            "executor_id": executor.executor_id.value,
            "container_id": container_id.value,
            "directory": directory.to_string_lossy(),
        }),
        Subject::Resources(all) => json!({"resources": resources(all)}),
        Subject::Attributes(_) | Subject::Agent => Value::Null,
    }
}
