//! Exported statistics, from a task to the agent, the master and the command line.

use std::{
    fs,
    io::{BufRead, BufReader, Read, Write},
    net::{TcpListener, TcpStream},
    process::{Command, Output, Stdio},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{BINARY, Cluster, Daemon, Events, Reply, Scheduler, eventually, request};

const LIST: &str = "/executors/exported.json";
const API: &str = "/api/v1/executor";
const UNASKED: &str = "Mesolith-Agents-Unasked";
const TELL_URL: &str = "echo $MESOS_EXPORT_URL > url; exec sleep 600";

fn export_url(agent: &Daemon, scheduler: &Scheduler, id: &str) -> String {
    let file = agent.sandbox(&scheduler.id, id).join("url");
    eventually("the export URL", || Some(fs::read_to_string(&file).ok()?.strip_suffix('\n')?.into()))
}

/// Launches a command task on the only agent that has room, and returns its export URL.
fn running_task(agent: &Daemon, scheduler: &mut Scheduler, id: &str) -> String {
    scheduler.launch(id, TELL_URL);
    scheduler.until(id, "TASK_RUNNING");
    export_url(agent, scheduler, id)
}

fn post(url: &str, json: &str) -> Reply {
    let rest = url.strip_prefix("http://").unwrap();
    let (address, path) = rest.split_at(rest.find('/').unwrap());
    request(address, "POST", path, &[], json.as_bytes()).unwrap()
}

fn mesolith(words: &[&str], variables: &[(&str, &str)], input: &str) -> (Option<i32>, String, String) {
    let mut command = Command::new(BINARY);
    command.args(words).env_clear().envs(variables.iter().copied());
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    _ = child.stdin.take().unwrap().write_all(input.as_bytes());
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    (status.code(), String::from_utf8(stdout).unwrap(), String::from_utf8(stderr).unwrap())
}

fn executor_ids(list: &Reply) -> Vec<String> {
    let entries = list.json();
    let mut ids: Vec<_> =
        entries.as_array().unwrap().iter().map(|it| it["executor_id"].as_str().unwrap().into()).collect();
    ids.sort();
    ids
}

/// A call of the executor `e`.
fn call(scheduler: &Scheduler, kind: &str, payload: Value) -> Value {
    let framework = json!({"value": scheduler.id});
    json!({"type": kind, "framework_id": framework, "executor_id": {"value": "e"}, kind.to_lowercase(): payload})
}

fn on_executor() -> Value {
    json!({"executor": {"executor_id": {"value": "e"}, "command": {"value": TELL_URL}}})
}

#[test]
fn a_task_exports_with_the_command_and_the_table_shows_it_after_its_end() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let _agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch("one", &format!(r#"{BINARY} export '{{"rows": 42}}'"#));
    scheduler.launch("two", &format!(r#"printf %s '{{"\u001b[2J": [1.50]}}' | {BINARY} export -"#));
    scheduler.until("one", "TASK_FINISHED");
    scheduler.until("two", "TASK_FINISHED");

    let (code, table, _) = mesolith(&["stats"], &[("MESOS_MASTER", &master.address)], "");
    let cells = |line: &str| [1, 3, 5, 6].map(|column| line.split_whitespace().nth(column).unwrap()).join(" ");
    let rows: Vec<_> = table.lines().map(cells).collect();
    assert_eq!(rows, ["EXECUTOR STATE KEY VALUE", "one ended rows 42", r"two ended \u{1b}[2J.0 1.50"]);
    assert_eq!(code, Some(0));

    let words = ["stats", "--master", &master.address, "--task=one", "--watch"];
    let mut watch = Command::new(BINARY).args(words).env_clear().stdout(Stdio::piped()).spawn().unwrap();
    let lines: Vec<_> = BufReader::new(watch.stdout.take().unwrap()).lines().take(5).map(Result::unwrap).collect();
    assert!(lines[1].ends_with("42") && lines[2].is_empty() && lines[4].ends_with("42"), "{lines:?}");
    eventually("the watch to see that its reader has gone", || watch.try_wait().unwrap());
}

#[test]
fn the_commands_say_why_they_fail_and_never_show_the_token() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &["--executor_stats_max_size=1KB", "--logging_level=DEBUG"]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    let url = running_task(&agent, &mut scheduler, "t");
    let token = url.rsplit('/').next().unwrap();
    let fails = |words: &[&str], variable: (&str, &str), input: &str, expected: (i32, &str)| {
        let (code, _, fault) = mesolith(words, &[variable], input);
        assert!(code == Some(expected.0) && fault.contains(expected.1) && !fault.contains(token), "{code:?} {fault}");
    };
    let inside = ("MESOS_EXPORT_URL", url.as_str());
    fails(&["export", "{}"], ("MESOS_EXPORT_URL", ""), "", (2, "not running inside a task"));
    fails(&["export", "[1]"], inside, "", (1, "400 Bad Request: An export must be one JSON object"));
    fails(&["export", "--task=other", "{}"], inside, "", (1, "\"other\" is not one of"));
    fails(&["export", "-"], inside, &json!({"p": "x".repeat(9000)}).to_string(), (1, "--executor_stats_max_size"));
    fails(&["stats"], ("MESOS_MASTER", "a:b"), "", (2, "MESOS_MASTER: \"a:b\""));

    assert_eq!(post(&url, "{}").status, 202);
    let pages = ["/state", "/metrics", LIST].map(|path| agent.get(path).text() + &master.get(path).text());
    assert!(!(pages.concat() + &agent.log() + &master.log()).contains(token));

    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    let closer = std::thread::spawn(move || listener.incoming().take(2).for_each(drop));
    let url = url.replace(&agent.address, &address);
    fails(&["export", "{}"], ("MESOS_EXPORT_URL", &url), "", (1, "no whole answer from the agent"));
    fails(&["stats"], ("MESOS_MASTER", &address), "", (1, "no whole answer from the master at 127.0.0.1:"));
    closer.join().unwrap();
}

#[test]
fn an_executor_is_polled_for_its_running_tasks_and_exports_for_them() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &["--executor_stats_poll_interval=20ms"]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch_with("t", on_executor());
    let url = export_url(&agent, &scheduler, "e");
    let export = call(&scheduler, "EXPORT", json!({"json": r#"{"rows": 1}"#, "task_id": {"value": "t"}}));
    assert_eq!(agent.post(API, &export).status, 403);

    let subscribe = call(&scheduler, "SUBSCRIBE", json!({"export_on_request": true}));
    let mut events = Events::open(&agent.address, API, &subscribe);
    assert_eq!(events.next("EXPORT_STATS")["task_ids"], json!([{"value": "t"}]));
    assert_eq!(agent.post(API, &export).status, 202);
    assert_eq!(agent.get(LIST).json()[0]["tasks"]["t"]["terminated"], false);

    let uuid = "AAAAAAAAAAAAAAAAAAAAAA==";
    let status =
        json!({"task_id": {"value": "t"}, "state": "TASK_FINISHED", "source": "SOURCE_EXECUTOR", "uuid": uuid});
    agent.post(API, &call(&scheduler, "UPDATE", json!({"status": status})));
    scheduler.until("t", "TASK_FINISHED");
    events.next_where("EXPORT_STATS", |poll| poll["task_ids"][0].is_null());
    assert_eq!(post(&format!("{url}?task_id=t"), r#"{"rows": 2}"#).status, 202);
    let entry = agent.get(LIST).json()[0].take();
    let task = &entry["tasks"]["t"];
    assert_eq!(json!([entry["terminated"], task["terminated"], task["stats"]]), json!([false, true, {"rows": 2}]));
}

#[test]
fn export_urls_and_the_right_to_export_for_a_task_outlive_the_agent() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let mut agent = cluster.agent(&master, &["--executor_reregistration_timeout=1mins"]);
    let mut scheduler = Scheduler::subscribe(&master, json!({"checkpoint": true}));
    let command = running_task(&agent, &mut scheduler, "job");
    scheduler.launch_with("t", on_executor());
    let executor = export_url(&agent, &scheduler, "e");
    assert_eq!(post(&command, "{}").status, 202);

    agent.stop(Signal::KILL);
    agent.start(&[]);
    assert_eq!(agent.get(LIST).json(), json!([]));
    assert_eq!([post(&command, "{}").status, post(&format!("{executor}?task_id=t"), "{}").status], [202, 202]);
    assert_eq!(executor_ids(&master.get(LIST)), ["e", "job"]);
}

#[test]
fn the_master_passes_on_long_lists_and_counts_the_agents_that_it_cannot_ask() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    assert_eq!(master.get(LIST).json(), json!([]));
    let mut scheduler = Scheduler::subscribe(&master, json!({"checkpoint": true}));
    let document = format!("{{\"z\": 1.50, \"a\": \"{}\"}}", "x".repeat(200_000));
    let [mut first, second] = [["a", "b", "c"], ["d", "e", "f"]].map(|ids| {
        let agent = cluster.agent(&master, &["--resources=cpus:2;mem:1024"]);
        for id in ids {
            assert_eq!(post(&running_task(&agent, &mut scheduler, id), &document).status, 202);
        }
        agent
    });
    let all = master.get(LIST);
    assert_eq!((executor_ids(&all).concat(), all.header(UNASKED)), ("abcdef".into(), Some("0")));
    assert_eq!(all.text().matches(&document).count(), 6);
    assert_eq!(executor_ids(&master.get(&format!("{LIST}?task_id=e"))), ["e"]);
    assert_eq!([master.get(&format!("{LIST}?task=e")).status, master.get("/link/channels/guess").status], [400, 410]);

    second.signal(Signal::STOP);
    let some = master.get(LIST);
    second.signal(Signal::CONT);
    assert_eq!((executor_ids(&some).concat(), some.header(UNASKED)), ("abc".into(), Some("1")));

    first.stop(Signal::KILL);
    let (code, table, fault) = mesolith(&["stats", "--master", &master.address], &[], "");
    assert_eq!((code, table.lines().count()), (Some(1), 7));
    assert!(fault.contains("could not ask 1 of its agents"), "{fault}");
}

#[test]
fn an_agent_that_fails_after_it_was_counted_cuts_the_response_off() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let mut agent = cluster.agent(&master, &["--executor_stats_max_size=8MB"]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    // More than the master and the sockets hold for a reader that does not read.
    let document = format!("{{\"a\":\"{}\"}}", "x".repeat(6 << 20));
    for id in ["a", "b", "c", "d", "e", "f", "g"] {
        assert_eq!(post(&running_task(&agent, &mut scheduler, id), &document).status, 202);
    }
    let mut reader = TcpStream::connect(&master.address).unwrap();
    write!(reader, "GET {LIST} HTTP/1.1\r\nHost: master\r\nConnection: close\r\n\r\n").unwrap();
    reader.peek(&mut [0]).unwrap();
    agent.stop(Signal::KILL);

    let mut response = Vec::new();
    _ = reader.read_to_end(&mut response);
    assert!(response.starts_with(b"HTTP/1.1 200") && !response.ends_with(b"\r\n0\r\n\r\n"));
    assert!(master.log().contains("cut off a reader"));
}
