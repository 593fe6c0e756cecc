//! `mesolith operations`: the operations that are pending, or whose end awaits its acknowledgement.

use clap::{ArgMatches, Command};
use mesolith_wire::v1::{self, master::call::Type};
use serde::Serialize;

use super::{
    Master, agents, format, frameworks,
    names::{self, Names},
    options,
};
use crate::terminal::table;

const NOTES: &str = "The master keeps an operation until it has ended and its framework has acknowledged that.";

#[derive(Serialize)]
struct Operation {
    /// Its framework's name for it, if that wants to hear of its progress.
    id: Option<String>,
    uuid: String,
    r#type: &'static str,
    state: &'static str,
    framework_id: Option<String>,
    framework_name: Option<String>,
    agent_id: Option<String>,
    hostname: Option<String>,
    provider_id: Option<String>,
    resources: String,
    message: Option<String>,
}

pub fn command() -> Command {
    options::command("operations", "Show the operations on reservations, volumes and disks that are under way")
        .after_help(NOTES)
        .args([options::only("framework"), options::only("agent")])
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let (frameworks, agents) = (frameworks::fetch(master)?, agents::fetch_all(master)?);
    let framework = names::find_id(options::word(matches, "framework"), &frameworks)?;
    let agent = names::find_id(options::word(matches, "agent"), &agents)?;
    let (frameworks, agents) = (Names::of(&frameworks), Names::of(&agents));
    let all = master.ask(Type::GetOperations, |answer| answer.get_operations)?.operations;
    let mut all = Vec::from_iter(all.into_iter().map(|own| Operation::new(own, &frameworks, &agents)));
    all.retain(|own| {
        (framework.is_none() || own.framework_id == framework) && (agent.is_none() || own.agent_id == agent)
    });
    all.sort_by(|a, b| (&a.framework_id, &a.id).cmp(&(&b.framework_id, &b.id)));
    Ok(options::show(matches, &all[..], render))
}

impl Operation {
    fn new(wire: v1::Operation, frameworks: &Names, agents: &Names) -> Self {
        let (framework_id, agent_id) = (wire.framework_id.map(|id| id.value), wire.agent_id.map(|id| id.value));
        let resources = subject(&wire.info);
        Self {
            uuid: uuid::Uuid::from_slice(&wire.uuid.value).unwrap_or_default().to_string(),
            r#type: wire.info.r#type().as_str_name(),
            state: wire.latest_status.state().as_str_name(),
            framework_name: framework_id.as_ref().and_then(|id| frameworks.get(id)),
            framework_id,
            hostname: agent_id.as_ref().and_then(|id| agents.get(id)),
            agent_id,
            provider_id: resources.iter().find_map(|own| Some(own.provider_id.as_ref()?.value.clone())),
            resources: format::resources(resources),
            message: wire.latest_status.message,
            id: wire.info.id.map(|id| id.value),
        }
    }
}

/// The resources that an operation names.
fn subject(info: &v1::offer::Operation) -> &[v1::Resource] {
    use std::slice::from_ref;
    let candidates = [
        info.reserve.as_ref().map(|own| &own.resources[..]),
        info.unreserve.as_ref().map(|own| &own.resources[..]),
        info.create.as_ref().map(|own| &own.volumes[..]),
        info.destroy.as_ref().map(|own| &own.volumes[..]),
        info.grow_volume.as_ref().map(|own| from_ref(&own.volume)),
        info.shrink_volume.as_ref().map(|own| from_ref(&own.volume)),
        info.create_disk.as_ref().map(|own| from_ref(&own.source)),
        info.destroy_disk.as_ref().map(|own| from_ref(&own.source)),
    ];
    candidates.into_iter().flatten().next().unwrap_or_default()
}

fn render(operations: &[Operation]) -> String {
    let row = |own: &Operation| {
        let label =
            |name: &Option<String>, id: &Option<String>| Some(names::label_or_id(name.as_deref(), id.as_ref()?));
        let framework = label(&own.framework_name, &own.framework_id).unwrap_or("operator".into());
        let agent = label(&own.hostname, &own.agent_id).unwrap_or_default();
        let [id, provider, message] =
            [&own.id, &own.provider_id, &own.message].map(|own| own.clone().unwrap_or_default());
        [
            id,
            own.r#type.to_lowercase(),
            format::plain(own.state),
            framework,
            agent,
            provider,
            own.resources.clone(),
            message,
        ]
    };
    let headings = ["ID", "TYPE", "STATE", "FRAMEWORK", "AGENT", "PROVIDER", "RESOURCES", "MESSAGE"];
    table::render(headings, operations.iter().map(row))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::operator::agents::tests::wire;

    #[test]
    fn an_operation_shows_its_provider_and_what_it_works_on() {
        let source = json!({
            "name": "disk", "type": "SCALAR", "scalar": {"value": 64}, "disk": {"source": {"type": "RAW"}},
            "provider_id": {"value": "p"},
        });
        let operation = wire(json!({
            "agent_id": {"value": "m-S0"}, "uuid": {"value": ""},
            "info": {"type": "CREATE_DISK", "create_disk": {"source": source, "target_type": "MOUNT"}},
            "latest_status": {"state": "OPERATION_FAILED", "message": "full"},
        }));
        let expected = "\
ID  TYPE         STATE   FRAMEWORK  AGENT  PROVIDER  RESOURCES     MESSAGE
-   create_disk  failed  operator   m-S0   p         disk[RAW]:64  full
";
        assert_eq!(render(&[Operation::new(operation, &Names::default(), &Names::default())]), expected);
    }
}
