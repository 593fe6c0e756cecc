use mesolith_hooks::{Outcome, Point};
use mesolith_wire::{
    link::{self, to_agent::Message, to_master},
    v1::{self, TaskState::*},
};
use serde_json::{Value, json};

use super::{
    harness::{Client, Cluster, Link, SECOND, config, framework_info, merged, message, on_executor, resources, task},
    hooks::{answer, calls, pass, with_hooks},
    reservations::{reserved, volume},
};

const INVALID: [&str; 2] = ["a TASK_ERROR REASON_TASK_GROUP_INVALID", "b TASK_ERROR REASON_TASK_GROUP_INVALID"];

/// A DEFAULT executor of 0.5 cpus.
pub fn pod(id: &str) -> Value {
    json!({"type": "DEFAULT", "executor_id": {"value": id}, "resources": resources("cpus:0.5;mem:32;disk:8")})
}

pub fn group(executor: Value, tasks: &[Value]) -> Value {
    json!({"type": "LAUNCH_GROUP", "launch_group": {"executor": executor, "task_group": {"tasks": tasks}}})
}

/// The tasks `a` and `b`, of which `b` has these fields.
fn pair(offer: &Value, fields: Value) -> Value {
    group(pod("pod"), &[task(offer, "a", json!({})), task(offer, "b", fields)])
}

fn groups(cluster: &mut Cluster, agent: &Link) -> Vec<Vec<link::LaunchTask>> {
    let tasks = |order| if let Message::LaunchGroup(own) = order { Some(own.tasks) } else { None };
    cluster.orders(agent).into_iter().filter_map(tasks).collect()
}

fn messages(cluster: &mut Cluster, client: &Client) -> Vec<String> {
    let updates = cluster.take(client, "UPDATE");
    let line = |own: &Value| format!("{} {}", own["status"]["reason"], own["status"]["message"].as_str().unwrap());
    updates.iter().map(line).collect()
}

#[test]
fn a_group_goes_in_one_order_in_its_turn_and_its_executor_counts_once() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let small = |id| task(&offer, id, json!({"resources": resources("cpus:0.25")}));
    let launch = |id| json!({"type": "LAUNCH", "launch": {"task_infos": [small(id)]}});
    let operations = json!([launch("x"), pair(&offer, json!({})), group(pod("pod"), &[small("c")]), launch("y")]);
    cluster.accept(&client, &[&offer], operations);
    let orders = cluster.orders(&agent);
    let [Message::Launch(_), Message::LaunchGroup(first), Message::LaunchGroup(second), Message::Launch(_)] =
        &orders[..]
    else {
        panic!("{orders:?}")
    };
    let all: Vec<_> = first.tasks.iter().chain(&second.tasks).collect();
    assert_eq!(all.iter().map(|task| task.starts_executor()).collect::<Vec<_>>(), [true, false, false]);
    assert!(all.iter().all(|task| task.executor_run == all[0].executor_run && task.task.executor.is_some()));
    assert_eq!((cluster.updates(&client).len(), cluster.offered_cpus(&client)), (0, 0.75));

    all.iter().for_each(|task| _ = cluster.update(&agent, task, TaskFinished, TaskFinished));
    let exit = link::ExecutorExited { run: all[0].executor_run(), status: Some(0) };
    cluster.report(&agent, to_master::Message::ExecutorExited(exit));
    assert_eq!(cluster.metric("master/cpus_used"), 0.5);
}

#[test]
fn a_custom_executor_takes_groups_too() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let executor = merged(pod("own"), json!({"type": "CUSTOM", "command": {"value": "./e"}}));
    let tasks = [task(&offer, "a", json!({"command": null})), task(&offer, "b", json!({}))];
    cluster.accept(&client, &[&offer], json!([group(executor, &tasks)]));
    assert_eq!((groups(&mut cluster, &agent)[0].len(), cluster.offered_cpus(&client)), (2, 1.5));
}

#[test]
fn one_fault_turns_down_every_task_and_uses_nothing() {
    let cases = [
        (json!({"resources": resources("cpus:3")}), "lacks \"cpus:0.5\""),
        (json!({"agent_id": {"value": "other"}}), "agent_id"),
        (json!({"command": null}), "'command'"),
        (json!({"resources": []}), "must use some"),
    ];
    for (fields, cause) in cases {
        let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
        cluster.accept(&client, &[&offer], json!([pair(&offer, fields)]));
        let told = messages(&mut cluster, &client);
        let is_clear = |own: &String| ["GROUP_INVALID", "task \"b\"", cause].iter().all(|part| own.contains(part));
        assert!(told.len() == 2 && told.iter().all(is_clear), "{told:?}");
        cluster.wait(SECOND);
        assert_eq!((cluster.orders(&agent), cluster.offered_cpus(&client)), (vec![], 4.0));
    }
}

#[test]
fn members_cannot_share_a_port_and_a_group_has_no_id_and_is_not_empty() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let with_port = |id| task(&offer, id, json!({"resources": resources("ports:[31000-31000]")}));
    let named = merged(pair(&offer, json!({})), json!({"id": {"value": "o"}}));
    let operations = json!([group(pod("pod"), &["a", "b"].map(with_port)), named, group(pod("pod"), &[])]);
    cluster.accept(&client, &[&offer], operations);
    assert_eq!(
        (cluster.updates(&client), cluster.orders(&agent)),
        ([INVALID, INVALID].concat().iter().map(|own| own.to_string()).collect(), vec![])
    );
    let refused = cluster.inquire(&client.id, None).unwrap().refused;
    assert!(refused.iter().all(|own| own.operation == "LAUNCH_GROUP") && refused[4].cause.contains("needs a task"));
}

#[test]
fn a_later_group_must_agree_with_its_executor_and_with_the_tasks_in_it() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let apart = json!({"container": {"type": "MESOS", "linux_info": {"share_cgroups": false}}});
    let operations = json!([
        pair(&offer, json!({})),
        group(pod("pod"), &[task(&offer, "c", apart)]),
        group(merged(pod("pod"), json!({"name": "other"})), &[task(&offer, "c", json!({}))]),
        group(pod("pod"), &[task(&offer, "a", json!({}))]),
    ]);
    cluster.accept(&client, &[&offer], operations);
    let told = messages(&mut cluster, &client);
    let causes = ["share_cgroups", "already runs", "is taken"];
    assert!(told.len() == 3 && told.iter().zip(causes).all(|(own, cause)| own.contains(cause)), "{told:?}");
    assert_eq!(groups(&mut cluster, &agent).len(), 1);
}

#[test]
fn a_new_master_accounts_for_a_group_and_adds_to_its_executor() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"checkpoint": true}));
    cluster.accept(&client, &[&offer], json!([pair(&offer, json!({}))]));
    let launched = groups(&mut cluster, &agent).remove(0);
    cluster.restart();
    let fields = json!({"id": {"value": client.id}, "checkpoint": true});
    let agent = cluster.register(agent.port, |own| {
        let info = *launched[0].task.executor.clone().unwrap();
        let held = |launch: &link::LaunchTask| {
            let v1::TaskInfo { task_id, agent_id, resources, .. } = launch.task.clone();
            let (framework_id, executor_id) = (info.framework_id.clone().unwrap(), Some(info.executor_id.clone()));
            let state = TaskRunning.into();
            let task =
                v1::Task { task_id, agent_id, resources, framework_id, executor_id, state, ..Default::default() };
            link::HeldTask { run: launch.run, task, abandoned: None }
        };
        own.info.id = Some(v1::AgentId { value: agent.id.clone() });
        (own.tasks, own.frameworks) =
            (launched.iter().map(held).collect(), vec![message(framework_info(fields.clone()))]);
        own.executors =
            vec![link::HeldExecutor { run: launched[0].executor_run(), info, role: "dev".into(), abandoned: None }];
    });
    let client = cluster.subscribe(fields);
    let offer = cluster.offers(&client).remove(0);
    cluster.accept(&client, &[&offer], json!([group(pod("pod"), &[task(&offer, "c", json!({}))])]));
    let added = groups(&mut cluster, &agent).remove(0).remove(0);
    assert_eq!((added.executor_run, added.starts_executor()), (launched[0].executor_run, false));
    assert_eq!(cluster.metric("master/cpus_used"), 3.5);
}

#[test]
fn a_veto_a_failure_or_a_kill_of_one_waiting_task_ends_its_group() {
    let outcomes = [
        (
            Some(Outcome::Rejected { hook: "h".into(), reason: "no".into() }),
            "TASK_ERROR REASON_TASK_GROUP_UNAUTHORIZED",
        ),
        (Some(Outcome::Invalid { hook: "h".into(), fault: "id".into() }), "TASK_ERROR REASON_TASK_GROUP_INVALID"),
        (
            Some(Outcome::Failed { hook: "h".into(), cause: "late".into() }),
            "TASK_DROPPED REASON_CONTAINER_LAUNCH_FAILED",
        ),
        (None, "TASK_KILLED REASON_TASK_KILLED_DURING_LAUNCH"),
    ];
    for (outcome, end) in outcomes {
        let (mut cluster, agent, client, offer) = with_hooks(&[Point::PreMasterLaunchTask]);
        let other = group(pod("pod"), &[task(&offer, "c", json!({}))]);
        cluster.accept(&client, &[&offer], json!([pair(&offer, json!({})), other]));
        let calls = calls(&mut cluster);
        match outcome {
            Some(outcome) => answer(&mut cluster, &calls[1], outcome),
            None => _ = cluster.call(&client, "KILL", json!({"task_id": {"value": "b"}})),
        }
        assert_eq!(cluster.updates(&client), [format!("a {end}"), format!("b {end}")]);
        calls.iter().for_each(|call| pass(&mut cluster, call, json!({})));
        assert!(matches!(&groups(&mut cluster, &agent)[..], [only] if only.len() == 1 && only[0].starts_executor()));
        assert_eq!(cluster.offered_cpus(&client), 2.5);
    }
}

#[test]
fn a_group_is_checked_and_accounted_as_its_hooks_have_left_it() {
    let renamed = json!({"executor": merged(pod("pod"), json!({"name": "other"}))});
    for (fields, cpus) in [(json!({"resources": resources("cpus:2")}), 3.5), (renamed, 0.0)] {
        let (mut cluster, agent, client, offer) = with_hooks(&[Point::PreMasterLaunchTask]);
        cluster.accept(&client, &[&offer], json!([pair(&offer, json!({}))]));
        let calls = calls(&mut cluster);
        pass(&mut cluster, &calls[1], fields);
        assert_eq!(cluster.orders(&agent), []);
        pass(&mut cluster, &calls[0], json!({}));
        assert_eq!(cluster.metric("master/cpus_used"), cpus);
        assert_eq!(cluster.updates(&client), if cpus == 0.0 { &INVALID[..] } else { &[] });
    }
}

#[test]
fn an_older_agent_is_asked_for_nothing_that_it_cannot_do() {
    let mut cluster = Cluster::new(config());
    let (agent, client) = (cluster.register(6000, |own| own.revision = Some(1)), cluster.subscribe(json!({})));
    let offer = cluster.offers(&client).remove(0);
    let health = json!({"type": "COMMAND", "command": {"value": "true"}});
    let limited = json!({"type": "MESOS", "rlimit_info": {"rlimits": [{"type": "RLMT_CPU", "soft": 1, "hard": 1}]}});
    let mut read_only = volume(reserved("disk", 8.0, "ever"), false);
    read_only["disk"]["volume"]["mode"] = json!("RO");
    let tasks = [
        task(&offer, "checked", json!({"health_check": health})),
        task(&offer, "limited", json!({"container": limited})),
        task(&offer, "image", json!({"container": {"type": "DOCKER", "docker": {"image": "alpine"}}})),
        task(&offer, "reader", json!({"resources": [read_only]})),
        task(&offer, "own", merged(on_executor("e"), json!({"health_check": health}))),
    ];
    cluster.accept(
        &client,
        &[&offer],
        json!([pair(&offer, json!({})), {"type": "LAUNCH", "launch": {"task_infos": tasks}}]),
    );
    let told = messages(&mut cluster, &client);
    assert!(told.len() == 6 && told.iter().all(|own| own.contains("not supported")), "{told:?}");
    assert!(told[0].contains("task groups are not supported by the agent's version"), "{told:?}");
    assert!(matches!(&cluster.orders(&agent)[..], [Message::Launch(own)] if own.tasks.len() == 1));
}
