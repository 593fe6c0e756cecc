//! Registered hooks, and the manager around them.

use std::{
    collections::BTreeSet,
    sync::{Mutex, mpsc},
    thread::{self, ThreadId},
};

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
            "bomb" => {
                let _bomb = Bomb;
                std::future::pending().await
            }
            "quick" => {}
            _ => tokio::time::sleep(Duration::from_millis(1)).await,
        }
        Ok(())
    }
}

struct Bomb;

impl Drop for Bomb {
    fn drop(&mut self) {
        panic!("dropped");
    }
}

/// A running chain, and its answers with the threads that gave them.
fn started(chain: Chain) -> (Hooks, mpsc::Receiver<(Answer, ThreadId)>) {
    let (sender, answers) = mpsc::channel();
    let deliver =
        move |batch: Vec<_>| batch.into_iter().for_each(|own| drop(sender.send((own, thread::current().id()))));
    (Hooks::start(chain, Arc::new(deliver)).unwrap(), answers)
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
fn a_hook_that_blocks_times_out_keeps_no_backlog_and_recovers() {
    let gate = Arc::new(Mutex::new(()));
    let closed = gate.lock().unwrap();
    let session = Session::start(moody(json!({"timeout": "20ms", "points": [PRE.name()]}), gate.clone())).unwrap();
    assert_eq!(cause(session.run(named("block")).unwrap()), "no reply within 20ms");
    // On a busy machine the first call may time out before it has blocked the thread.
    eventually(|| {
        let later = named("block");
        for answer in session.run_all(vec![later.clone(); 200]).unwrap() {
            assert!(cause(answer.outcome).starts_with("no reply within 20ms"));
        }
        (Arc::strong_count(&later.agent) == 1).then_some(())
    });
    drop(closed);
    eventually(|| matches!(session.run(named("t")).unwrap(), Outcome::Passed { .. }).then_some(()));
}

#[test]
fn a_call_that_blocks_holds_up_no_earlier_reply_and_no_other_hook() {
    let gate = Arc::new(Mutex::new(()));
    let (_closed, own) = (gate.lock().unwrap(), gate.clone());
    let mut registry = Registry::default();
    registry.register("moody", move |_| Ok(Moody(own.clone()))).register("idle", |_| Ok(Idle));
    let hooks =
        json!([{"name": "moody", "timeout": "1hrs", "points": [PRE.name()]}, {"name": "idle", "timeout": "1hrs"}]);
    let (hooks, answers) = started(load(&hooks, &registry, Daemon::Master).unwrap());
    hooks.call(vec![Call { ticket: 1, ..named("quick") }, named("block")]);
    assert_eq!(answers.recv_timeout(PATIENCE).unwrap().0.ticket, 1);
    hooks.call(vec![call(2, POST)]);
    assert_eq!(answers.recv_timeout(PATIENCE).unwrap().0, Answer { ticket: 2, outcome: unchanged() });
}

#[test]
fn a_hook_goes_on_after_a_panic_in_the_drop_of_a_call_that_has_timed_out() {
    let session = Session::start(moody(json!({"timeout": "100ms"}), Arc::default())).unwrap();
    assert_eq!(cause(session.run(named("bomb")).unwrap()), "no reply within 100ms");
    eventually(|| matches!(session.run(named("quick")).unwrap(), Outcome::Passed { .. }).then_some(()));
}

#[test]
fn a_shipped_hook_that_never_waits_answers_on_the_callers_thread_and_a_registered_one_does_not() {
    let shipped = load(&json!([{"name": "stamp"}, {"name": "policy"}]), &Registry::default(), Daemon::Master).unwrap();
    for (chain, is_here) in [(shipped, true), (moody(json!({}), Arc::default()), false)] {
        let (hooks, answers) = started(chain);
        hooks.call(vec![named("quick")]);
        let (answer, thread) = answers.recv_timeout(PATIENCE).unwrap();
        assert!(matches!(answer.outcome, Outcome::Passed { subject: Some(_), .. }), "{answer:?}");
        assert_eq!(thread == thread::current().id(), is_here);
    }
}

#[test]
fn calls_that_come_while_other_threads_are_at_work_pass_each_hook_once_and_in_order() {
    struct Witness(Arc<Mutex<Vec<String>>>);
    impl Hook for Witness {
        async fn pre_master_launch_task(&self, _: &Context, task: &mut v1::TaskInfo) -> Verdict {
            self.0.lock().unwrap().push(task.name.clone());
            Ok(())
        }
    }
    let (seen, mut registry) = (Arc::new(Mutex::new(Vec::new())), Registry::default());
    let own = seen.clone();
    registry.register("witness", move |_| Ok(Witness(own.clone()))).register("idle", |_| Ok(Idle));
    let hooks = ["idle", "stamp", "witness"].map(|name| json!({"name": name, "timeout": "1hrs", "max_in_flight": 8}));
    let (hooks, answers) = started(load(&json!(hooks), &registry, Daemon::Master).unwrap());
    let names: Vec<_> = (0..2000).map(|number| number.to_string()).collect();
    (0..).zip(&names).for_each(|(ticket, name)| hooks.call(vec![Call { ticket, ..named(name) }]));
    let tickets: BTreeSet<_> = names.iter().map(|_| answers.recv_timeout(PATIENCE).unwrap().0.ticket).collect();
    assert_eq!((tickets.len(), &*seen.lock().unwrap()), (names.len(), &names));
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
