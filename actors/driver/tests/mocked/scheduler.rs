use std::time::Duration;

use mesolith_driver::{
    Error, Event, Events, Framework, Plan, SchedulerDriver, json,
    v1::{
        self,
        scheduler::{self as wire, Call, call::Type},
    },
};
use tokio::task::JoinHandle;

use crate::server::{Request, Server, closed_port, message, soon};

struct Harness {
    master: Server,
    stream: Request,
    driver: SchedulerDriver,
    events: Events,
}

pub fn connect(address: &str, framework: Framework) -> JoinHandle<Result<(SchedulerDriver, Events), Error>> {
    tokio::spawn(soon(SchedulerDriver::connect(address.parse().unwrap(), framework)))
}

pub async fn admit(master: &mut Server, stream_id: &str, heartbeat: f64) -> Request {
    let request = master.next().await;
    assert_eq!(request.call::<Call>().r#type(), Type::Subscribe);
    request.open_stream(stream_id);
    let subscribed = json!({"framework_id": {"value": "F"}, "heartbeat_interval_seconds": heartbeat});
    request.send(&message::<wire::Event>(json!({"type": "SUBSCRIBED", "subscribed": subscribed})));
    request
}

fn update(uuid: Option<&str>) -> wire::Event {
    let status = json!({"task_id": {"value": "T"}, "agent_id": {"value": "A"}, "state": "TASK_RUNNING", "uuid": uuid});
    message(json!({"type": "UPDATE", "update": {"status": status}}))
}

impl Harness {
    async fn with(framework: Framework, heartbeat: f64) -> Self {
        let mut master = Server::start();
        let connecting = connect(&master.address, framework);
        let stream = admit(&mut master, "first", heartbeat).await;
        let (driver, events) = connecting.await.unwrap().unwrap();
        let mut harness = Self { master, stream, driver, events };
        assert!(matches!(harness.event().await, Event::Subscribed { framework_id, .. } if framework_id.value == "F"));
        harness
    }

    async fn new() -> Self {
        Self::with(Framework::new("test"), 1000.0).await
    }

    async fn event(&mut self) -> Event {
        soon(self.events.next()).await.unwrap().unwrap()
    }

    /// Sees the driver come back under its id, and returns the reason that it gave.
    async fn readmit(&mut self) -> String {
        let Event::Disconnected { reason } = self.event().await else { panic!("still connected") };
        assert!(matches!(self.driver.revive().await, Err(Error::Disconnected)));
        self.stream = admit(&mut self.master, "second", 1000.0).await;
        let call: Call = self.stream.call();
        assert_eq!(call.framework_id.unwrap().value, "F");
        assert_eq!(call.subscribe.unwrap().framework_info.id.unwrap().value, "F");
        assert!(matches!(self.event().await, Event::Subscribed { .. }));
        self.driver.revive();
        assert!(self.master.next().await.head.contains("Mesos-Stream-Id: second\r\n"));
        reason
    }
}

#[tokio::test]
async fn every_call_goes_out_in_order_without_waiting_for_the_one_before() {
    let Harness { mut master, driver, events: _events, .. } = Harness::new().await;
    let id = |value| json!({"value": value});
    let (task, agent, executor): (v1::TaskId, _, _) = (message(id("T")), message(id("A")), message(id("E")));
    let second = Duration::from_secs(1);
    let verdicts = [
        driver.accept(vec![message(id("O"))], Vec::new(), Duration::ZERO),
        driver.launch(Plan::new(&v1::Offer { id: message(id("P")), ..Default::default() }), second),
        driver.suppress(),
        driver.revive(),
        driver.kill(&task, Some(second)),
        driver.shutdown(&agent, &executor),
        driver.reconcile([task.clone()]),
        driver.message(&agent, &executor, "hi"),
        driver.teardown(),
    ];
    let (mut requests, policy) = (Vec::new(), json!({"grace_period": {"nanoseconds": 1_000_000_000}}));
    for mut expected in [
        json!({"type": "ACCEPT", "accept": {"offer_ids": [id("O")], "filters": {"refuse_seconds": 0}}}),
        json!({"type": "DECLINE", "decline": {"offer_ids": [id("P")], "filters": {"refuse_seconds": 1}}}),
        json!({"type": "SUPPRESS"}),
        json!({"type": "REVIVE"}),
        json!({"type": "KILL", "kill": {"task_id": id("T"), "kill_policy": policy}}),
        json!({"type": "SHUTDOWN", "shutdown": {"agent_id": id("A"), "executor_id": id("E")}}),
        json!({"type": "RECONCILE", "reconcile": {"tasks": [{"task_id": id("T")}]}}),
        json!({"type": "MESSAGE", "message": {"agent_id": id("A"), "executor_id": id("E"), "data": "aGk="}}),
        json!({"type": "TEARDOWN"}),
    ] {
        let request = master.next().await;
        expected["framework_id"] = id("F");
        assert_eq!(request.call::<Call>(), message(expected));
        requests.push(request);
    }
    for (request, verdict) in requests.iter().zip(verdicts) {
        request.reply(202, "", "");
        verdict.await.unwrap();
    }
}

#[tokio::test]
async fn a_refusal_has_the_masters_explanation_and_spoils_no_other_call() {
    let mut run = Harness::new().await;
    let (refused, taken) = (run.driver.revive(), run.driver.suppress());
    run.master.next().await.reply(400, "", "no such role\n");
    run.master.accept::<Call>().await;
    let expected = format!("{} refused REVIVE with status 400: no such role", run.master.address);
    assert_eq!(refused.await.unwrap_err().to_string(), expected);
    taken.await.unwrap();
}

#[tokio::test]
async fn calls_behind_a_reply_that_closes_the_connection_are_sent_again() {
    let mut run = Harness::new().await;
    let (first, second) = (run.driver.revive(), run.driver.suppress());
    let (request, _ignored) = (run.master.next().await, run.master.next().await);
    request.reply(202, "Connection: close\r\n", "");
    assert_eq!(run.master.accept::<Call>().await.r#type(), Type::Suppress);
    assert!(first.await.is_ok() && second.await.is_ok());
}

#[tokio::test]
async fn an_update_is_acknowledged_once_the_scheduler_asks_for_more_or_tears_down() {
    let mut run = Harness::new().await;
    [Some("AQ=="), None, Some("Ag==")].iter().for_each(|uuid| run.stream.send(&update(*uuid)));
    run.event().await;
    assert!(run.master.stays_quiet().await);
    run.event().await;
    run.event().await;
    let teardown = run.driver.teardown();
    for uuid in [1, 2] {
        assert_eq!(run.master.accept::<Call>().await.acknowledge.unwrap().uuid, [uuid]);
    }
    run.stream.close();
    assert_eq!(run.master.accept::<Call>().await.r#type(), Type::Teardown);
    teardown.await.unwrap();
    assert_eq!(soon(run.events.next()).await.unwrap(), None);
    assert!(run.master.stays_quiet().await);
}

#[tokio::test]
async fn acknowledgements_can_be_left_to_the_scheduler() {
    let mut run = Harness::with(Framework::new("test").manual_acknowledgements(), 1000.0).await;
    [Some("AQ=="), None].iter().for_each(|uuid| run.stream.send(&update(*uuid)));
    let (Event::Update(first), Event::Update(second)) = (run.event().await, run.event().await) else { panic!() };
    run.driver.acknowledge(&second).await.unwrap();
    assert!(run.master.stays_quiet().await);
    run.driver.acknowledge(&first);
    assert_eq!(run.master.accept::<Call>().await.acknowledge.unwrap().uuid, [1]);
}

#[tokio::test]
async fn heartbeats_and_unknown_events_are_not_passed_on() {
    let mut run = Harness::new().await;
    run.stream.send(&message::<wire::Event>(json!({"type": "HEARTBEAT"})));
    run.stream.send(&wire::Event { r#type: Some(999), ..Default::default() });
    run.stream.send(&message::<wire::Event>(json!({"type": "RESCIND", "rescind": {"offer_id": {"value": "O"}}})));
    assert_eq!(run.event().await, Event::Rescind(message(json!({"value": "O"}))));
}

#[tokio::test]
async fn it_subscribes_again_when_the_stream_ends_or_heartbeats_stop() {
    let mut run = Harness::new().await;
    run.stream.close();
    assert_eq!(run.readmit().await, "the connection was closed");
    assert!(Harness::with(Framework::new("test"), 0.01).await.readmit().await.starts_with("no heartbeat"));
}

#[tokio::test]
async fn it_subscribes_again_when_a_call_is_lost_or_finds_no_subscription() {
    let mut run = Harness::new().await;
    let verdict = run.driver.revive();
    run.master.next().await.close();
    assert!(matches!(verdict.await, Err(Error::Unanswered { .. })));
    run.readmit().await;

    let mut run = Harness::new().await;
    let verdict = run.driver.revive();
    run.master.next().await.reply(403, "", "not subscribed");
    assert!(verdict.await.unwrap_err().is_temporary());
    assert!(run.readmit().await.ends_with("not subscribed"));
}

#[tokio::test]
async fn an_error_event_is_final() {
    let mut run = Harness::new().await;
    run.stream.send(&message::<wire::Event>(json!({"type": "ERROR", "error": {"message": "taken over"}})));
    run.stream.close();
    assert!(matches!(soon(run.events.next()).await, Err(Error::Ended(reason)) if reason == "taken over"));
    assert!(matches!(run.driver.teardown().await, Err(Error::Disconnected)));
    assert!(run.master.stays_quiet().await);
}

#[tokio::test]
async fn a_stop_ends_the_events_without_a_teardown_even_while_reconnecting() {
    let mut run = Harness::new().await;
    run.stream.close();
    run.event().await;
    let _unanswered = run.master.next().await;
    run.driver.stop();
    assert_eq!(soon(run.events.next()).await.unwrap(), None);

    let mut run = Harness::new().await;
    drop(run.events);
    assert!(matches!(run.driver.revive().await, Err(Error::Disconnected)) && run.master.stays_quiet().await);
}

#[tokio::test]
async fn events_that_were_waiting_are_dropped_after_a_teardown() {
    let mut run = Harness::new().await;
    run.stream.send(&update(None));
    assert!(run.master.stays_quiet().await);
    run.driver.teardown();
    run.master.accept::<Call>().await;
    assert_eq!(soon(run.events.next()).await.unwrap(), None);
}

#[tokio::test]
async fn it_waits_out_an_election_follows_the_redirect_and_calls_the_leader() {
    for form in ["//ADDRESS/api/v1/scheduler", "http://ADDRESS/master/api/v1/scheduler", "ADDRESS"] {
        let (mut standby, mut leader) = (Server::start(), Server::start());
        let connecting = connect(&standby.address, Framework::new("test"));
        standby.next().await.reply(503, "", "no leader");
        standby.next().await.reply(307, &format!("Location: {}\r\n", form.replace("ADDRESS", &leader.address)), "");
        let _stream = admit(&mut leader, "first", 1000.0).await;
        let (driver, _events) = connecting.await.unwrap().unwrap();
        driver.revive();
        assert_eq!(leader.accept::<Call>().await.r#type(), Type::Revive);
    }
}

#[tokio::test]
async fn a_circle_of_redirects_is_left_to_ask_the_given_master_again() {
    let (mut given, mut circle) = (Server::start(), Server::start());
    let connecting = connect(&given.address, Framework::new("test"));
    let location = format!("Location: //{}\r\n", circle.address);
    given.next().await.reply(307, &location, "");
    for _ in 0..5 {
        circle.next().await.reply(307, &location, "");
    }
    let _stream = admit(&mut given, "first", 1000.0).await;
    connecting.await.unwrap().unwrap();
}

#[tokio::test]
async fn a_first_subscription_that_cannot_succeed_says_why() {
    let invalid: wire::Event = message(json!({"type": "ERROR", "error": {"message": "bad role"}}));
    let answers: [(&dyn Fn(Request), &str); 3] = [
        (&|request| request.reply(401, "", ""), "refused SUBSCRIBE with status 401: it gave no reason"),
        (&|request| request.reply(200, "Content-Type: text/html\r\n", "<p>"), "another kind of server"),
        (
            &|request| {
                request.open_stream("first");
                request.send(&invalid);
            },
            "bad role",
        ),
    ];
    for (answer, expected) in answers {
        let mut master = Server::start();
        let connecting = connect(&master.address, Framework::new("test"));
        answer(master.next().await);
        let error = connecting.await.unwrap().unwrap_err().to_string();
        assert!(error.contains(expected), "{error}");
    }
}

#[tokio::test]
async fn an_absent_master_is_an_error_unless_the_framework_waits_for_it() {
    let (socket, address) = closed_port();
    let patient = connect(&address, Framework::new("test").wait_for_master(Duration::MAX));
    let error = connect(&address, Framework::new("test")).await.unwrap().unwrap_err().to_string();
    assert!(error.contains(&address), "{error}");
    let _stream = admit(&mut Server::on(socket), "first", 1000.0).await;
    patient.await.unwrap().unwrap();
}

/// Answers the next UPDATE_FRAMEWORK, and returns its roles and its suppressed roles.
async fn judge_update(master: &mut Server, status: u16) -> (String, String) {
    let request = master.next().await;
    request.reply(status, "", if status == 200 { "" } else { "not among --roles" });
    let update = request.call::<Call>().update_framework.unwrap();
    assert_eq!(update.framework_info.id.unwrap().value, "F");
    (update.framework_info.roles.join(" "), update.suppressed_roles.join(" "))
}

#[tokio::test]
async fn changes_of_roles_build_on_each_other_and_keep_a_suppression() {
    let Harness { mut master, driver, events: _events, .. } = Harness::new().await;
    let verdicts = [driver.suppress(), driver.add_role("a"), driver.add_role("a"), driver.remove_role("*")];
    master.accept::<Call>().await;
    for expected in [("* a", "*"), ("* a", "*"), ("a", "")] {
        assert_eq!(judge_update(&mut master, 200).await, (expected.0.into(), expected.1.into()));
    }
    for verdict in verdicts {
        verdict.await.unwrap();
    }
    assert!(matches!(driver.add_role("a b").await, Err(Error::Invalid(_))));
}

#[tokio::test]
async fn a_new_subscription_states_the_roles_that_the_master_has_accepted() {
    let mut harness = Harness::new().await;
    for (role, status) in [("a", 200), ("refused", 400), ("b", 200)] {
        let verdict = harness.driver.add_role(role);
        judge_update(&mut harness.master, status).await;
        assert_eq!(verdict.await.is_err_and(|error| error.to_string().ends_with("not among --roles")), status == 400);
    }
    harness.stream.close();
    harness.readmit().await;
    assert_eq!(harness.stream.call::<Call>().subscribe.unwrap().framework_info.roles, ["*", "a", "b"]);
}

#[tokio::test]
async fn the_status_of_an_operation_is_acknowledged_unless_it_answers_a_reconciliation() {
    let mut harness = Harness::new().await;
    let ids =
        json!({"operation_id": {"value": "O"}, "agent_id": {"value": "A"}, "resource_provider_id": {"value": "P"}});
    harness.driver.reconcile_operations([message(ids.clone())]);
    assert_eq!(harness.master.accept::<Call>().await.reconcile_operations.unwrap().operations, [message(ids.clone())]);
    for uuid in [json!(null), json!({"value": "aGk="})] {
        let mut status = ids.clone();
        (status["state"], status["uuid"]) = ("OPERATION_FINISHED".into(), uuid);
        let event = json!({"type": "UPDATE_OPERATION_STATUS", "update_operation_status": {"status": status}});
        harness.stream.send(&message::<wire::Event>(event));
        assert_eq!(harness.event().await, Event::OperationUpdate(Box::new(message(status))));
    }
    assert!(harness.master.stays_quiet().await);
    harness.stream.send(&update(None));
    harness.event().await;
    let mut expected = ids;
    expected["uuid"] = "aGk=".into();
    assert_eq!(harness.master.accept::<Call>().await.acknowledge_operation_status, Some(message(expected)));
}

#[tokio::test]
async fn a_frozen_leader_is_left_for_its_successor_and_its_calls_fail() {
    let (mut first, mut second) = (Server::start(), Server::start());
    let connecting = connect(&format!("{},{}", first.address, second.address), Framework::new("test"));
    first.next().await.reply(200, "", "");
    let _frozen = admit(&mut first, "first", 1000.0).await;
    let (driver, mut events) = connecting.await.unwrap().unwrap();
    let (verdict, successor) = (driver.revive(), second.address.clone());
    tokio::spawn(async move {
        loop {
            let request = second.next().await;
            if request.head.starts_with("POST /api/v1 ") {
                request.reply(200, "", "");
                continue;
            }
            request.open_stream("second");
            let subscribed = json!({"type": "SUBSCRIBED", "subscribed": {"framework_id": {"value": "F"}}});
            request.send(&message::<wire::Event>(subscribed));
        }
    });

    assert!(matches!(soon(verdict).await, Err(Error::Unanswered { cause, .. }) if cause.to_string().contains("given")));
    let mut next = async || soon(events.next()).await.unwrap().unwrap();
    assert!(matches!(next().await, Event::Subscribed { master, .. } if master == first.address));
    assert!(matches!(next().await, Event::Disconnected { reason } if reason.ends_with("no longer leads")));
    assert!(matches!(next().await, Event::Subscribed { master, .. } if master == successor));
}
