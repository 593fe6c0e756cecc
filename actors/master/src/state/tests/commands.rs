//! What operators do and see: kills, teardowns, drains, maintenance, the event stream and metrics.

use mesolith_wire::{
    link::to_agent::Message,
    v1::{self, DrainState, TaskState::*},
};
use serde_json::{Value, json};

use super::harness::{Cluster, SECOND, message, task};
use crate::{Command, CommandError, Effect, state::watch::Happening};

pub fn schedule(machines: &[Value]) -> Command {
    let window = |machine| json!({"machine_ids": [machine], "unavailability": {"start": {"nanoseconds": 5}}});
    Command::Schedule(message(json!({"windows": machines.iter().map(window).collect::<Vec<_>>()})))
}

pub fn here() -> Value {
    json!({"hostname": "LocalHost", "ip": "127.0.0.1"})
}

impl Cluster {
    fn refusal(&mut self, command: Command) -> String {
        self.command(command).unwrap_err().to_string()
    }

    fn drain_state(&self) -> Option<DrainState> {
        self.master.snapshot().agents[0].facts.record.drain.map(|drain| drain.state())
    }

    fn news(&mut self) -> Vec<String> {
        let line = |effect| match if let Effect::Publish(news) = effect { news.open()? } else { None? } {
            Happening::Snapshot(ticket, _) => Some(format!("snapshot {ticket}")),
            Happening::TaskAdded(task, _) => Some(format!("+{}", task.id)),
            Happening::TaskUpdated { status, state, .. } => Some(format!("{} {state:?}", status.task_id.value)),
            Happening::AgentAdded(view, used) => Some(format!("agent active={} used={}", view.is_active(), used.len())),
            Happening::AgentRemoved(_) => Some("-agent".into()),
            Happening::FrameworkAdded(_) => Some("+framework".into()),
            Happening::FrameworkUpdated(view) => Some(format!("framework connected={}", view.connected)),
            Happening::FrameworkRemoved(_) => Some("-framework".into()),
        };
        std::mem::take(&mut self.others).into_iter().filter_map(line).collect()
    }
}

#[test]
fn an_operator_kills_a_running_task_and_tears_down_a_known_framework() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let launched = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);
    let kill = |framework: &str, task: &str| Command::Kill { framework: framework.into(), task: task.into() };
    cluster.command(kill(&client.id, "t")).unwrap();
    assert!(matches!(cluster.orders(&agent)[..], [Message::Kill(_)]));
    cluster.update(&agent, &launched, TaskKilled, TaskKilled);
    assert_eq!(cluster.refusal(kill(&client.id, "t")), "the task \"t\" has ended: TASK_KILLED");
    for unknown in [kill(&client.id, "u"), kill("x", "t")] {
        assert!(matches!(cluster.command(unknown), Err(CommandError::NotFound(_))));
    }
    cluster.command(Command::Teardown(client.id.clone())).unwrap();
    assert!(cluster.refusal(Command::Teardown(client.id)).starts_with("there is no framework"));
}

#[test]
fn a_deactivated_agent_is_not_offered_even_by_the_next_master_until_it_is_reactivated() {
    let (mut cluster, agent, client, _) = Cluster::with_offer(json!({}));
    assert!(cluster.refusal(Command::Reactivate(agent.id.clone())).ends_with("is not deactivated"));
    cluster.command(Command::Deactivate(agent.id.clone())).unwrap();
    assert_eq!((cluster.take(&client, "RESCIND").len(), cluster.offers(&client).len()), (1, 0));
    cluster.restart();
    let client = cluster.subscribe(json!({"id": {"value": client.id}}));
    cluster.reregister(&agent, json!({}), &[]);
    assert_eq!((cluster.offers(&client).len(), cluster.metric("master/slaves_inactive")), (0, 1.0));
    cluster.command(Command::Reactivate(agent.id)).unwrap();
    assert_eq!(cluster.offered_cpus(&client), 4.0);
}

#[test]
fn a_drain_outlasts_the_master_and_ends_with_the_last_acknowledgement() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let launched = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);
    cluster.command(Command::Drain(agent.id.clone(), Default::default())).unwrap();
    assert!(matches!(cluster.orders(&agent)[..], [Message::Drain(_)]));
    cluster.restart();
    assert!(cluster.refusal(Command::Reactivate(agent.id.clone())).contains("still draining"));
    let client = cluster.subscribe(json!({"id": {"value": client.id}}));
    let agent = cluster.reregister(&agent, json!({"id": {"value": client.id}}), &[(&launched, TaskRunning)]);
    let acknowledgement = cluster.update(&agent, &launched, TaskKilled, TaskKilled);
    assert_eq!(cluster.drain_state(), Some(DrainState::Draining));
    cluster.call(&client, "ACKNOWLEDGE", acknowledgement).unwrap();
    assert_eq!((cluster.drain_state(), cluster.offers(&client).len()), (Some(DrainState::Drained), 0));
    cluster.command(Command::Reactivate(agent.id)).unwrap();
    assert_eq!((cluster.drain_state(), cluster.offered_cpus(&client)), (None, 4.0));
}

#[test]
fn a_drain_ends_although_its_framework_is_torn_down_and_can_mark_the_agent_gone() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    let launched = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);
    cluster.command(Command::Drain(agent.id.clone(), message(json!({"mark_gone": true})))).unwrap();
    cluster.command(Command::Teardown(client.id)).unwrap();
    assert_eq!(cluster.drain_state(), Some(DrainState::Draining));
    cluster.update(&agent, &launched, TaskKilled, TaskKilled);
    assert!(matches!(cluster.orders(&agent).last(), Some(Message::Shutdown(own)) if own.forget_id()));
    assert!(cluster.refusal(Command::Deactivate(agent.id)).ends_with("has been marked as gone"));
}

#[test]
fn commands_that_do_not_apply_name_the_cause_and_change_nothing() {
    let (mut cluster, agent, ..) = Cluster::with_offer(json!({}));
    cluster.command(schedule(&[here()])).unwrap();
    let (written, machines) = (cluster.registry.len(), |own: Value| vec![message::<v1::MachineId>(own)]);
    let windows = |window: Value| Command::Schedule(message(json!({"windows": [window]})));
    let backwards = json!({"start": {"nanoseconds": 0}, "duration": {"nanoseconds": -1}});
    for (command, cause) in [
        (Command::Drain("x".into(), Default::default()), "there is no agent \"x\""),
        (Command::Drain(agent.id.clone(), Default::default()), "scheduled for maintenance"),
        (Command::Drain(agent.id, message(json!({"max_grace_period": {"nanoseconds": -1}}))), "negative"),
        (schedule(&[json!({})]), "needs a 'hostname'"),
        (schedule(&[json!({"ip": "x"})]), "is no IP address"),
        (schedule(&[json!({"hostname": "a"}), json!({"hostname": "A"})]), "\"a\" is named twice"),
        (windows(json!({"unavailability": backwards})), "names no machine"),
        (windows(json!({"machine_ids": [here()], "unavailability": backwards})), "negative duration"),
        (Command::StartMaintenance(Vec::new()), "no machine is named"),
        (Command::StartMaintenance(machines(json!({"hostname": "a"}))), "not in the maintenance schedule"),
        (Command::StopMaintenance(machines(here())), "is not down"),
    ] {
        let refusal = cluster.refusal(command);
        assert!(refusal.contains(cause), "{refusal}");
    }
    assert_eq!(cluster.registry.len(), written);
}

#[test]
fn a_machine_covers_the_agents_that_match_all_that_it_states() {
    let elsewhere = json!({"hostname": "localhost", "ip": "10.0.0.1"});
    for (machine, covers) in [
        (here(), true),
        (json!({"hostname": "localhost"}), true),
        (json!({"ip": "127.0.0.1"}), true),
        (elsewhere, false),
    ] {
        let (mut cluster, _, client, _) = Cluster::with_offer(json!({}));
        cluster.command(schedule(&[machine])).unwrap();
        let announced: Vec<_> =
            cluster.offers(&client).iter().map(|offer| offer["unavailability"].is_object()).collect();
        assert_eq!(announced, Vec::from_iter(covers.then_some(true)));
    }
}

#[test]
fn an_inverse_offer_returns_after_its_filter_or_to_a_new_stream_and_goes_with_the_schedule() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"failover_timeout": 60}));
    cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]);
    cluster.command(schedule(&[here()])).unwrap();
    let id = cluster.take(&client, "INVERSE_OFFERS").remove(0)["inverse_offers"][0]["id"].take();
    let answer = json!({"inverse_offer_ids": [id], "filters": {"refuse_seconds": 10}});
    cluster.call(&client, "DECLINE_INVERSE_OFFERS", answer).unwrap();
    assert_eq!(cluster.master.maintenance_status().draining_machines[0].statuses[0].status().as_str_name(), "DECLINE");
    for (seconds, count) in [(9, 0), (1, 1), (20, 0)] {
        cluster.wait(SECOND * seconds);
        assert_eq!(cluster.take(&client, "INVERSE_OFFERS").len(), count);
    }
    let client = cluster.subscribe(json!({"id": {"value": client.id}}));
    assert_eq!(cluster.take(&client, "INVERSE_OFFERS").len(), 1);
    cluster.command(schedule(&[])).unwrap();
    assert_eq!(cluster.take(&client, "RESCIND_INVERSE_OFFER").len(), 1);
}

#[test]
fn a_machine_that_is_down_admits_no_agent_even_under_the_next_master() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({}));
    cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]);
    cluster.command(schedule(&[here()])).unwrap();
    cluster.command(Command::StartMaintenance(vec![message(here())])).unwrap();
    assert_eq!(cluster.updates(&client), ["t TASK_LOST REASON_AGENT_REMOVED"]);
    assert!(matches!(cluster.orders(&agent).last(), Some(Message::Shutdown(own)) if !own.forget_id()));
    cluster.restart();
    assert_eq!(cluster.agent().id, "");
    assert!(cluster.refusal(schedule(&[])).contains("must stay in the schedule"));
    cluster.command(Command::StopMaintenance(vec![message(here())])).unwrap();
    assert_eq!(
        (cluster.reregister(&agent, json!({}), &[]).id, cluster.master.maintenance_schedule().windows.len()),
        (agent.id, 0)
    );
}

#[test]
fn watchers_get_a_snapshot_and_then_each_change_once() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"failover_timeout": 60, "checkpoint": true}));
    assert_eq!(cluster.news().len(), 0);
    cluster.master.watch(3);
    let launched = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);
    cluster.update(&agent, &launched, TaskRunning, TaskRunning);
    cluster.hang_up(&client);
    cluster.cut(&agent);
    assert_eq!(
        cluster.news(),
        ["snapshot 3", "+t", "t TaskRunning", "framework connected=false", "agent active=false used=1"]
    );

    cluster.restart();
    cluster.master.watch(4);
    let agent = cluster.reregister(&agent, json!({"id": {"value": client.id}}), &[(&launched, TaskRunning)]);
    cluster.command(Command::Teardown(client.id)).unwrap();
    cluster.command(Command::MarkGone(agent.id)).unwrap();
    cluster.subscribe(json!({}));
    cluster.master.unwatch();
    cluster.agent();
    assert_eq!(
        cluster.news(),
        ["snapshot 4", "agent active=true used=1", "+t", "t TaskKilled", "-framework", "-agent", "+framework"]
    );
}

#[test]
fn a_frameworks_metrics_follow_it_and_stay_when_it_is_removed() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"name": "a b/c"}));
    let launched = cluster.launch(&client, &agent, &offer, &["a", "b"].map(|id| task(&offer, id, json!({}))));
    cluster.update(&agent, &launched[0], TaskFailed, TaskFailed);
    let get =
        |cluster: &Cluster, name: &str| cluster.metric(&format!("master/frameworks/a%20b%2Fc/{}/{name}", client.id));
    for name in [
        "subscribed",
        "calls/accept",
        "events/update",
        "offers/accepted",
        "operations/launch",
        "tasks/active/task_staging",
        "tasks/terminal/task_failed",
    ] {
        assert_eq!(get(&cluster, name), 1.0, "{name}");
    }
    cluster.call(&client, "TEARDOWN", json!({})).unwrap();
    assert_eq!(["subscribed", "calls", "tasks/terminal/task_killed"].map(|name| get(&cluster, name)), [0.0, 3.0, 1.0]);
}

#[test]
fn an_agent_that_has_missed_its_maintenance_ends_the_tasks_that_were_called_lost() {
    let (mut cluster, agent, client, offer) = Cluster::with_offer(json!({"checkpoint": true}));
    let launched = cluster.launch(&client, &agent, &offer, &[task(&offer, "t", json!({}))]).remove(0);
    cluster.cut(&agent);
    let machines = vec![message::<v1::MachineId>(here())];
    for command in
        [schedule(&[here()]), Command::StartMaintenance(machines.clone()), Command::StopMaintenance(machines)]
    {
        cluster.command(command).unwrap();
    }
    let agent = cluster.reregister(&agent, json!({"id": {"value": client.id}}), &[(&launched, TaskRunning)]);
    assert!(matches!(cluster.orders(&agent).last(), Some(Message::Abandon(own)) if own.runs == [launched.run]));
}
