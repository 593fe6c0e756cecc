//! Executors. Each has a process that only sleeps, and the test is its driver.

use std::fs;

use mesolith_libprocess::messages::*;
use mesolith_tls::testing::{self, Authority};
use mesolith_wire::v1::{self, TaskState};
use rustix::process::Signal;
use serde_json::json;

use super::party::Party;
use crate::harness::{Cluster, Daemon, Scheduler, eventually, request, speak_tls};

struct Scene {
    scheduler: Scheduler,
    agent: Daemon,
    master: Daemon,
    cluster: Cluster,
}

struct Executor {
    party: Party,
    /// `MESOS_SLAVE_PID`.
    agent: String,
    slave_id: v1::AgentId,
    framework_id: v1::FrameworkId,
    executor_id: v1::ExecutorId,
}

impl Scene {
    fn new(flags: &[&str]) -> Self {
        Self::with(Cluster::new(), &[], flags)
    }

    fn with(cluster: Cluster, master_flags: &[&str], flags: &[&str]) -> Self {
        let master = cluster.master(master_flags);
        let agent = cluster.agent(&master, &[&["--executor_reregistration_timeout=1mins"], flags].concat());
        Self { scheduler: Scheduler::subscribe(&master, json!({"checkpoint": true})), agent, master, cluster }
    }

    fn give(&mut self, executor: &str, task: &str) {
        let value = "env > part; mv part env; until [ -e exit ]; do sleep 0.05; done";
        let executor = json!({"executor_id": {"value": executor}, "command": {"value": value}});
        self.scheduler.launch_with(task, json!({"executor": executor}));
    }

    /// Starts an executor with a task of the same id.
    fn launch(&mut self, id: &str) -> Executor {
        self.give(id, id);
        let file = self.agent.sandbox(&self.scheduler.id, id).join("env");
        let all = eventually("the executor's environment", || fs::read_to_string(&file).ok());
        let value = |name: &str| all.lines().find_map(|line| line.strip_prefix(name)).unwrap().to_owned();
        Executor {
            party: Party::new("executor(1)"),
            agent: value("MESOS_SLAVE_PID="),
            slave_id: v1::AgentId { value: value("MESOS_SLAVE_ID=") },
            framework_id: v1::FrameworkId { value: value("MESOS_FRAMEWORK_ID=") },
            executor_id: v1::ExecutorId { value: value("MESOS_EXECUTOR_ID=") },
        }
    }

    fn running(&mut self, id: &str) -> Executor {
        let mut executor = self.launch(id);
        assert_eq!(executor.register().0, 202);
        assert_eq!(executor.party.next::<ExecutorRegisteredMessage>().slave_id, executor.slave_id);
        assert_eq!(executor.party.next::<RunTaskMessage>().task.task_id.value, id);
        executor.report(id, TaskState::TaskRunning);
        assert_eq!(self.scheduler.until(id, "TASK_RUNNING")["executor_id"]["value"], id);
        executor
    }

    /// Has an executor's process exit, and returns what its task's last status says.
    fn last_words(&mut self, id: &str) -> String {
        fs::write(self.agent.sandbox(&self.scheduler.id, id).join("exit"), "").unwrap();
        self.scheduler.until(id, "TASK_FAILED")["message"].as_str().unwrap().into()
    }

    fn restart_agent(&mut self, flags: &[&str]) {
        self.agent.stop(Signal::KILL);
        self.agent.start(flags);
    }
}

impl Executor {
    fn registration(&self) -> RegisterExecutorMessage {
        RegisterExecutorMessage { framework_id: self.framework_id.clone(), executor_id: self.executor_id.clone() }
    }

    fn register(&mut self) -> (u16, String) {
        self.party.post(&self.agent, &self.registration())
    }

    fn reregistration(&self, updates: Vec<StatusUpdate>) -> ReregisterExecutorMessage {
        let RegisterExecutorMessage { framework_id, executor_id } = self.registration();
        ReregisterExecutorMessage { framework_id, executor_id, tasks: Vec::new(), updates }
    }

    fn update(&self, task: &str, state: TaskState) -> StatusUpdateMessage {
        let task_id = v1::TaskId { value: task.into() };
        let update = StatusUpdate {
            framework_id: self.framework_id.clone(),
            executor_id: Some(self.executor_id.clone()),
            status: v1::TaskStatus { task_id, state: state.into(), ..Default::default() },
            uuid: Some(vec![state as u8; 16]),
            ..Default::default()
        };
        StatusUpdateMessage { update, pid: None }
    }

    fn report(&mut self, task: &str, state: TaskState) {
        self.party.send(&self.agent, &self.update(task, state));
        assert_eq!(self.party.next::<StatusUpdateAcknowledgementMessage>().uuid, [state as u8; 16]);
    }

    fn message_to(&self, data: &str) -> FrameworkToExecutorMessage {
        let RegisterExecutorMessage { framework_id, executor_id } = self.registration();
        FrameworkToExecutorMessage { slave_id: self.slave_id.clone(), framework_id, executor_id, data: data.into() }
    }

    fn message_from(&self, data: &str) -> ExecutorToFrameworkMessage {
        let FrameworkToExecutorMessage { slave_id, framework_id, executor_id, data } = self.message_to(data);
        ExecutorToFrameworkMessage { slave_id, framework_id, executor_id, data }
    }

    fn await_invitation(&mut self) {
        let (invitation, sender) = self.party.next_from::<ReconnectExecutorMessage>();
        assert_eq!((&invitation.slave_id, &sender), (&self.slave_id, &self.agent));
        self.party.close_outbound();
    }

    fn reregister(&mut self, updates: Vec<StatusUpdate>) {
        self.party.send(&self.agent, &self.reregistration(updates));
        assert_eq!(self.party.next::<ExecutorReregisteredMessage>().slave_id, self.slave_id);
    }
}

#[test]
fn an_executor_gets_messages_both_ways_a_kill_and_its_shutdown() {
    let mut scene = Scene::new(&[]);
    let mut executor = scene.running("e");
    let (agent_id, executor_id) = (json!({"value": executor.slave_id.value}), json!({"value": "e"}));
    scene.scheduler.send("MESSAGE", json!({"agent_id": agent_id, "executor_id": executor_id, "data": "aGk="}));
    assert_eq!(executor.party.next::<FrameworkToExecutorMessage>(), executor.message_to("hi"));
    Party::new("scheduler").send(&executor.agent, &executor.message_to("direct"));
    assert_eq!(executor.party.next::<FrameworkToExecutorMessage>(), executor.message_to("direct"));
    executor.party.send(&executor.agent, &executor.message_from("hi"));
    assert_eq!(scene.scheduler.events.next("MESSAGE")["data"], "aGk=");

    scene.scheduler.send("KILL", json!({"task_id": {"value": "e"}}));
    assert_eq!(executor.party.next::<KillTaskMessage>().task_id.value, "e");
    let mut nameless = executor.update("e", TaskState::TaskKilled);
    nameless.update.executor_id = None;
    executor.party.send(&executor.agent, &nameless);
    scene.scheduler.until("e", "TASK_KILLED");
    scene.scheduler.send("SHUTDOWN", json!({"agent_id": agent_id, "executor_id": executor_id}));
    executor.party.next::<ShutdownExecutorMessage>();
}

#[test]
fn a_restarted_agent_invites_the_executor_and_takes_the_updates_that_it_has_missed() {
    let mut scene = Scene::new(&[]);
    let mut executor = scene.running("e");
    scene.restart_agent(&[]);
    executor.await_invitation();
    let missed = executor.update("e", TaskState::TaskFinished);
    executor.party.send(&executor.agent, &missed);
    executor.reregister(vec![executor.update("e", TaskState::TaskStaging).update, missed.update.clone()]);
    assert_eq!(Some(executor.party.next::<StatusUpdateAcknowledgementMessage>().uuid), missed.update.uuid);
    scene.scheduler.until("e", "TASK_FINISHED");
}

#[test]
fn after_a_broken_connection_it_is_invited_again_and_a_repeated_answer_costs_it_no_task() {
    let mut scene = Scene::new(&[]);
    let mut executor = scene.running("e");
    executor.party.close_inbound();
    executor.await_invitation();
    scene.give("e", "next");
    executor.reregister(Vec::new());
    assert_eq!(executor.party.next::<RunTaskMessage>().task.task_id.value, "next");
    executor.party.send(&executor.agent, &executor.reregistration(Vec::new()));
    assert_eq!(executor.register().0, 202);
    executor.report("next", TaskState::TaskRunning);
    scene.scheduler.until("next", "TASK_RUNNING");
}

#[test]
fn only_a_driver_like_libmesos_is_invited_again_when_its_own_connection_closes() {
    let mut scene = Scene::new(&[]);
    let (mut other, mut executor) = (scene.running("other"), scene.launch("e"));
    other.party.close_outbound();
    executor.party.is_chunked = true;
    assert_eq!(executor.register().0, 202);
    executor.party.next::<RunTaskMessage>();
    executor.report("e", TaskState::TaskRunning);
    scene.scheduler.until("e", "TASK_RUNNING");
    for _ in 0..2 {
        executor.party.close_outbound();
        executor.await_invitation();
        executor.reregister(Vec::new());
    }
    scene.give("e", "next");
    assert_eq!(executor.party.next::<RunTaskMessage>().task.task_id.value, "next");
    assert_eq!(other.party.unread(), [""; 0]);
}

#[test]
fn a_driver_is_given_an_address_that_it_can_listen_on_and_tls_only_if_it_must_or_can() {
    let cluster = Cluster::new();
    let mut flags = testing::flags(&Authority::new(&cluster.path(""), "ca").issue("all"));
    flags.extend(["--tls_support_downgrade", "--advertise_ip=127.0.0.2"].map(String::from));
    let mut scene = Scene::with(cluster, &[], &Vec::from_iter(flags.iter().map(String::as_str)));
    let key = json!({"variables": [{"name": "LIBPROCESS_SSL_KEY_FILE", "value": "/own.key"}]});
    for (id, environment, expected) in [("plain", json!({}), "127.0.0.1"), ("keyed", key, "127.0.0.1 true")] {
        let command = json!({"value": "echo $LIBPROCESS_IP $LIBPROCESS_SSL_ENABLED", "environment": environment});
        scene.scheduler.launch_with(id, json!({"command": command}));
        scene.scheduler.until(id, "TASK_FINISHED");
        let output = fs::read_to_string(scene.agent.sandbox(&scene.scheduler.id, id).join("stdout")).unwrap();
        assert_eq!(output.trim(), expected);
    }
}

#[test]
fn one_executor_cannot_speak_for_another() {
    let mut scene = Scene::new(&[]);
    let (mut victim, mut other, mut late) = (scene.running("a"), scene.running("b"), scene.launch("c"));
    let agent = victim.agent.clone();
    let answers = [
        other.party.post(&agent, &victim.update("a", TaskState::TaskFailed)),
        other.party.post(&agent, &victim.message_from("forged")),
        other.party.post(&agent, &victim.reregistration(Vec::new())),
        other.party.post(&agent, &victim.registration()),
        other.party.post(&agent, &late.registration()),
    ];
    assert!(answers.iter().all(|(status, _)| *status == 403), "{answers:?}");
    other.party.send(&agent, &other.update("a", TaskState::TaskFailed));
    assert!(scene.agent.log().contains("has not been given a task \"a\""));
    let ids = json!({"type": "SUBSCRIBE", "subscribe": {}, "framework_id": {"value": scene.scheduler.id}, "executor_id": {"value": "a"}});
    assert_eq!(scene.agent.post("/api/v1/executor", &ids).status, 403);

    assert_eq!(late.register().0, 202);
    for (executor, id) in [(&mut victim, "a"), (&mut other, "b")] {
        executor.report(id, TaskState::TaskFinished);
        scene.scheduler.until(id, "TASK_FINISHED");
        assert_eq!(executor.party.unread(), [""; 0]);
    }
}

#[test]
fn a_driver_that_the_agent_does_not_expect_is_told_to_shut_down() {
    let mut scene = Scene::new(&[]);
    let executor = scene.running("e");
    for (id, cause) in [("e", "has registered already"), ("stray", "does not run on this agent")] {
        let mut party = Party::new("executor(1)");
        let registration =
            RegisterExecutorMessage { executor_id: v1::ExecutorId { value: id.into() }, ..executor.registration() };
        assert!(party.post(&executor.agent, &registration).1.contains(cause));
        party.next::<ShutdownExecutorMessage>();
    }
    assert_eq!(Party::new("p").post(&executor.agent, &KillTaskMessage::default()).0, 501);
}

#[test]
fn the_log_and_the_status_say_why_a_driver_cannot_be_reached() {
    let mut scene = Scene::new(&[]);
    // The port of a connection's own end is the test's, and nothing listens there.
    let held = std::net::TcpStream::connect(&scene.master.address).unwrap();
    let cases = [
        ("deaf", held.local_addr().unwrap().to_string(), "refused"),
        ("portless", "127.0.0.1:0".into(), "no address to connect to"),
    ];
    for (id, address, cause) in cases {
        let mut executor = scene.launch(id);
        executor.party.pid = format!("executor(1)@{address}");
        assert_eq!(executor.register().0, 400);
        let (log, status) = (scene.agent.log(), scene.last_words(id));
        let line = log.lines().rfind(|line| line.contains("cannot reach an executor")).unwrap();
        assert!([line, &status].iter().all(|own| own.contains(cause) && own.contains(&address)), "{line}\n{status}");
    }
}

#[test]
fn an_agent_that_asks_for_tokens_refuses_old_and_new_drivers_and_says_so() {
    let (mut scene, flag) = (Scene::new(&[]), "--authenticate_http_executors");
    let (mut old, mut new) = (scene.running("old"), scene.launch("new"));
    scene.restart_agent(&[flag]);
    old.party.close_outbound();
    let answers = [
        new.register(),
        old.party.post(&old.agent, &old.reregistration(Vec::new())),
        old.party.post(&old.agent, &old.update("old", TaskState::TaskFinished)),
        old.party.post(&old.agent, &old.message_to("direct")),
    ];
    assert!(answers.iter().all(|(status, text)| *status == 403 && text.contains(flag)), "{answers:?}");
    for (executor, id) in [(old, "old"), (new, "new")] {
        executor.party.next::<ShutdownExecutorMessage>();
        assert!(scene.last_words(id).contains(flag));
    }
    assert!(scene.agent.log().lines().any(|line| line.contains("refused") && line.contains(flag)));
}

#[test]
fn an_agent_without_the_protocol_answers_404_and_the_status_names_the_flag() {
    let mut scene = Scene::new(&["--no-libprocess"]);
    let mut executor = scene.launch("e");
    assert_eq!(executor.register().0, 404);
    assert!(scene.last_words("e").contains("--no-libprocess"));
    assert_eq!(executor.party.unread(), [""; 0]);
}

#[test]
fn a_message_that_bypasses_a_master_which_authenticates_frameworks_is_refused() {
    let mut scene = Scene::new(&[]);
    let executor = scene.running("e");
    fs::write(scene.cluster.path("credentials"), "alice sesame").unwrap();
    let credentials = format!("--credentials={}", scene.cluster.path("credentials").display());
    scene.master.stop(Signal::KILL);
    scene.master.start(&["--authenticate_http_frameworks", &credentials]);
    let (mut scheduler, message) = (Party::new("scheduler"), executor.message_to("direct"));
    let cause = eventually("a refusal", || Some(scheduler.post(&executor.agent, &message)).filter(|own| own.0 == 403));
    assert!(cause.1.contains("through the master"), "{cause:?}");
}

#[test]
fn an_agent_with_tls_refuses_a_driver_without_and_the_status_says_so() {
    let cluster = Cluster::new();
    let settings = Authority::new(&cluster.path(""), "ca").issue("all");
    speak_tls(Some(&settings));
    let flags = testing::flags(&settings);
    let flags: Vec<_> = flags.iter().map(String::as_str).collect();
    let mut scene = Scene::with(cluster, &[&flags[..], &["--tls_require_client_cert"]].concat(), &flags);
    let mut executor = scene.launch("e");
    assert!(executor.register().1.contains("only TLS") && executor.party.unread().is_empty());
    assert!(scene.last_words("e").contains("--tls_support_downgrade"));

    // It would bypass the master's check of client certificates.
    let (path, body) = (format!("/{}", FrameworkToExecutorMessage::NAME), executor.message_to("direct").encode());
    let reply = request(&scene.agent.address, "POST", &path, &[("Libprocess-From", &executor.party.pid)], &body);
    assert!(reply.unwrap().text().contains("through the master"));
}
