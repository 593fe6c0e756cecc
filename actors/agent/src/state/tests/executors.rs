use mesolith_model::CallError;
use mesolith_wire::link::{self, to_agent::Message as Order};
use serde_json::json;

use super::harness::{EXECUTOR, Machine, NOTHING, SECOND};

#[test]
fn tasks_wait_for_the_subscription_and_arrive_in_order() {
    let mut machine = Machine::new(&[]);
    assert_eq!(machine.launch_on_executor(1, true, json!({})), ["launch"]);
    assert_eq!(machine.launch_on_executor(2, false, json!({})), NOTHING);
    machine.started();
    assert!(matches!(machine.report(1, "TASK_RUNNING", 1), Err(CallError::NotSubscribed(_))));
    assert_eq!(machine.call("SUBSCRIBE", json!({})).unwrap(), ["SUBSCRIBED", "LAUNCH t1", "LAUNCH t2"]);
    assert_eq!(machine.wait(SECOND * 1800), ["HEARTBEAT"]);
}

#[test]
fn a_repeated_or_late_update_is_acknowledged_and_not_passed_on() {
    let mut machine = Machine::new(&[]).with_executor();
    assert_eq!(machine.report(1, "TASK_FAILED", 1).unwrap(), ["t1 TASK_FAILED", "ACKNOWLEDGED"]);
    assert_eq!(machine.report(1, "TASK_FAILED", 1).unwrap(), ["ACKNOWLEDGED"]);
    machine.drain(1);
    assert_eq!(machine.report(1, "TASK_FINISHED", 2).unwrap(), ["ACKNOWLEDGED"]);
    assert!(machine.report(9, "TASK_RUNNING", 3).unwrap_err().to_string().contains("has not been given"));
}

#[test]
fn a_task_whose_updates_pile_up_can_still_end() {
    let mut machine = Machine::new(&[]).with_executor();
    (0..1024).for_each(|number| _ = machine.report(1, "TASK_RUNNING", number).unwrap());
    assert!(matches!(machine.report(1, "TASK_RUNNING", 2000), Err(CallError::Unavailable(_))));
    assert_eq!(machine.report(1, "TASK_FINISHED", 2001).unwrap(), ["t1 ended", "ACKNOWLEDGED"]);
}

#[test]
fn a_new_stream_gets_the_kills_again_and_tasks_that_never_arrived_are_dropped() {
    let mut machine = Machine::new(&[]).with_executor();
    machine.launch_on_executor(2, false, json!({}));
    machine.report(1, "TASK_RUNNING", 1).unwrap();
    assert_eq!(machine.kill(1, None), ["KILL t1"]);
    let again = machine.call("SUBSCRIBE", json!({})).unwrap();
    assert_eq!(again, ["endstream", "SUBSCRIBED", "t2 TASK_DROPPED REASON_AGENT_RESTARTED", "KILL t1"]);
}

#[test]
fn an_executor_that_ignores_shutdown_is_killed_and_takes_no_new_tasks() {
    let mut machine = Machine::new(&[]).with_executor();
    assert_eq!(machine.order(Order::ShutdownExecutor(link::ShutdownExecutor { run: EXECUTOR })), ["SHUTDOWN"]);
    assert_eq!(machine.launch_on_executor(2, false, json!({})), ["t2 TASK_DROPPED REASON_EXECUTOR_TERMINATED"]);
    assert_eq!(machine.wait(SECOND * 5), ["kill"]);
    assert_eq!(machine.exited(9), ["endstream", "t1 TASK_FAILED REASON_EXECUTOR_TERMINATED", "executorexited"]);
    assert!(machine.message_of(1).contains("SIGKILL") && machine.message_of(1).ends_with("last words"));
}

#[test]
fn an_executor_whose_only_task_is_killed_first_is_shut_down_when_it_subscribes() {
    let mut machine = Machine::new(&[]);
    machine.launch_on_executor(1, true, json!({}));
    machine.started();
    assert_eq!(machine.kill(1, None), ["t1 TASK_KILLED REASON_TASK_KILLED_DURING_LAUNCH"]);
    assert_eq!(machine.call("SUBSCRIBE", json!({})).unwrap(), ["SUBSCRIBED", "SHUTDOWN"]);
}

#[test]
fn after_a_restart_an_executor_must_return_in_time_and_its_repetitions_are_still_known() {
    for returns in [true, false] {
        let mut machine = Machine::new(&[]).with_executor();
        machine.report(1, "TASK_RUNNING", 1).unwrap();
        machine.drain(1);
        machine.restart();
        machine.started();
        machine.connect();
        if returns {
            machine.call("SUBSCRIBE", json!({})).unwrap();
            assert_eq!(
                (machine.report(1, "TASK_RUNNING", 1).unwrap(), machine.wait(SECOND * 2)),
                (vec!["ACKNOWLEDGED".to_owned()], vec![])
            );
        } else {
            assert_eq!(machine.wait(SECOND * 2), ["kill"]);
            assert_eq!(machine.exited(9)[0], "t1 TASK_GONE REASON_EXECUTOR_REREGISTRATION_TIMEOUT");
        }
    }
}

#[test]
fn large_tasks_go_out_as_the_executor_reads_and_none_that_waits_is_lost_with_the_stream() {
    let mut machine = Machine::new(&[]).with_executor();
    let large = json!({"data": "A".repeat(200_000)});
    assert_eq!(machine.launch_on_executor(2, false, large.clone()), ["LAUNCH t2", "awaitreader"]);
    (3..=4).for_each(|run| assert_eq!(machine.launch_on_executor(run, false, large.clone()), NOTHING));
    machine.agent.stream_drained(crate::StreamId(1), machine.now);
    assert_eq!(machine.outcome(), ["LAUNCH t3", "awaitreader"]);
    assert!(machine.call("SUBSCRIBE", json!({})).unwrap().contains(&"LAUNCH t4".into()));
}

#[test]
fn the_repeated_end_of_an_earlier_task_does_not_end_a_later_one_with_its_id() {
    let mut machine = Machine::new(&[]).with_executor();
    machine.report(1, "TASK_FINISHED", 1).unwrap();
    machine.drain(1);
    machine.launch_on_executor(2, false, json!({"task_id": {"value": "t1"}}));
    assert_eq!(machine.report(1, "TASK_FINISHED", 1).unwrap(), ["ACKNOWLEDGED"]);
    assert_eq!(machine.report(1, "TASK_FAILED", 2).unwrap(), ["t2 TASK_FAILED", "ACKNOWLEDGED"]);
}

#[test]
fn a_second_end_is_acknowledged_even_after_its_task_has_been_forgotten() {
    let mut machine = Machine::new(&[]).with_executor();
    for run in 1001..=1201 {
        machine.launch_on_executor(run, false, json!({}));
        machine.report(run, "TASK_FAILED", run as u32).unwrap();
        machine.drain(run);
    }
    assert_eq!(machine.report(1001, "TASK_FINISHED", 1).unwrap(), ["ACKNOWLEDGED"]);
}
