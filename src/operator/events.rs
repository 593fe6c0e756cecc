//! `mesolith events`: a line for each change of a task, a framework or an agent, as it happens.

use std::{thread::sleep, time::Duration};

use clap::{ArgMatches, Command};
use mesolith_wire::{
    recordio::Decoder,
    v1::master::{Call, Event, call, event},
};
use reqwest::StatusCode;
use serde::Serialize;

use super::{
    Master,
    agents::{self, Agent},
    format,
    frameworks::{self, Framework},
    master::patiently,
    names::{self, Names},
    options,
};
use crate::{
    client::{self, Fault, LARGEST_ANSWER},
    terminal::{self, printable},
};

const NOTES: &str =
    "It runs until Ctrl-C, and follows the leader through restarts. --json prints an object on each line.

Examples:
  mesolith events --framework web
  mesolith events --json | jq 'select(.state == \"TASK_FAILED\")'";

const LONGEST_LINE: usize = 2000;
/// Keeps a master that ends each stream at once from being asked without pause.
const PAUSE: Duration = Duration::from_millis(250);

#[derive(Default, Serialize)]
struct Change {
    time: f64,
    kind: &'static str,
    state: &'static str,
    task_id: Option<String>,
    framework_id: Option<String>,
    framework_name: Option<String>,
    agent_id: Option<String>,
    hostname: Option<String>,
    reason: Option<&'static str>,
    message: Option<String>,
}

/// Turns events into changes, and keeps the names of what exists.
#[derive(Default)]
struct Reader {
    frameworks: Names,
    agents: Names,
}

pub fn command() -> Command {
    options::command("events", "Show each change of a task, framework or agent as it happens")
        .after_help(NOTES)
        .args([options::only("framework"), options::only("agent")])
}

pub fn run(master: &Master, matches: &ArgMatches) -> Result<String, String> {
    let only = [
        names::find_id(options::word(matches, "framework"), &frameworks::fetch(master)?)?,
        names::find_id(options::word(matches, "agent"), &agents::fetch_all(master)?)?,
    ];
    let line = |change: Change| {
        let ids = [&change.framework_id, &change.agent_id];
        let is_wanted = only.iter().zip(ids).all(|(wanted, id)| wanted.is_none() || wanted == id);
        is_wanted.then(|| options::show(matches, &change, Change::line))
    };
    loop {
        let (stream, reader) = patiently(|| {
            let stream = master.call(call::Type::Subscribe, Call::default())?;
            let (frameworks, agents) = (Names::of(&frameworks::fetch(master)?), Names::of(&agents::fetch_all(master)?));
            Ok((stream, Reader { frameworks, agents }))
        })?;
        terminal::remark("events", &format!("listening to {}", master.peer()));
        match listen(master, stream, reader, line) {
            Err(fault) if fault.may_pass() => {
                terminal::remark("events", &format!("{}; events may be missed", fault.text))
            }
            outcome => return Ok(outcome.map(|()| String::new())?),
        }
        sleep(PAUSE);
    }
}

/// Returns without a fault only when nobody reads on.
fn listen(
    master: &Master,
    mut stream: reqwest::Response,
    mut reader: Reader,
    line: impl Fn(Change) -> Option<String>,
) -> Result<(), Fault> {
    let lasting = |text| Fault { status: Some(StatusCode::OK), text };
    let (mut records, mut is_first, peer) = (Decoder::new(LARGEST_ANSWER), true, master.peer());
    while master.wait(client::piece(&peer, &mut stream, |piece| records.push(piece)))? {
        let mut text = String::new();
        while let Some(record) = records.next_record().map_err(|fault| lasting(master.unreadable("stream", fault)))? {
            // The first record is the whole state, with every task, and is not worth decoding.
            if !std::mem::take(&mut is_first) {
                let event = master.decode("stream", &record).map_err(lasting)?;
                text.extend(reader.read(event, format::now()).and_then(&line));
            }
        }
        if !terminal::print(text).map_err(lasting)? || terminal::reader_has_gone() {
            return Ok(());
        }
    }
    Err(Fault { status: None, text: format!("{peer} has ended the stream") })
}

impl Reader {
    fn read(&mut self, event: Event, time: f64) -> Option<Change> {
        let kind = event.r#type();
        let change = match kind {
            event::Type::TaskAdded | event::Type::TaskUpdated => Self::task(event)?,
            event::Type::FrameworkAdded => self.framework(event.framework_added?.framework.into()),
            event::Type::FrameworkUpdated => self.framework(event.framework_updated?.framework.into()),
            event::Type::FrameworkRemoved => {
                let framework_id = event.framework_removed?.framework_info.id.map(|id| id.value);
                Change { kind: "framework", state: "completed", framework_id, ..Change::default() }
            }
            event::Type::AgentAdded => {
                let agent = Agent::from(event.agent_added?.agent);
                self.agents.add(&agent);
                Change { kind: "agent", state: agent.state, agent_id: Some(agent.id), ..Change::default() }
            }
            event::Type::AgentRemoved => {
                let agent_id = Some(event.agent_removed?.agent_id.value);
                Change { kind: "agent", state: "removed", agent_id, ..Change::default() }
            }
            event::Type::Unknown | event::Type::Subscribed | event::Type::Heartbeat => return None,
        };
        let framework_name = change.framework_id.as_ref().and_then(|id| self.frameworks.get(id));
        let hostname = change.agent_id.as_ref().and_then(|id| self.agents.get(id));
        match kind {
            event::Type::FrameworkRemoved => self.frameworks.remove(change.framework_id.as_ref()?),
            event::Type::AgentRemoved => self.agents.remove(change.agent_id.as_ref()?),
            _ => {}
        }
        Some(Change { time, framework_name, hostname, ..change })
    }

    fn framework(&mut self, framework: Framework) -> Change {
        self.frameworks.add(&framework);
        Change { kind: "framework", state: framework.state, framework_id: Some(framework.id), ..Change::default() }
    }

    fn task(event: Event) -> Option<Change> {
        let (framework_id, status) = match (event.task_added, event.task_updated) {
            (Some(event::TaskAdded { task }), _) => {
                let (task_id, state, agent_id) = (task.task_id, task.state, Some(task.agent_id));
                (task.framework_id, mesolith_wire::v1::TaskStatus { task_id, state, agent_id, ..Default::default() })
            }
            (_, updated) => updated.map(|updated| (updated.framework_id, updated.status))?,
        };
        Some(Change {
            kind: "task",
            state: status.state().as_str_name(),
            reason: status.reason.map(|_| status.reason().as_str_name()),
            task_id: Some(status.task_id.value),
            framework_id: Some(framework_id.value),
            agent_id: status.agent_id.map(|id| id.value),
            message: status.message,
            ..Change::default()
        })
    }
}

impl Change {
    fn line(&self) -> String {
        let framework = self.framework_id.as_ref().map(|id| names::label_or_id(self.framework_name.as_deref(), id));
        let agent = self.agent_id.as_ref().map(|id| names::label_or_id(self.hostname.as_deref(), id));
        let subject = match &self.task_id {
            Some(id) => {
                let place = agent.map(|agent| format!(" on {agent}")).unwrap_or_default();
                format!("{id} of {}{place}", framework.unwrap_or_default())
            }
            None => framework.or(agent).unwrap_or_default(),
        };
        let cause = format::cause(self.message.as_deref(), self.reason);
        let cause = if cause.is_empty() { cause } else { format!(": {cause}") };
        let (time, state) = (format::instant(self.time), format::plain(self.state));
        printable(&format!("{time}  {:9}  {state:12}  {subject}{cause}", self.kind), LONGEST_LINE) + "\n"
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::operator::agents::tests::{agent, wire};

    #[test]
    fn each_event_is_a_line_with_the_names_that_earlier_ones_gave() {
        let info = json!({"id": {"value": "m-0001"}, "user": "u", "name": "web"});
        let framework = json!({"framework_info": info, "active": true, "connected": true, "recovered": false});
        let status = json!({"task_id": {"value": "t"}, "state": "TASK_FAILED", "agent_id": {"value": "m-S0"}, "message": "a\x07"});
        let update = json!({"framework_id": info["id"], "status": status, "state": "TASK_FAILED"});
        let agent = json!(mesolith_wire::json::AsJson(&agent(json!({}))));
        let events = [
            json!({"type": "HEARTBEAT"}),
            json!({"type": "AGENT_ADDED", "agent_added": {"agent": agent}}),
            json!({"type": "FRAMEWORK_ADDED", "framework_added": {"framework": framework}}),
            json!({"type": "TASK_UPDATED", "task_updated": update}),
            json!({"type": "FRAMEWORK_REMOVED", "framework_removed": {"framework_info": info}}),
            json!({"type": "AGENT_REMOVED", "agent_removed": {"agent_id": {"value": "m-S0"}}}),
            json!({"type": "TASK_UPDATED", "task_updated": update}),
        ];
        let mut reader = Reader::default();
        let lines: String =
            events.into_iter().filter_map(|event| Some(reader.read(wire(event), 0.0)?.line())).collect();
        let expected = r"agent      active        node (S0)
framework  active        web (0001)
task       failed        t of web (0001) on node (S0): a\u{7}
framework  completed     web (0001)
agent      removed       node (S0)
task       failed        t of m-0001 on m-S0: a\u{7}
";
        assert_eq!(lines.replace("1970-01-01T00:00:00.000Z  ", ""), expected);
    }
}
