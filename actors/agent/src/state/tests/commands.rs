use mesolith_containerizer::{Event, Stage};
use mesolith_wire::link::{self, to_agent::Message as Order};
use serde_json::json;

use super::harness::{Machine, NOTHING, SECOND, message};

#[test]
fn updates_go_one_at_a_time_and_the_end_frees_the_resources_at_once() {
    let mut machine = Machine::new(&[]);
    assert_eq!(machine.launch(1, json!({})), ["launch"]);
    assert_eq!(machine.started(), ["t1 TASK_STARTING"]);
    assert_eq!(machine.exited(0), ["t1 ended"]);
    assert_eq!(machine.order(Order::Acknowledge(link::Acknowledge { run: 1, uuid: vec![0; 16] })), NOTHING);
    assert_eq!(machine.drain(1), ["t1 TASK_RUNNING", "t1 TASK_FINISHED"]);
    assert!(machine.store.tasks.is_empty());
}

#[test]
fn an_update_is_repeated_ever_more_slowly_and_at_once_for_a_new_listener() {
    let mut machine = Machine::new(&[]);
    machine.launch(1, json!({}));
    machine.started();
    let sent: Vec<_> = [9, 1, 19, 1].map(|seconds| machine.wait(SECOND * seconds).len()).into();
    assert_eq!(sent, [0, 1, 0, 1]);
    let framework = message(&machine.framework);
    assert_eq!(
        machine.order(Order::FrameworkSubscribed(link::FrameworkSubscribed { framework })),
        ["t1 TASK_STARTING"]
    );

    machine.agent.link_closed(machine.now);
    assert_eq!((machine.exited(0), machine.wait(SECOND * 600)), (vec![], vec![]));
    assert_eq!(machine.connect(), ["register", "t1 TASK_STARTING"]);
}

#[test]
fn a_task_gets_its_user_its_sandbox_and_variables_that_override_the_agents() {
    let mut machine = Machine::new(&[]);
    let variables = json!([{"name": "LEVEL", "value": "task"}, {"name": "MESOS_SANDBOX", "value": "/"}]);
    machine.launch(1, json!({"command": {"value": "true", "user": "you", "environment": {"variables": variables}}}));
    let launch = &machine.launches[0];
    let sandbox = format!("/work_dir/slaves/a/frameworks/f/executors/t1/runs/{}", launch.container);
    assert_eq!(
        (launch.user.as_deref(), launch.sandbox.to_str(), launch.survives_agent),
        (Some("you"), Some(&*sandbox), true)
    );
    for (name, value) in
        [("LEVEL", "task"), ("REGION", "eu"), ("MESOS_SANDBOX", &sandbox), ("MESOS_RECOVERY_TIMEOUT", "15mins")]
    {
        assert!(launch.environment.contains(&(name.into(), value.into())), "{name}");
    }
}

#[test]
fn a_kill_escalates_after_the_grace_period_which_a_second_kill_can_only_shorten() {
    let mut machine = Machine::new(&[]);
    machine.run(1, json!({"kill_policy": {"grace_period": {"nanoseconds": 9_000_000_000_u64}}}));
    assert_eq!(machine.kill(1, None), ["t1 TASK_KILLING", "terminate"]);
    assert_eq!((machine.kill(1, Some(SECOND * 2)), machine.kill(1, Some(SECOND * 60))), (vec![], vec![]));
    assert_eq!((machine.wait(SECOND), machine.wait(SECOND)), (vec![], vec!["kill".to_owned()]));
    machine.exited(0);
    assert_eq!(machine.drain(1), ["t1 TASK_KILLED"]);
}

#[test]
fn an_overdue_task_is_killed_at_once_unless_a_kill_came_first() {
    let allowed = json!({"max_completion_time": {"nanoseconds": 2_000_000_000_u64}});
    let mut machine = Machine::new(&[]);
    machine.run(1, allowed.clone());
    assert_eq!(machine.wait(SECOND * 3), ["kill"]);
    assert_eq!(machine.exited(9), ["t1 TASK_FAILED REASON_MAX_COMPLETION_TIME_REACHED"]);

    machine.run(2, allowed);
    machine.kill(2, Some(SECOND * 8));
    assert_eq!(machine.wait(SECOND * 3), NOTHING);
}

#[test]
fn each_way_of_ending_has_its_state_and_says_why() {
    let failed = |stage| move |container| Event::Failed { container, stage, message: "the cause".into() };
    let mut machine = Machine::new(&[]);
    for (run, stage, state) in [(1, Stage::User, "DROPPED"), (2, Stage::Exec, "FAILED"), (3, Stage::Fetch, "FAILED")] {
        machine.launch(run, json!({}));
        assert_eq!(machine.process(failed(stage)), [format!("t{run} TASK_{state} REASON_CONTAINER_LAUNCH_FAILED")]);
        assert!(machine.message_of(run).ends_with("the cause"));
    }
    let exits = [
        (3 << 8, "exited with status 3"),
        (127 << 8, "exited with status 127 (last words)"),
        (15, "terminated by signal 15 (SIGTERM)"),
    ];
    for (run, (status, text)) in (4..).zip(exits) {
        machine.run(run, json!({}));
        assert_eq!(machine.exited(status), [format!("t{run} TASK_FAILED")]);
        assert_eq!(machine.message_of(run), format!("Command {text}"));
    }
}

#[test]
fn an_abandoned_task_is_ended_with_no_more_updates() {
    let mut machine = Machine::new(&[]);
    machine.launch(1, json!({}));
    machine.started();
    assert_eq!(machine.order(Order::Abandon(link::Abandon { runs: vec![1] })), ["terminate"]);
    assert_eq!((machine.exited(15), machine.store.tasks.len()), (vec!["t1 ended".to_owned()], 0));
}

#[test]
fn a_restarted_agent_goes_on_with_updates_deadlines_and_kills() {
    let mut machine = Machine::new(&[]);
    machine.launch(1, json!({"max_completion_time": {"nanoseconds": 5_000_000_000_u64}}));
    machine.started();
    machine.acknowledge(1);
    let unacknowledged = machine.updates[&1].clone();
    machine.wait(SECOND * 4);

    machine.restart();
    assert_eq!((machine.started(), machine.connect()), (vec![], vec!["register".to_owned(), "t1 TASK_RUNNING".into()]));
    assert_eq!(machine.updates[&1], unacknowledged);
    assert_eq!(machine.wait(SECOND * 2), ["kill"]);
    machine.restart();
    assert_eq!(machine.started(), ["kill"]);
}

#[test]
fn nothing_is_stored_for_a_framework_that_does_not_checkpoint() {
    let mut machine = Machine::new(&[]);
    machine.framework["checkpoint"] = json!(false);
    machine.run(1, json!({}));
    assert!(machine.store.tasks.is_empty() && !machine.launches[0].survives_agent);
}

#[test]
fn a_closing_agent_ends_its_tasks_soon_and_starts_no_more() {
    let mut machine = Machine::new(&[]);
    machine.run(1, json!({"kill_policy": {"grace_period": {"nanoseconds": 900_000_000_000_u64}}}));
    machine.agent.close(machine.now);
    assert_eq!(machine.wait(SECOND * 2), ["t1 TASK_KILLING", "terminate", "kill"]);
    assert_eq!(
        (machine.launch(2, json!({})), machine.agent.is_closed()),
        (vec!["t2 TASK_DROPPED REASON_AGENT_REMOVED".to_owned()], false)
    );
    machine.exited(9);
    assert!(machine.agent.is_closed());
}
