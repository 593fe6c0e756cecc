use futures::FutureExt;
use mesolith_wire::v1::{self, TaskState, task_status::Source};
use proptest::prelude::*;
use tokio::sync::oneshot;

use super::{translate::Translator, *};
use crate::{Pid, messages::StatusUpdate, peer::Outbox};

fn named(executor: &str) -> Caller {
    Caller { framework: "f".into(), executor: executor.into() }
}

fn pid() -> Pid {
    "executor(1)@127.0.0.1:4000".parse().unwrap()
}

fn update(state: TaskState, uuid: &[u8]) -> StatusUpdate {
    let status = v1::TaskStatus { state: state.into(), ..Default::default() };
    StatusUpdate { status, timestamp: 7.0, uuid: Some(uuid.into()), ..Default::default() }
}

#[test]
fn a_stored_callback_stays_readable() {
    let text = "executor(1)@127.0.0.1:4000 ::1 172.17.0.1:5051";
    let expected = Callback { pid: pid(), source: "::1".parse().unwrap(), agent: ([172, 17, 0, 1], 5051).into() };
    assert_eq!(expected.to_string(), text);
    assert_eq!(Callback::parse(text), Some(expected));
    assert_eq!(Callback::parse("executor(1)@127.0.0.1:4000 ::1"), None);
}

#[test]
fn a_status_gets_what_drivers_leave_out_and_cannot_claim_another_origin() {
    let mut own = update(TaskState::TaskRunning, &[1; 16]);
    own.status.source = Some(Source::Master.into());
    own.status.executor_id = Some(v1::ExecutorId { value: "other".into() });
    let status = translate::status(own, &named("e")).unwrap();
    assert_eq!((status.source(), status.uuid(), status.timestamp), (Source::Executor, &[1; 16][..], Some(7.0)));
    assert_eq!(status.executor_id.unwrap().value, "e");
    assert!(translate::status(update(TaskState::TaskStaging, &[1; 16]), &named("e")).is_err());
    assert!(translate::status(update(TaskState::TaskRunning, &[1; 15]), &named("e")).is_err());
}

#[test]
fn only_the_welcome_and_the_shutdown_of_these_events_have_a_message() {
    use v1::executor::event::Type;
    for (is_back, welcome) in [(false, "ExecutorRegisteredMessage"), (true, "ExecutorReregisteredMessage")] {
        let (mut translator, (outbox, peer)) = (Translator::new(is_back), Outbox::open(&pid(), &pid(), 1 << 20));
        translator.send(Event { subscribed: Some(Default::default()), ..Event::default() }, &peer);
        for kind in [Type::Heartbeat, Type::ExportStats, Type::Shutdown] {
            translator.send(Event { r#type: Some(kind.into()), ..Event::default() }, &peer);
        }
        let bytes = outbox.take().now_or_never().flatten().unwrap();
        let text = String::from_utf8_lossy(&bytes);
        let kinds: Vec<_> = text.split("/mesos.internal.").skip(1).filter_map(|own| own.split(' ').next()).collect();
        assert_eq!(kinds, [welcome, "ShutdownExecutorMessage"]);
    }
}

#[test]
fn a_new_task_ends_the_one_that_had_its_seat_and_frees_the_seat_when_it_is_done() {
    actix::System::new().block_on(async {
        let (seats, (mut first, held), (second, awaited)) =
            (Seats::default(), oneshot::channel::<()>(), oneshot::channel::<()>());
        seats.take(pid(), named("first"), held.map(drop));
        seats.take(pid(), named("second"), awaited.map(drop));
        first.closed().await;
        assert_eq!(seats.holder(&pid()), Some(named("second")));
        drop(second);
        while seats.holder(&pid()).is_some() {
            tokio::task::yield_now().await;
        }
    });
}

proptest! {
    #![proptest_config(crate::seeded())]

    #[test]
    fn a_resumption_keeps_the_sound_updates_in_order_with_the_ends_last(kinds in prop::collection::vec(0..4_usize, 0..12)) {
        let states = [TaskState::TaskRunning, TaskState::TaskFinished, TaskState::TaskFailed, TaskState::TaskStaging];
        let numbered = || (0_u8..).zip(kinds.iter().copied());
        let updates = numbered().map(|(number, kind)| update(states[kind], &[number; 16])).collect();
        let (_, subscription) = translate::resumption(ReregisterExecutorMessage { updates, ..Default::default() });
        let expected = numbered().filter(|own| own.1 == 0).chain(numbered().filter(|own| matches!(own.1, 1 | 2)));
        prop_assert!(subscription.updates.iter().map(|own| own.uuid()[0]).eq(expected.map(|own| own.0)));
    }
}
