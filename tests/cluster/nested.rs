//! Nested containers.

use std::fs;

use mesolith_wire::{
    Encoding, recordio,
    v1::agent::{Call, ProcessIo, process_io::data::Type},
};
use rustix::process::Signal;
use serde_json::{Value, json};

use crate::{
    groups::{UNTIL_TOLD, launch_group},
    harness::{Cluster, Daemon, Events, Reply, Scheduler, eventually, is_alive, read_pid, request, wait_gone},
};

const RECORDIO: &str = "application/recordio";

/// An agent on which the command task `t` runs.
struct Site {
    scheduler: Scheduler,
    agent: Daemon,
    _master: Daemon,
    _cluster: Cluster,
    task: Value,
}

impl Site {
    fn new() -> Self {
        let cluster = Cluster::new();
        let master = cluster.master(&[]);
        let agent = cluster.agent(&master, &[]);
        let mut scheduler = Scheduler::subscribe(&master, json!({"checkpoint": true}));
        scheduler.launch("t", UNTIL_TOLD);
        let task = scheduler.until("t", "TASK_RUNNING")["container_status"]["container_id"].take();
        Self { scheduler, agent, _master: master, _cluster: cluster, task }
    }

    fn id(&self, name: &str) -> Value {
        json!({"value": name, "parent": self.task})
    }

    fn call(&self, kind: &str, arguments: Value) -> Reply {
        self.agent.post("/api/v1", &call(kind, arguments))
    }

    fn on(&self, kind: &str, id: &Value) -> Reply {
        self.call(kind, json!({"container_id": id}))
    }

    fn launch(&self, id: &Value, script: &str) -> Reply {
        self.call("LAUNCH_NESTED_CONTAINER", json!({"container_id": id, "command": {"value": script}}))
    }

    fn exit_status(&self, id: &Value) -> Value {
        self.on("WAIT_CONTAINER", id).json()["wait_container"]["exit_status"].take()
    }

    fn stream(&self, kind: &str, arguments: Value) -> Events {
        Events::open(&self.agent.address, "/api/v1", &call(kind, arguments))
    }

    /// Attaches to a container's input, and sends these ProcessIO messages.
    fn input(&self, id: &Value, encoding: Encoding, messages: &[Value]) -> Reply {
        let rest = messages.iter().map(|own| json!({"type": "PROCESS_IO", "process_io": own}));
        let calls = [json!({"type": "CONTAINER_ID", "container_id": id})].into_iter().chain(rest);
        let body = calls.flat_map(|own| recordio::frame(&encode(encoding, &call("ATTACH_CONTAINER_INPUT", own))));
        let headers = [("Content-Type", RECORDIO), ("Message-Content-Type", encoding.media_type())];
        request(&self.agent.address, "POST", "/api/v1", &headers, &body.collect::<Vec<_>>()).unwrap()
    }
}

fn call(kind: &str, arguments: Value) -> Value {
    json!({"type": kind, kind.to_lowercase(): arguments})
}

fn encode(encoding: Encoding, call: &Value) -> Vec<u8> {
    encoding.encode(&Encoding::Json.decode::<Call>(call.to_string().as_bytes()).unwrap().message)
}

fn stdin(base64: &str) -> Value {
    json!({"type": "DATA", "data": {"type": "STDIN", "data": base64}})
}

/// Reads output until it holds a text.
#[track_caller]
fn expect(stream: &mut Events, wanted: &str) {
    let mut text = String::new();
    while !text.contains(wanted) {
        let record = stream.read().unwrap_or_else(|| panic!("the output has ended with {text:?}"));
        let message = Encoding::Json.decode::<ProcessIo>(record.to_string().as_bytes()).unwrap().message;
        text += &String::from_utf8_lossy(message.data.unwrap_or_default().data());
    }
}

#[test]
fn a_nested_container_has_its_own_sandbox_outlives_the_agent_and_is_awaited_and_removed() {
    let mut site = Site::new();
    let (id, sandbox) = (site.id("n"), site.agent.sandbox(&site.scheduler.id, "t").join("containers/n"));
    assert_eq!([(); 2].map(|()| site.launch(&id, UNTIL_TOLD).status), [200, 202]);
    let (inner, pid) = (json!({"value": "n", "parent": id}), read_pid(&sandbox.join("pid")));
    assert_eq!(site.launch(&inner, UNTIL_TOLD).status, 200);
    let inner_pid = read_pid(&sandbox.join("containers/n/pid"));

    site.agent.stop(Signal::KILL);
    site.agent.start(&[]);
    assert_eq!((is_alive(pid), site.on("REMOVE_NESTED_CONTAINER", &id).status), (true, 409));
    fs::write(sandbox.join("code"), "3").unwrap();
    assert_eq!(site.on("WAIT_NESTED_CONTAINER", &id).json()["wait_nested_container"]["exit_status"], 3 << 8);
    wait_gone(inner_pid);

    site.agent.stop(Signal::KILL);
    site.agent.start(&[]);
    assert_eq!((site.exit_status(&id), site.on("KILL_CONTAINER", &id).status), (json!(3 << 8), 404));
    assert_eq!((site.on("REMOVE_CONTAINER", &id).status, sandbox.exists()), (200, false));
    assert_eq!(site.on("WAIT_CONTAINER", &id).status, 404);
}

#[test]
fn a_nested_container_gets_the_signal_that_is_asked_for_and_ends_with_its_task() {
    let mut site = Site::new();
    launch_group(&mut site.scheduler, &[("member", UNTIL_TOLD)]);
    site.task = site.scheduler.until("member", "TASK_RUNNING")["container_status"]["container_id"].take();
    for (name, signal, status) in [("first", Value::Null, 9), ("second", json!(10), 10)] {
        assert_eq!(site.launch(&site.id(name), "exec sleep 600").status, 200);
        assert_eq!(
            site.call("KILL_NESTED_CONTAINER", json!({"container_id": site.id(name), "signal": signal})).status,
            200
        );
        assert_eq!(site.exit_status(&site.id(name)), status);
    }
    site.launch(&site.id("last"), UNTIL_TOLD);
    let pid = read_pid(&site.agent.sandbox(&site.scheduler.id, "pod").join("tasks/member/containers/last/pid"));
    site.scheduler.send("KILL", json!({"task_id": {"value": "member"}}));
    site.scheduler.until("member", "TASK_KILLED");
    wait_gone(pid);
}

#[test]
fn a_session_streams_both_outputs_in_the_encoding_that_is_asked_for() {
    let site = Site::new();
    for (name, encoding) in [("json", Encoding::Json), ("protobuf", Encoding::Protobuf)] {
        let command = json!({"value": "head -c 3000000 /dev/zero; echo done > /dev/stderr; exit 5"});
        let body = call("LAUNCH_NESTED_CONTAINER_SESSION", json!({"container_id": site.id(name), "command": command}));
        let media = encoding.media_type();
        let headers = [("Content-Type", media), ("Accept", RECORDIO), ("Message-Accept", media)];
        let reply = request(&site.agent.address, "POST", "/api/v1", &headers, &encode(encoding, &body)).unwrap();
        assert_eq!((reply.header("Content-Type"), reply.header("Message-Content-Type")), (Some(RECORDIO), Some(media)));

        let (mut decoder, mut stdout, mut stderr) = (recordio::Decoder::new(1 << 20), Vec::new(), Vec::new());
        decoder.push(&reply.body);
        while let Some(record) = decoder.next_record().unwrap() {
            let data = encoding.decode::<ProcessIo>(&record).unwrap().message.data.unwrap_or_default();
            if data.r#type() == Type::Stdout { &mut stdout } else { &mut stderr }.extend_from_slice(data.data());
        }
        assert_eq!(
            (stdout.len(), &stderr[..], site.exit_status(&site.id(name))),
            (3_000_000, &b"done\n"[..], json!(5 << 8))
        );
    }
}

#[test]
fn a_session_takes_input_until_its_end_and_is_killed_when_its_caller_leaves() {
    let site = Site::new();
    let (id, command) = (site.id("s"), json!({"value": "cat; echo ended; exec sleep 600"}));
    let mut output = site.stream("LAUNCH_NESTED_CONTAINER_SESSION", json!({"container_id": id, "command": command}));
    let mut second = site.stream("ATTACH_CONTAINER_OUTPUT", json!({"container_id": id}));
    let heartbeat = json!({"type": "CONTROL", "control": {"type": "HEARTBEAT"}});
    assert_eq!(site.input(&id, Encoding::Json, &[heartbeat, stdin("aGkK")]).status, 200);
    assert_eq!(site.input(&id, Encoding::Protobuf, &[stdin("")]).status, 200);
    [&mut output, &mut second].into_iter().for_each(|own| expect(own, "hi\nended\n"));
    assert_eq!(site.input(&id, Encoding::Json, &[stdin("aGkK")]).status, 400);

    drop(output);
    assert_eq!((site.exit_status(&id), second.read()), (json!(9), None));
    let consoles = site.agent.work_dir.join("meta/consoles");
    eventually("the pipes to go", || (fs::read_dir(&consoles).unwrap().count() == 0).then_some(()));
}

#[test]
fn a_terminal_has_a_size_that_can_be_changed_and_keeps_output_for_a_late_reader() {
    let site = Site::new();
    let size = |rows| json!({"window_size": {"rows": rows, "columns": 90}});
    let (id, container) = (site.id("s"), json!({"type": "MESOS", "tty_info": size(10)}));
    let command = json!({"value": "stty size; read line; stty size"});
    let launch = json!({"container_id": id, "command": command, "container": container});
    assert_eq!(site.call("LAUNCH_CONTAINER", launch).status, 200);
    let mut output = site.stream("ATTACH_CONTAINER_OUTPUT", json!({"container_id": id}));
    expect(&mut output, "10 90");
    let resize = json!({"type": "CONTROL", "control": {"type": "TTY_INFO", "tty_info": size(20)}});
    assert_eq!(site.input(&id, Encoding::Protobuf, &[resize, stdin("Cg==")]).status, 200);
    expect(&mut output, "20 90");
}

#[test]
fn the_output_of_a_task_is_followed_until_its_end() {
    let mut site = Site::new();
    site.scheduler.launch("late", "until [ -e go ]; do sleep 0.05; done; echo last words");
    let id = site.scheduler.until("late", "TASK_RUNNING")["container_status"]["container_id"].take();
    let mut output = site.stream("ATTACH_CONTAINER_OUTPUT", json!({"container_id": id}));
    fs::write(site.agent.sandbox(&site.scheduler.id, "late").join("go"), "").unwrap();
    expect(&mut output, "last words");
    assert_eq!(output.read(), None);
}

#[test]
fn a_call_that_cannot_be_carried_out_says_why() {
    let site = Site::new();
    let (stranger, missing) =
        (json!({"value": "n", "parent": {"value": "x"}}), json!({"shell": false, "value": "/no"}));
    let deep = (0..8).fold(site.task.clone(), |parent, _| json!({"value": "n", "parent": parent}));
    let streamed = |headers: &[(&str, &str)], body: &[u8]| {
        request(&site.agent.address, "POST", "/api/v1", &[&[("Content-Type", RECORDIO)], headers].concat(), body)
            .unwrap()
    };
    let json = [("Message-Content-Type", "application/json")];
    let cases = [
        (site.on("LAUNCH_CONTAINER", &json!({"value": "n"})), 501, "standalone containers are not supported"),
        (site.on("WAIT_NESTED_CONTAINER", &site.task), 400, "'parent' is missing"),
        (site.call("KILL_CONTAINER", Value::Null), 400, "needs the field 'kill_container'"),
        (site.launch(&stranger, "true"), 400, "The parent container x cannot be found"),
        (site.launch(&site.id("a.b"), "true"), 400, "period"),
        (site.launch(&site.id("../up"), "true"), 400, "slash"),
        (site.launch(&deep, "true"), 400, "at most 8 deep"),
        (site.on("LAUNCH_CONTAINER", &site.id("n")), 400, "command: 'value' is missing"),
        (site.call("LAUNCH_CONTAINER", json!({"container_id": site.id("n"), "command": missing})), 400, "/no"),
        (site.launch(&site.id("n"), "true"), 409, "remove it"),
        (site.call("KILL_CONTAINER", json!({"container_id": site.id("n"), "signal": 99})), 400, "from 1 to 64"),
        (site.on("ATTACH_CONTAINER_OUTPUT", &stranger), 404, "x.n cannot be found"),
        (site.on("ATTACH_CONTAINER_INPUT", &site.task), 415, RECORDIO),
        (site.input(&site.task, Encoding::Json, &[]), 409, "has no input"),
        (streamed(&[], b""), 400, "Message-Content-Type"),
        (streamed(&json, b"x"), 400, "a record's length"),
        (streamed(&json, b"99999999999\n"), 413, "over the limit"),
        (streamed(&json, &recordio::frame(br#"{"type": "GET_HEALTH"}"#)), 415, "Only ATTACH_CONTAINER_INPUT"),
    ];
    for (reply, status, words) in cases {
        assert!(reply.status == status && reply.text().contains(words), "{words}: {} {}", reply.status, reply.text());
    }
}
