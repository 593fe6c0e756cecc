//! Registered hooks, and the manager around them.

use std::sync::Mutex;

use actix::{Actor, Handler, System};
use tokio::sync::mpsc::{UnboundedSender, unbounded_channel};

use super::*;

/// Does what the task's name says.
struct Moody(Arc<Mutex<()>>);

impl Hook for Moody {
    async fn pre_master_launch_task(&self, _: &Context, task: &mut v1::TaskInfo) -> Verdict {
        task.labels = Some(Default::default());
        match task.name.as_str() {
            "panic" => panic!("contained: {}", panic_is_contained()),
            "error" => drop("x".parse::<u8>()?),
            "block" => drop(self.0.lock()),
            "wait" => std::future::pending().await,
            _ => tokio::time::sleep(Duration::from_millis(1)).await,
        }
        Ok(())
    }
}

fn moody(fields: Value, gate: Arc<Mutex<()>>) -> Chain {
    let hook = json!([merged(json!({"name": "moody", "timeout": "1mins"}), fields)]);
    load(&hook, Registry::default().register("moody", move |_| Ok(Moody(gate.clone()))), Daemon::Master).unwrap()
}

#[test]
fn a_panic_or_an_error_is_a_failure_and_the_hook_goes_on() {
    let session = Session::start(moody(json!({}), Arc::default())).unwrap();
    assert_eq!(cause(session.run(named("panic")).unwrap()), "it panicked: contained: true");
    assert_eq!(cause(session.run(named("error")).unwrap()), "invalid digit found in string");
    assert_eq!(session.run(named("t")).unwrap(), changed(task(json!({"labels": {}})), &["moody"]));
    assert!(!panic_is_contained());
}

#[test]
fn the_changes_of_a_call_that_fails_are_dropped() {
    let session = Session::start(moody(json!({"on_failure": "ignore"}), Arc::default())).unwrap();
    assert_eq!(session.run(named("error")).unwrap(), unchanged());
}

#[test]
fn a_hook_that_blocks_times_out_keeps_no_growing_backlog_and_recovers() {
    let gate = Arc::new(Mutex::new(()));
    let closed = gate.lock().unwrap();
    let session = Session::start(moody(json!({"timeout": "20ms", "points": [PRE.name()]}), gate.clone())).unwrap();
    assert_eq!(cause(session.run(named("block")).unwrap()), "no reply within 20ms");
    let last_cause = || cause(session.run_all(vec![named("block"); 64]).unwrap().remove(0).outcome);
    eventually(|| (last_cause() == "its thread is blocked by an earlier call").then_some(()));
    drop(closed);
    eventually(|| matches!(session.run(named("t")).unwrap(), Outcome::Passed { .. }).then_some(()));
}

#[test]
fn every_default_method_passes() {
    for point in Point::ALL {
        let session = Session::start(idle(&[json!({"name": "h", "timeout": "1mins"})], point.daemon())).unwrap();
        assert_eq!(session.run(call(0, point)).unwrap(), unchanged());
        assert_eq!(session.page()["hooks"][0]["failures"], 0);
    }
}

struct Inbox(UnboundedSender<Answer>);

impl Actor for Inbox {
    type Context = actix::Context<Self>;
}

impl Handler<Answers> for Inbox {
    type Result = ();

    fn handle(&mut self, Answers(answers): Answers, _: &mut Self::Context) {
        answers.into_iter().for_each(|answer| self.0.send(answer).unwrap());
    }
}

#[test]
fn an_actor_gets_its_answers_from_an_empty_chain_and_from_a_stopped_one() {
    System::new().block_on(async {
        let (sender, mut answers) = unbounded_channel();
        let inbox = Inbox(sender).start().recipient();
        HookManager::start(Chain::default(), inbox.clone()).unwrap().call(vec![call(4, PRE)]);
        assert_eq!(answers.recv().await, Some(Answer { ticket: 4, outcome: unchanged() }));

        let hooks = HookManager::start(moody(json!({}), Arc::default()), inbox).unwrap();
        hooks.call(vec![named("wait")]);
        assert_eq!(hooks.metrics().await.get("hooks/moody/in_flight"), Some(1.0));
        hooks.stop();
        hooks.call(vec![named("t")]);
        for _ in 0..2 {
            assert_eq!(cause(answers.recv().await.unwrap().outcome), "the daemon is stopping");
        }
    });
}

#[test]
fn the_manager_lets_go_of_its_hooks_with_the_last_handle() {
    let gate = Arc::new(Mutex::new(()));
    drop(Session::start(moody(json!({}), gate.clone())).unwrap());
    eventually(|| (Arc::strong_count(&gate) == 1).then_some(()));
}
