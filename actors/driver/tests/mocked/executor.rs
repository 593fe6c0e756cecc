use std::collections::BTreeMap;

use mesolith_driver::{
    Error, Executor, ExecutorDriver, ExportRefusal, TaskId, TaskInfo, TaskState, json,
    serde_json::Value,
    v1::executor::{Call, Event, call::Type, event::Subscribed},
};
use tokio::sync::{mpsc, oneshot};

use crate::server::{Request, Server, closed_port, message, soon};

/// Logs its callbacks, and leaves kills and the shutdown to the defaults.
struct Recorder(mpsc::UnboundedSender<String>);

impl Recorder {
    fn log(&self, line: impl Into<String>) {
        let _ = self.0.send(line.into());
    }
}

impl Executor for Recorder {
    fn registered(&mut self, _: &ExecutorDriver, info: Subscribed) {
        self.log(format!("registered on {}", info.agent_info.hostname));
    }

    fn reregistered(&mut self, _: &ExecutorDriver, _: Subscribed) {
        self.log("reregistered");
    }

    fn disconnected(&mut self, _: &ExecutorDriver) {
        self.log("disconnected");
    }

    fn launch_task(&mut self, _: &ExecutorDriver, task: TaskInfo) {
        self.log(format!("launch {}", task.task_id.value));
    }

    fn framework_message(&mut self, driver: &ExecutorDriver, data: Vec<u8>) {
        driver.send_framework_message(data).unwrap();
    }

    fn error(&mut self, _: &ExecutorDriver, message: &str) {
        self.log(message);
    }

    fn export_stats(&mut self, task_id: Option<&TaskId>) -> Option<Value> {
        Some(json!({"of": task_id.map(|id| &id.value)}))
    }

    fn export_refused(&mut self, _: &ExecutorDriver, refusal: ExportRefusal) {
        self.log(format!("{:?} {refusal}", refusal.status));
    }
}

pub fn driver(address: &str, extra: &[(&str, &str)]) -> Result<ExecutorDriver, Error> {
    let mut variables = BTreeMap::from([
        ("MESOS_AGENT_ENDPOINT", address),
        ("MESOS_FRAMEWORK_ID", "F"),
        ("MESOS_EXECUTOR_ID", "E"),
        ("MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD", "1mins"),
    ]);
    variables.extend(extra.iter().copied());
    ExecutorDriver::from_variables(|name| variables.get(name).map(|value| value.to_string()))
}

pub fn run(driver: &ExecutorDriver) -> (mpsc::UnboundedReceiver<String>, oneshot::Receiver<Result<(), Error>>) {
    let (driver, (sender, log), (done, ended)) = (driver.clone(), mpsc::unbounded_channel(), oneshot::channel());
    std::thread::spawn(move || done.send(driver.run(Recorder(sender))));
    (log, ended)
}

pub fn admit(request: &Request) {
    let info = json!({
        "executor_info": {"executor_id": {"value": "E"}},
        "framework_info": {"user": "", "name": ""},
        "agent_info": {"hostname": "here"},
    });
    request.open_stream("");
    request.send(&message::<Event>(json!({"type": "SUBSCRIBED", "subscribed": info})));
}

fn task(id: &str) -> TaskId {
    TaskId { value: id.into() }
}

struct Harness {
    agent: Server,
    stream: Request,
    driver: ExecutorDriver,
    log: mpsc::UnboundedReceiver<String>,
    ended: oneshot::Receiver<Result<(), Error>>,
}

impl Harness {
    /// An executor that has been given the task `T`.
    async fn with(variables: &[(&str, &str)]) -> Self {
        let mut agent = Server::start();
        let driver = driver(&agent.address, variables).unwrap();
        let (log, ended) = run(&driver);
        let mut harness = Self { stream: agent.next().await, agent, driver, log, ended };
        admit(&harness.stream);
        assert_eq!(harness.logged().await, "registered on here");
        harness.launch("T").await;
        harness
    }

    async fn new() -> Self {
        Self::with(&[]).await
    }

    fn send(&self, event: Value) {
        self.stream.send(&message::<Event>(event));
    }

    async fn launch(&mut self, id: &str) {
        let task = json!({"name": "", "task_id": {"value": id}, "agent_id": {"value": "A"}});
        self.send(json!({"type": "LAUNCH", "launch": {"task": task}}));
        assert_eq!(self.logged().await, format!("launch {id}"));
    }

    async fn logged(&mut self) -> String {
        soon(self.log.recv()).await.unwrap()
    }

    /// Takes the next call as an update, acknowledges it, and returns its state.
    async fn acknowledge(&mut self) -> TaskState {
        let status = self.agent.accept::<Call>().await.update.unwrap().status;
        let mut event: Event = message(json!({"type": "ACKNOWLEDGED"}));
        let acknowledged = event.acknowledged.insert(Default::default());
        (acknowledged.task_id, acknowledged.uuid) = (status.task_id.clone(), status.uuid().into());
        self.stream.send(&event);
        status.state()
    }

    /// The next call, which must be an export, as its task and its JSON.
    async fn export(&mut self) -> (Request, String) {
        let request = self.agent.next().await;
        let export = request.call::<Call>().export.unwrap();
        (request, export.task_id.unwrap_or_default().value + &export.json)
    }

    async fn accept_export(&mut self) -> String {
        let (request, text) = self.export().await;
        request.reply(202, "", "");
        text
    }

    /// Ends the stream, and returns the next SUBSCRIBE unanswered.
    async fn disconnect(&mut self) -> Request {
        self.stream.close();
        assert_eq!(self.logged().await, "disconnected");
        self.agent.next().await
    }

    async fn readmit(&mut self, request: Request) {
        admit(&request);
        self.stream = request;
        assert_eq!(self.logged().await, "reregistered");
    }

    async fn end(self) -> Result<(), Error> {
        soon(self.ended).await.unwrap()
    }
}

#[tokio::test]
async fn an_update_is_valid_for_an_agent_and_carries_the_token() {
    let mut run = Harness::with(&[("MESOS_EXECUTOR_AUTHENTICATION_TOKEN", "secret")]).await;
    run.driver.send_status_update(&task("T"), TaskState::TaskRunning, "busy");
    let request = run.agent.next().await;
    assert!(
        request.head.starts_with("POST /api/v1/executor ") && request.head.contains("Authorization: Bearer secret")
    );
    assert!(!format!("{:?}", run.driver).contains("secret"));
    assert_eq!(request.call::<Call>().update.unwrap().status.message(), "busy");
    let (caller, _) = mesolith_model::executor::Request::parse(request.call()).unwrap();
    assert_eq!((caller.framework.as_str(), caller.executor.as_str()), ("F", "E"));
}

#[tokio::test]
async fn what_is_unacknowledged_is_sent_again_after_a_reconnect_and_nothing_else() {
    let mut run = Harness::new().await;
    run.driver.send_status_update(&task("T"), TaskState::TaskStarting, "");
    run.acknowledge().await;
    run.launch("U").await;
    run.driver.send_status_update(&task("T"), TaskState::TaskRunning, "");
    let sent = run.agent.accept::<Call>().await.update.unwrap();
    let request = run.disconnect().await;
    let subscribe = request.call::<Call>().subscribe.unwrap();
    assert_eq!(subscribe.unacknowledged_updates, [sent]);
    assert!(matches!(&subscribe.unacknowledged_tasks[..], [only] if only.task_id.value == "U"));
    assert!(matches!(run.driver.send_framework_message("lost"), Err(Error::Disconnected)));
    run.driver.send_status_update(&task("T"), TaskState::TaskFinished, "");
    run.readmit(request).await;
    assert_eq!(run.acknowledge().await, TaskState::TaskFinished);
    assert!(run.agent.stays_quiet().await);
}

#[tokio::test]
async fn an_update_that_gets_no_answer_comes_again_and_one_that_is_refused_does_not() {
    let mut run = Harness::new().await;
    run.driver.send_status_update(&task("T"), TaskState::TaskStaging, "");
    run.agent.next().await.reply(400, "", "not that state");
    assert!(run.logged().await.ends_with("refused UPDATE with status 400: not that state"));
    run.driver.send_status_update(&task("T"), TaskState::TaskRunning, "");
    run.agent.next().await.close();
    let updates = run.agent.next().await.call::<Call>().subscribe.unwrap().unacknowledged_updates;
    assert!(matches!(&updates[..], [only] if only.status.state() == TaskState::TaskRunning));
}

#[tokio::test]
async fn messages_go_both_ways_and_a_kill_ends_a_task_by_default() {
    let mut run = Harness::new().await;
    run.send(json!({"type": "MESSAGE", "message": {"data": "aGk="}}));
    assert_eq!(run.agent.accept::<Call>().await.message.unwrap().data, b"hi");
    assert!(run.driver.is_active(&task("T")));
    (0..2).for_each(|_| run.send(json!({"type": "KILL", "kill": {"task_id": {"value": "T"}}})));
    assert_eq!(run.acknowledge().await, TaskState::TaskKilled);
    assert!(!run.driver.is_active(&task("T")) && run.agent.stays_quiet().await);
}

#[tokio::test]
async fn a_shutdown_kills_the_tasks_and_waits_for_the_acknowledgement() {
    let mut run = Harness::new().await;
    run.send(json!({"type": "SHUTDOWN"}));
    assert_eq!(run.acknowledge().await, TaskState::TaskKilled);
    run.end().await.unwrap();
}

#[tokio::test]
async fn a_stop_waits_for_updates_and_exports_even_across_a_reconnect() {
    let mut run = Harness::new().await;
    let request = run.disconnect().await;
    run.driver.send_status_update(&task("T"), TaskState::TaskFinished, "");
    run.driver.stop();
    admit(&request);
    run.stream = request;
    assert_eq!(run.acknowledge().await, TaskState::TaskFinished);
    run.end().await.unwrap();

    let mut run = Harness::new().await;
    run.driver.export(&json!({"last": true}));
    run.driver.stop();
    assert_eq!(run.accept_export().await, r#"{"last":true}"#);
    run.end().await.unwrap();
}

#[tokio::test]
async fn an_agent_that_never_acknowledges_holds_a_stop_up_for_the_grace_period_only() {
    let run = Harness::with(&[("MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD", "20ms")]).await;
    run.driver.send_status_update(&task("T"), TaskState::TaskFinished, "");
    run.driver.stop();
    assert!(matches!(run.end().await, Err(Error::Unacknowledged(1))));
}

#[tokio::test]
async fn the_executor_is_shut_down_when_its_agent_stays_away_or_refuses_it() {
    let (_socket, address) = closed_port();
    let checkpointing = [("MESOS_CHECKPOINT", "1"), ("MESOS_RECOVERY_TIMEOUT", "20ms")];
    for variables in
        [&checkpointing[..], &[("MESOS_CHECKPOINT", "0"), ("MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD", "20ms")]]
    {
        let error = soon(run(&driver(&address, variables).unwrap()).1).await.unwrap().unwrap_err();
        assert!(error.to_string().contains(&address), "{error}");
    }
    let mut run = Harness::new().await;
    run.disconnect().await.reply(503, "", "recovering");
    run.agent.next().await.reply(400, "", "unknown executor");
    let driver = run.driver.clone();
    assert!(run.end().await.unwrap_err().to_string().ends_with("unknown executor"));
    assert!(driver.active_tasks().is_empty());
    assert!(driver.run(Recorder(mpsc::unbounded_channel().0)).unwrap_err().to_string().contains("run before"));
}

#[tokio::test]
async fn exports_give_way_to_later_ones_and_delay_no_update() {
    let mut run = Harness::new().await;
    run.driver.export(&json!({"n": 0}));
    let (stalled, _) = run.export().await;
    for n in 1..=1000 {
        run.driver.export_task(&task("T"), &json!({"n": -n}));
        run.driver.export(&json!({"n": n}));
    }
    run.driver.send_status_update(&task("T"), TaskState::TaskRunning, "");
    assert_eq!(run.acknowledge().await, TaskState::TaskRunning);
    stalled.reply(202, "", "");
    assert_eq!([run.accept_export().await, run.accept_export().await], [r#"T{"n":-1000}"#, r#"{"n":1000}"#]);
    assert!(run.agent.stays_quiet().await);
}

#[tokio::test]
async fn the_latest_exports_are_sent_again_after_a_reconnect() {
    let mut run = Harness::new().await;
    run.driver.export(&json!({"n": 1}));
    run.driver.export_task(&task("T"), &json!({"n": 2}));
    let before = [run.accept_export().await, run.accept_export().await];
    assert!(run.agent.stays_quiet().await);
    let request = run.disconnect().await;
    run.readmit(request).await;
    let mut after = [run.accept_export().await, run.accept_export().await];
    after.sort_by(|a, b| b.cmp(a));
    assert_eq!(after, before);
}

#[tokio::test]
async fn refusals_reach_the_executor_and_only_a_429_is_retried() {
    let mut run = Harness::new().await;
    run.driver.export(&json!({"n": 1}));
    run.export().await.0.reply(429, "Retry-After: 1\r\n", "too often");
    assert_eq!(run.logged().await, "Some(429) The executor's statistics were refused: too often");
    run.export().await.0.reply(413, "", "too large");
    assert!(run.logged().await.starts_with("Some(413)"));
    run.driver.export_task(&task("T"), &BTreeMap::from([((1, 2), 3)]));
    assert!(run.logged().await.starts_with("None The statistics of task T were refused: they cannot be written"));
    assert!(run.agent.stays_quiet().await);
}

#[tokio::test]
async fn a_poll_is_answered_for_the_executor_and_each_active_task() {
    let mut run = Harness::new().await;
    let call: Call = run.stream.call();
    assert!(call.r#type() == Type::Subscribe && call.subscribe.unwrap().export_on_request());
    for _ in 0..2 {
        run.send(json!({"type": "EXPORT_STATS", "export_stats": {"task_ids": [{"value": "T"}, {"value": "gone"}]}}));
        assert_eq!([run.accept_export().await, run.accept_export().await], [r#"{"of":null}"#, r#"T{"of":"T"}"#]);
        assert!(run.agent.stays_quiet().await);
    }
}

#[test]
fn started_by_hand_it_explains_how_executors_are_launched() {
    let error = format!("{:?}", ExecutorDriver::from_variables(|_| None).unwrap_err());
    assert!(error.contains("MESOS_AGENT_ENDPOINT is not set") && error.contains("mesolith run --local --executor "));
}

#[test]
fn a_bad_variable_is_named_with_its_value() {
    for (name, value) in [("MESOS_AGENT_ENDPOINT", "nowhere"), ("MESOS_EXECUTOR_SHUTDOWN_GRACE_PERIOD", "5s")] {
        let error = driver("127.0.0.1:1", &[(name, value)]).unwrap_err().to_string();
        assert!(error.starts_with(&format!("{name}: {value:?}")), "{error}");
    }
}
