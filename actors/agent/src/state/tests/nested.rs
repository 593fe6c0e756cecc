use mesolith_containerizer::Streams;
use mesolith_wire::store::{Record, record};
use prost::Message;
use serde_json::{Value, json};

use super::harness::{Machine, merged, message};
use crate::{
    Life,
    state::nested::{Address, Fault, MOST_NESTED, Request},
};

/// The task 1 runs, with a variable of its own.
fn with_task() -> Machine {
    let mut machine = Machine::new(&[]);
    machine.run(1, json!({"command": {"value": "true", "environment": {"variables": {"name": "A", "value": "b"}}}}));
    machine
}

fn id(machine: &Machine, name: &str) -> Value {
    json!({"value": name, "parent": {"value": machine.launches[0].container}})
}

fn request(machine: &Machine, name: &str, is_session: bool, fields: Value) -> Result<Request, Fault> {
    let call = merged(json!({"container_id": id(machine, name), "command": {"value": "true"}}), fields);
    Ok(Request::parse(message(&call), is_session)?)
}

fn launch(machine: &mut Machine, name: &str, is_session: bool) -> Result<Vec<String>, Fault> {
    let (request, streams) =
        (request(machine, name, is_session, json!({}))?, if is_session { Streams::Nowhere } else { Streams::Sandbox });
    machine.agent.launch_nested(request, streams, machine.now)?;
    Ok(machine.outcome())
}

fn life(machine: &mut Machine, name: &str) -> Result<Life, Fault> {
    let address = Address::parse(&message(&id(machine, name))).unwrap();
    machine.agent.watch(&address).map(|site| site.life)
}

#[test]
fn only_a_session_inherits_the_variables_and_the_sandbox_and_only_it_ends_with_the_agent() {
    let mut machine = with_task();
    [("own", false), ("session", true)]
        .into_iter()
        .for_each(|(name, kind)| _ = launch(&mut machine, name, kind).unwrap());
    let [task, own, session] = &machine.launches[..] else { panic!() };
    assert_eq!((&own.sandbox, &session.sandbox), (&task.sandbox.join("containers/own"), &task.sandbox));
    let traits = [own, session].map(|own| (own.environment.iter().any(|(name, _)| name == "A"), own.survives_agent));
    assert_eq!(traits, [(false, true), (true, false)]);
}

#[test]
fn nested_containers_are_restored_end_with_their_task_and_leave_no_record() {
    let mut machine = with_task();
    launch(&mut machine, "n", false).unwrap();
    machine.restart();
    machine.connect();
    assert_eq!(machine.agent.processes().len(), 2);
    assert_eq!(life(&mut machine, "n"), Ok(Life::Starting));
    assert_eq!([0, 1].map(|position| machine.started_at(position)).concat(), ["life"]);
    assert_eq!(machine.exited_at(0, 0), ["kill", "life", "t1 TASK_FINISHED"]);
    assert!(matches!(life(&mut machine, "n"), Ok(Life::Ended(_))));
    machine.drain(1);
    assert!(matches!(life(&mut machine, "n"), Err(Fault::Unknown(_))) && machine.store.tasks.is_empty());
}

#[test]
fn at_the_limit_an_ended_session_makes_way_and_nothing_else_does() {
    let mut machine = with_task();
    launch(&mut machine, "session", true).unwrap();
    machine.exited(0);
    for number in 0..MOST_NESTED {
        let request = request(&machine, &number.to_string(), false, json!({})).unwrap();
        machine.agent.launch_nested(request, Streams::Sandbox, machine.now).unwrap();
    }
    assert!(matches!(life(&mut machine, "session"), Err(Fault::Unknown(_))));
    assert!(matches!(launch(&mut machine, "more", true), Err(Fault::Conflict(_))));
}

#[test]
fn a_launch_is_refused_for_what_a_nested_container_cannot_have() {
    let cpus = json!({"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}});
    let cases = [
        (json!({"container": {"type": "DOCKER", "docker": {"image": "i"}}}), "must be MESOS"),
        (json!({"command": {"value": "true", "uris": {"value": "/file"}}}), "no 'uris'"),
        (json!({"resources": cpus}), "share_cgroups"),
        (
            json!({"resources": cpus, "container": {"type": "MESOS", "linux_info": {"share_cgroups": false}}}),
            "no session",
        ),
        (json!({"resources": merged(cpus.clone(), json!({"name": "gpus"}))}), "not supported"),
    ];
    for (fields, cause) in cases {
        let fault = request(&with_task(), "n", true, fields).unwrap_err().to_string();
        assert!(fault.contains(cause), "{fault}");
    }
}

#[test]
fn a_session_in_a_task_of_an_earlier_format_runs_as_that_tasks_user() {
    let mut machine = Machine::new(&[]);
    machine.run(1, json!({"command": {"value": "true", "user": "you"}}));
    for bytes in machine.store.tasks.values_mut() {
        let mut stored = Record::decode(&bytes[..]).unwrap();
        if let Some(record::Value::Container(container)) = &mut stored.value {
            container.login = None;
        }
        *bytes = stored.encode_to_vec();
    }
    machine.restart();
    machine.started();
    launch(&mut machine, "n", true).unwrap();
    assert_eq!(machine.launches[1].user.as_deref(), Some("you"));
}

#[test]
fn an_executor_may_name_a_container_within_its_own_in_a_status_and_no_other() {
    let mut machine = Machine::new(&[]).with_executor();
    let (inner, own) = (id(&machine, "n"), json!({"value": machine.launches[0].container}));
    for (number, named, shown) in [(1, inner.clone(), inner), (2, json!({"value": "other"}), own)] {
        let status = json!({"task_id": {"value": "t1"}, "state": "TASK_RUNNING", "source": "SOURCE_EXECUTOR", "uuid": format!("{number:021}A=="), "container_status": {"container_id": named}});
        machine.call("UPDATE", json!({"status": status})).unwrap();
        assert_eq!(machine.updates[&1].container_status.as_ref().unwrap().container_id, Some(message(&shown)));
        machine.drain(1);
    }
}
