use mesolith_containerizer::{Event, Stage};
use mesolith_hooks::{Call, Outcome, Point, Subject};
use mesolith_wire::v1;
use serde_json::json;

use super::harness::{Machine, NOTHING, message};

pub fn pass(_: Call) -> Outcome {
    Outcome::Passed { subject: None, changed_by: Vec::new() }
}

pub fn veto(_: Call) -> Outcome {
    Outcome::Rejected { hook: "policy".into(), reason: "not today".into() }
}

fn change(edit: fn(&mut Subject)) -> impl FnOnce(Call) -> Outcome {
    move |mut call| {
        edit(&mut call.subject);
        Outcome::Passed { subject: Some(call.subject), changed_by: vec!["editor".into()] }
    }
}

fn label(subject: &mut Subject) {
    let labels = Some(message::<v1::Labels>(&json!({"labels": {"key": "seen"}})));
    match subject {
        Subject::Task(task) => task.labels = labels,
        Subject::Status(status) => status.labels = labels,
        _ => unreachable!("only tasks and statuses have labels"),
    }
}

#[test]
fn the_tasks_of_an_executor_keep_their_order_and_the_first_to_pass_starts_it() {
    let mut machine = Machine::new(&[Point::PreAgentLaunchTask]);
    (1..=3).for_each(|run| assert_eq!(machine.launch_on_executor(run, run == 1, json!({})), ["pre_agent_launch_task"]));
    assert_eq!(machine.answer(2, pass), NOTHING);
    assert_eq!(machine.answer(0, veto), ["t1 TASK_ERROR REASON_TASK_UNAUTHORIZED"]);
    assert_eq!(machine.message_of(1), "The hook policy rejected the task: not today");
    assert_eq!(machine.answer(0, pass), ["launch"]);
    assert_eq!(machine.call("SUBSCRIBE", json!({})).unwrap(), ["SUBSCRIBED", "LAUNCH t2", "LAUNCH t3"]);
}

#[test]
fn a_kill_a_lost_link_or_a_restart_overtakes_a_waiting_launch() {
    type Overtake = fn(&mut Machine);
    let overtakers: [(Overtake, &str); 3] = [
        (|machine| _ = machine.kill(1, None), "TASK_KILLED REASON_TASK_KILLED_DURING_LAUNCH"),
        (|machine| machine.agent.link_closed(machine.now), "TASK_DROPPED REASON_AGENT_DISCONNECTED"),
        (Machine::restart, "TASK_DROPPED REASON_AGENT_RESTARTED"),
    ];
    for (overtake, end) in overtakers {
        let mut machine = Machine::new(&[Point::PreAgentLaunchTask]);
        machine.launch(1, json!({}));
        overtake(&mut machine);
        assert_eq!(machine.connect().last().unwrap(), &format!("t1 {end}"));
        assert_eq!((machine.answer(0, pass), machine.drain(1), machine.store.tasks.len()), (vec![], vec![], 0));
    }
}

#[test]
fn the_master_gets_back_what_it_set_aside_for_an_executor_that_never_starts() {
    let mut machine = Machine::new(&[Point::PreAgentLaunchTask]);
    machine.launch_on_executor(1, true, json!({}));
    assert_eq!(machine.answer(0, veto), ["t1 TASK_ERROR REASON_TASK_UNAUTHORIZED", "executorexited"]);
}

#[test]
fn a_container_passes_its_points_in_order_and_runs_with_what_they_changed() {
    use Point::*;
    let mut machine = Machine::new(&[ExecutorEnvironment, PostFetch, PostAgentLaunchTask, ExecutorRemoved]);
    assert_eq!(machine.launch(1, json!({})), ["executor_environment"]);
    let only_token = |subject: &mut Subject| {
        let Subject::Environment { environment, .. } = subject else { unreachable!("the point has an environment") };
        *environment =
            message(&json!({"variables": [{"name": "TOKEN", "value": "1"}, {"name": "MESOS_SANDBOX", "value": "/"}]}));
    };
    assert_eq!(machine.answer(0, change(only_token)), ["launch"]);
    let launch = &machine.launches[0];
    assert_eq!(
        launch.environment,
        [("MESOS_SANDBOX".into(), launch.sandbox.display().to_string()), ("TOKEN".into(), "1".into())]
    );
    assert_eq!(machine.process(Event::Prepared), ["post_fetch"]);
    assert_eq!(machine.answer(0, pass), ["resume"]);
    assert_eq!(machine.started(), ["t1 TASK_STARTING", "post_agent_launch_task"]);
    assert_eq!(machine.exited(0), ["executor_removed", "t1 ended"]);

    machine.drain(1);
    machine.answer(0, change(label));
    let history = &machine.agent.snapshot().completed_frameworks[0].completed[0].completed_tasks[0];
    assert_eq!(history.to_wire().labels.unwrap().labels[0].key, "seen");
}

#[test]
fn a_veto_or_a_kill_stops_a_container_at_either_point() {
    let mut machine = Machine::new(&[Point::ExecutorEnvironment, Point::PostFetch]);
    machine.launch(1, json!({}));
    assert_eq!(machine.answer(0, veto), ["t1 TASK_ERROR REASON_TASK_UNAUTHORIZED"]);
    machine.launch(2, json!({}));
    assert_eq!(machine.kill(2, None), ["t2 TASK_KILLED REASON_TASK_KILLED_DURING_LAUNCH"]);
    assert_eq!(machine.answer(0, pass), NOTHING);

    machine.launch(3, json!({}));
    machine.answer(0, pass);
    machine.process(Event::Prepared);
    assert_eq!(machine.answer(0, veto), ["kill"]);
    let cancelled = |container| Event::Failed { container, stage: Stage::Cancelled, message: String::new() };
    assert_eq!(machine.process(cancelled), ["t3 TASK_ERROR REASON_TASK_UNAUTHORIZED"]);
}

#[test]
fn each_update_is_labelled_once_and_in_its_turn() {
    let mut machine = Machine::new(&[Point::TaskStatusLabels]);
    machine.launch(1, json!({}));
    assert_eq!(
        (machine.started(), machine.exited(0)),
        (vec!["task_status_labels".to_owned()], vec!["t1 ended".to_owned()])
    );
    assert_eq!(machine.answer(0, change(label)), ["t1 TASK_STARTING"]);
    machine.restart();
    assert_eq!(machine.connect(), ["register", "t1 TASK_STARTING"]);
    assert!(machine.updates[&1].labels.is_some());
    assert_eq!(
        (machine.acknowledge(1), machine.answer(0, pass)),
        (vec!["task_status_labels".to_owned()], vec!["t1 TASK_RUNNING".to_owned()])
    );
}
