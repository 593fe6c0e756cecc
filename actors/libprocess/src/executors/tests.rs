use std::{cell::RefCell, net::TcpListener, rc::Rc};

use futures::FutureExt;
use mesolith_model::AgentId;
use mesolith_runtime::http::Line;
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

/// An agent with one executor.
#[derive(Clone, Default)]
struct OneExecutor {
    subscribed: Rc<RefCell<Option<Subscribed>>>,
    remarks: Rc<RefCell<Vec<String>>>,
}

type Subscribed = (String, EventSender<Event>);

impl Host for OneExecutor {
    async fn standing(&self, _: &Caller) -> Result<Standing, CallError> {
        let callback = self.subscribed.borrow().as_ref().map(|own| own.0.clone());
        let agent = AgentId::parse("a")?;
        Ok(callback.map_or(Standing::Awaited, |callback| Standing::Called { callback, has_stream: true, agent }))
    }

    async fn subscribe(&self, _: &Caller, own: Subscription, events: EventSender<Event>) -> Result<(), CallError> {
        self.subscribed.replace(own.callback.zip(Some(events)));
        Ok(())
    }

    async fn call(&self, _: &Caller, callback: String, _: Call) -> Result<(), CallError> {
        let is_own = self.subscribed.borrow().as_ref().is_some_and(|own| own.0 == callback);
        is_own.then_some(()).ok_or(CallError::NotSubscribed(callback))
    }

    async fn relay(&self, _: &Caller, _: Vec<u8>) -> Result<(), CallError> {
        Ok(())
    }

    fn remark(&self, _: &Caller, remark: String) {
        self.remarks.borrow_mut().push(remark);
    }
}

/// Has `executors` take an empty message, and returns the refusal, if any.
async fn refusal<M: Message + Default>(executors: &Executors<OneExecutor>, from: &Pid, source: &str) -> String {
    let (from, source, line) = (from.clone(), source.parse().unwrap(), Line::stand_in().0);
    let letter = Letter {
        from,
        source,
        line,
        is_chunked: false,
        to: None,
        kind: M::NAME.into(),
        body: M::default().encode().into(),
    };
    executors.take(&letter).await.err().map(|own| own.to_string()).unwrap_or_default()
}

#[test]
fn a_driver_is_dialled_and_heard_only_where_it_calls_from_and_a_further_address_is_for_executors_alone() {
    actix::System::new().block_on(async {
        let (host, listener) = (OneExecutor::default(), TcpListener::bind("127.0.0.1:0").unwrap());
        let driver: Pid = format!("executor(1)@{}", listener.local_addr().unwrap()).parse().unwrap();
        let main = Executors::new(host.clone(), ([127, 0, 0, 1], 5051).into(), Settings::default(), 1 << 20);
        let (door, here, far) = (main.at(([127, 0, 0, 2], 5051).into()), "127.0.0.1", "192.0.2.7");

        assert!(refusal::<RegisterExecutorMessage>(&door, &driver, far).await.contains("--libprocess_networks"));
        assert!(host.remarks.borrow()[0].contains("its message came from 192.0.2.7"));
        listener.set_nonblocking(true).unwrap();
        assert!(listener.accept().is_err());

        assert_eq!(refusal::<RegisterExecutorMessage>(&door, &driver, here).await, "");
        assert_eq!(host.subscribed.borrow().as_ref().unwrap().0, format!("{driver} 127.0.0.1 127.0.0.2:5051"));
        assert_eq!(refusal::<ExecutorToFrameworkMessage>(&door, &driver, here).await, "");
        assert!(refusal::<ExecutorToFrameworkMessage>(&door, &driver, far).await.contains("has not registered"));
        assert_eq!(refusal::<FrameworkToExecutorMessage>(&main, &driver, here).await, "");
        assert!(refusal::<FrameworkToExecutorMessage>(&door, &driver, here).await.contains("not supported"));
    });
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
