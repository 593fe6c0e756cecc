//! The ACLs of an agent, and those of a master that relays its pages.

use std::{fs, net::TcpStream};

use mesolith_model::link::{PATH as LINK, PROTOCOL, READERS_REVISION};
use mesolith_wire::{link, v1};
use prost::Message;
use rustix::process::Signal;
use serde_json::{Value, json};
use tokio_tungstenite::tungstenite;

use super::{closed_agent, credentials_file, get_as, login, post_as, private_file, rule};
use crate::harness::{Cluster, Daemon, Events, Scheduler, eventually, request};

const API: &str = "/api/v1";
const EXPORTS: &str = "/executors/exported.json";
const VIEWS: [&str; 5] = ["view_frameworks", "view_executors", "view_tasks", "view_containers", "access_sandboxes"];

/// For each key, `ops` may do it to all, and `alice` to those values.
fn acls(cluster: &Cluster, name: &str, keys: &[(&str, &str, Value)]) -> String {
    let rules = |(key, field, own): &(&str, &str, Value)| {
        let all = [(json!(["ops"]), json!("ANY")), (json!(["alice"]), own.clone()), (json!("ANY"), json!("NONE"))];
        (key.to_string(), all.into_iter().map(|(who, what)| rule(who, field, what)).collect::<Value>())
    };
    format!("--acls={}", private_file(cluster, name, keys.iter().map(rules).collect::<Value>()))
}

fn by_user(keys: &[&'static str], users: &[&str]) -> Vec<(&'static str, &'static str, Value)> {
    keys.iter().map(|key| (*key, "users", json!(users))).collect()
}

/// Frameworks need no credentials there.
fn master_of_readers(cluster: &Cluster, flags: &[&str]) -> Daemon {
    let credentials = format!("--credentials={}", credentials_file(cluster));
    cluster.log_in(login("ops"));
    cluster.master(&[&[&credentials, "--authenticate_http_readonly"], flags].concat())
}

/// A framework of a user, with the task `USER-task`, which has exported a number. Also returns its container.
fn tenant(master: &Daemon, agent: &Daemon, user: &str) -> (Scheduler, Value) {
    let (mut scheduler, task) = (Scheduler::subscribe(master, json!({"user": user})), format!("{user}-task"));
    scheduler.launch(&task, "echo $MESOS_EXPORT_URL > url; exec sleep 600");
    let container = scheduler.until(&task, "TASK_RUNNING")["container_status"]["container_id"].take();
    let file = agent.sandbox(&scheduler.id, &task).join("url");
    let url: String = eventually("the URL", || Some(fs::read_to_string(&file).ok()?.strip_suffix('\n')?.into()));
    let path = url.split_once(&agent.address).unwrap().1;
    assert_eq!(request(&agent.address, "POST", path, &[], br#"{"n": 1}"#).unwrap().status, 202);
    // The rest of the agent is for the next tenant.
    let offer = scheduler.offer(1.0);
    scheduler.send("SUPPRESS", json!({}));
    scheduler.accept(&offer, json!([]));
    (scheduler, container)
}

fn call(kind: &str, arguments: Value) -> Value {
    json!({"type": kind, kind.to_lowercase(): arguments})
}

fn sandbox(scheduler: &Scheduler, task: &str) -> String {
    format!("/frameworks/{}/executors/{task}/runs/latest", scheduler.id)
}

/// Which of the users' tasks a text names.
fn named<'a>(text: &str, users: &[&'a str]) -> Vec<&'a str> {
    users.iter().copied().filter(|user| text.contains(&format!("{user}-task"))).collect()
}

const PAGES: [&str; 6] = ["/state", "/containers", "/monitor/statistics", EXPORTS, "/metrics", "/files/debug"];

#[test]
fn each_page_and_call_shows_a_principal_only_its_users_tasks() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = closed_agent(&cluster, &master, &[&acls(&cluster, "acls", &by_user(&VIEWS, &["alice"]))]);
    let users = ["alice", "carol"];
    let _tenants = users.map(|user| tenant(&master, &agent, user));
    for (principal, expected) in [("ops", &users[..]), ("alice", &["alice"]), ("bob", &[])] {
        let calls = ["GET_STATE", "GET_TASKS", "GET_EXECUTORS", "GET_CONTAINERS"];
        let answers = calls.map(|kind| (kind, post_as(principal, &agent, API, &json!({"type": kind}))));
        for (what, reply) in PAGES.map(|page| (page, get_as(principal, &agent, page))).into_iter().chain(answers) {
            assert_eq!((reply.status, &named(&reply.text(), &users)[..]), (200, expected), "{principal} {what}");
        }
        let frameworks = post_as(principal, &agent, API, &json!({"type": "GET_FRAMEWORKS"})).json();
        assert_eq!(frameworks["get_frameworks"]["frameworks"].as_array().map_or(0, Vec::len), expected.len());
    }
}

#[test]
fn roles_flags_and_logs_are_hidden_from_those_without_their_rules() {
    let cluster = Cluster::new();
    let keys = [
        ("view_roles", "roles", json!(["dev"])),
        ("view_flags", "flags", json!("NONE")),
        ("access_mesos_logs", "logs", json!("NONE")),
    ];
    let (acls, logs) = (acls(&cluster, "acls", &keys), format!("--log_dir={}", cluster.path("logs").display()));
    let master = master_of_readers(&cluster, &[&acls, &logs]);
    let agent = closed_agent(&cluster, &master, &[&acls, &logs, "--resources=cpus(dev):2;cpus(hidden):2;mem:512"]);
    let mut scheduler = Scheduler::subscribe(&master, json!({"roles": ["hidden"]}));
    let offer = scheduler.offer(1.0);
    let reservations = json!([{"type": "DYNAMIC", "role": "hidden"}]);
    let memory = json!({"name": "mem", "type": "SCALAR", "scalar": {"value": 64}, "reservations": reservations});
    scheduler.accept(&offer, json!([{"type": "RESERVE", "id": {"value": "r"}, "reserve": {"resources": [memory]}}]));
    scheduler.events.next("UPDATE_OPERATION_STATUS");

    for (principal, may) in [("ops", true), ("alice", false)] {
        let (state, status) = (get_as(principal, &agent, "/state"), if may { 200 } else { 403 });
        assert!(state.json()["reserved_resources"]["dev"].is_object());
        assert_eq!(state.json()["flags"].is_object(), may);
        let answers =
            ["GET_AGENT", "GET_OPERATIONS"].map(|kind| post_as(principal, &agent, API, &json!({"type": kind})));
        for reply in answers.into_iter().chain([state, get_as(principal, &agent, "/operations")]) {
            assert_eq!(reply.text().contains("hidden"), may, "{}", reply.text());
        }
        for (daemon, log) in [(&master, "/master/log"), (&agent, "//slave/log/")] {
            assert_eq!(get_as(principal, daemon, &format!("/files/read?path={log}")).status, status);
            assert_eq!(get_as(principal, daemon, "/files/debug").text().contains("/log"), may);
        }
        let read = call("READ_FILE", json!({"path": "/slave/log", "offset": 0}));
        assert_eq!(post_as(principal, &agent, API, &read).status, status);
    }
}

#[test]
fn the_failures_of_a_hook_are_for_those_who_may_read_the_log() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let hook = json!({"hooks": [{"name": "h", "program": ["/bin/false"], "points": ["pre_agent_launch_task"]}]});
    let modules = format!("--modules={}", private_file(&cluster, "modules", hook));
    let acls = acls(&cluster, "acls", &[("access_mesos_logs", "logs", json!("NONE"))]);
    let agent = closed_agent(&cluster, &master, &[&acls, &modules, "--hooks=h"]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch("t", "true");
    let failures = |who| get_as(who, &agent, "/hooks").json()["hooks"][0]["latest_failures"].as_array().unwrap().len();
    eventually("a failure", || (failures("ops") > 0).then_some(()));
    assert_eq!(failures("alice"), 0);
}

#[test]
fn a_sandbox_stays_its_users_under_any_spelling_after_its_end_and_after_a_restart() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let rules = acls(&cluster, "acls", &by_user(&["access_sandboxes"], &["alice"]));
    let mut agent = closed_agent(&cluster, &master, &[&rules]);
    let [(mut alice, _), (carol, _)] = ["alice", "carol"].map(|user| tenant(&master, &agent, user));
    let (own, other) = (sandbox(&alice, "alice-task"), sandbox(&carol, "carol-task"));
    let [own_folder, folder] = [(&alice, "alice-task"), (&carol, "carol-task")]
        .map(|(scheduler, task)| agent.sandbox(&scheduler.id, task).canonicalize().unwrap());
    std::os::unix::fs::symlink(&folder, own_folder.join("link")).unwrap();
    let status =
        |agent: &Daemon, who, path: &str| get_as(who, agent, &format!("/files/download?path={path}/url")).status;

    for path in [other.clone(), format!("/{other}/."), other.replace("/exec", "//exec"), folder.display().to_string()] {
        assert_eq!(["ops", "alice"].map(|who| status(&agent, who, &path)), [200, 403], "{path}");
        assert_eq!(post_as("alice", &agent, API, &call("LIST_FILES", json!({"path": path}))).status, 403);
    }
    for path in [format!("{own}/link"), format!("{own}/../../../../../..{other}"), own.replace("latest", "..")] {
        assert_eq!(status(&agent, "alice", &path), 404, "{path}");
    }
    assert!(agent.log().contains(r#"refused: the principal "alice" may not read a sandbox of the user "carol""#));

    // The next run has another user, and `latest` moves on to it.
    alice.send("KILL", json!({"task_id": {"value": "alice-task"}}));
    alice.until("alice-task", "TASK_KILLED");
    alice.send("REVIVE", json!({}));
    let ended = || agent.get("/state").json()["completed_frameworks"].get(0).cloned();
    eventually("the agent to finish with the task", ended);
    alice.launch_with("alice-task", json!({"command": {"value": "touch url", "user": "carol"}}));
    alice.until("alice-task", "TASK_FINISHED");
    let first_run = own_folder.display().to_string();
    assert_eq!([&first_run, &own].map(|path| status(&agent, "alice", path)), [200, 403]);

    agent.stop(Signal::KILL);
    agent.start(&[]);
    let has_labels = rustix::fs::setxattr(&agent.work_dir, "user.test", b"", rustix::fs::XattrFlags::empty()).is_ok();
    let paths = [&first_run, &own, &other];
    assert_eq!(paths.map(|path| status(&agent, "alice", path)), [if has_labels { 200 } else { 403 }, 403, 403]);
    assert_eq!(paths.map(|path| status(&agent, "ops", path)), [200; 3]);
}

#[test]
fn each_call_on_a_container_has_its_rule_and_each_change_is_logged() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let keys = [
        "launch_nested_containers_under_parent_with_user",
        "launch_nested_container_sessions_under_parent_with_user",
        "attach_containers_input",
        "attach_containers_output",
        "kill_nested_containers",
        "wait_nested_containers",
        "remove_nested_containers",
    ];
    let mut keys = by_user(&keys, &["alice"]);
    keys.extend([("kill_standalone_containers", "users", json!("NONE")), ("prune_images", "images", json!("NONE"))]);
    let agent = closed_agent(&cluster, &master, &[&acls(&cluster, "acls", &keys)]);
    let (_alice, task) = tenant(&master, &agent, "alice");
    let id = json!({"value": "n", "parent": task});
    let status = |who, kind: &str| {
        let command = kind.starts_with("LAUNCH").then(|| json!({"value": "sleep 600"}));
        post_as(who, &agent, API, &call(kind, json!({"container_id": id, "command": command}))).status
    };
    let input = |who| {
        let first = call("ATTACH_CONTAINER_INPUT", json!({"type": "CONTAINER_ID", "container_id": task})).to_string();
        let headers = [
            ("Authorization", &*login(who)),
            ("Content-Type", "application/recordio"),
            ("Message-Content-Type", "application/json"),
        ];
        request(&agent.address, "POST", API, &headers, format!("{}\n{first}", first.len()).as_bytes()).unwrap().status
    };
    assert_eq!(["bob", "alice"].map(input), [403, 409]);
    for kind in ["LAUNCH_NESTED_CONTAINER_SESSION", "ATTACH_CONTAINER_OUTPUT"] {
        assert_eq!(status("bob", kind), 403, "{kind}");
    }
    for form in ["NESTED_CONTAINER", "CONTAINER"] {
        for kind in ["LAUNCH", "KILL", "WAIT", "REMOVE"].map(|verb| format!("{verb}_{form}")) {
            assert_eq!(["bob", "alice"].map(|who| status(who, &kind)), [403, 200], "{kind}");
        }
    }
    for unsupported in [call("KILL_CONTAINER", json!({"container_id": task})), json!({"type": "PRUNE_IMAGES"})] {
        assert_eq!(["alice", "ops"].map(|who| post_as(who, &agent, API, &unsupported).status), [403, 501]);
    }
    for deed in ["launches", "kills", "removes"] {
        assert!(agent.log().contains(&format!(r#"the principal "alice" {deed} a nested container"#)), "{deed}");
    }
}

#[test]
fn what_a_master_relays_is_bound_by_its_acls_and_by_the_agents() {
    let cluster = Cluster::new();
    let users = ["alice", "carol", "dave"];
    let master = master_of_readers(&cluster, &[&acls(&cluster, "masters", &by_user(&VIEWS, &["alice", "carol"]))]);
    let agent = closed_agent(&cluster, &master, &[&acls(&cluster, "agents", &by_user(&VIEWS, &["alice", "dave"]))]);
    let tenants = users.map(|user| tenant(&master, &agent, user).0);
    let relay = format!("/agents/{}", agent.get("/state").json()["id"].as_str().unwrap());
    for path in PAGES.map(|page| format!("{relay}{page}")).into_iter().chain([EXPORTS.into()]) {
        let seen = ["ops", "alice", "bob"].map(|who| named(&get_as(who, &master, &path).text(), &users));
        assert_eq!(seen, [&users[..], &["alice"], &[]], "{path}");
    }
    let [own, by_agent, by_master] = [0, 1, 2].map(|at| {
        let path = sandbox(&tenants[at], &format!("{}-task", users[at]));
        get_as("alice", &master, &format!("{relay}/files/browse?path={path}"))
    });
    assert_eq!([own.status, by_agent.status, by_master.status], [200, 403, 403]);
    assert!(by_master.text().contains("the master's --acls") && !by_agent.text().contains("master"));
}

#[test]
fn a_closed_agent_gives_nothing_to_a_master_that_has_authenticated_nobody() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = closed_agent(&cluster, &master, &[]);
    let _tenant = tenant(&master, &agent, "alice");
    let path = format!("/agents/{}/state", agent.get("/state").json()["id"].as_str().unwrap());
    let refused = get_as("ops", &master, &path);
    assert!(refused.status == 403 && refused.text().contains("--authenticate_http_readonly"), "{}", refused.text());
    let exports = master.get(EXPORTS);
    assert_eq!((exports.json(), exports.header("Mesolith-Agents-Unasked")), (json!([]), Some("1")));
}

#[test]
fn an_agent_that_is_too_old_to_filter_is_not_asked_for_a_reader_with_limits() {
    let cluster = Cluster::new();
    let master = master_of_readers(&cluster, &[&acls(&cluster, "acls", &by_user(&VIEWS, &["alice"]))]);
    let register = link::Register {
        protocol: PROTOCOL,
        revision: Some(READERS_REVISION - 1),
        info: v1::AgentInfo { hostname: "old".into(), ..Default::default() },
        address: v1::Address { hostname: Some("old".into()), ip: Some("127.0.0.1".into()), port: 1 },
        ..Default::default()
    };
    let greeting = link::ToMaster { message: Some(link::to_master::Message::Register(register)) };
    let socket = TcpStream::connect(&master.address).unwrap();
    let url = format!("ws://{}{LINK}", master.address).parse().unwrap();
    let upgrade = tungstenite::ClientRequestBuilder::new(url).with_sub_protocol("mesolith");
    let (mut link, _) = tungstenite::client(upgrade, socket).unwrap();
    link.send(greeting.encode_length_delimited_to_vec().into()).unwrap();
    let id: String =
        eventually("the agent", || Some(master.get("/slaves").json()["slaves"][0]["id"].as_str()?.to_owned()));

    let refused = get_as("alice", &master, &format!("/agents/{id}/state"));
    assert!(refused.status == 403 && refused.text().contains("its version"), "{}", refused.text());
    let exports = get_as("alice", &master, EXPORTS);
    assert_eq!((exports.json(), exports.header("Mesolith-Agents-Unasked")), (json!([]), Some("1")));
}

#[test]
fn new_rules_hold_from_a_sighup_on_for_what_runs_already() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let allow = |user| acls(&cluster, "acls", &by_user(&VIEWS, &[user]));
    let agent = closed_agent(&cluster, &master, &[&allow("alice")]);
    let users = ["alice", "carol"];
    let tenants = users.map(|user| tenant(&master, &agent, user).0);
    allow("carol");
    agent.signal(Signal::HUP);
    eventually("the reload", || agent.log().contains("reloaded on SIGHUP").then_some(()));
    for page in PAGES {
        assert_eq!(named(&get_as("alice", &agent, page).text(), &users), ["carol"], "{page}");
    }
    let paths = [0, 1].map(|at| sandbox(&tenants[at], &format!("{}-task", users[at])));
    assert_eq!(paths.map(|path| get_as("alice", &agent, &format!("/files/browse?path={path}")).status), [403, 200]);
}

#[test]
fn a_provider_needs_credentials_and_its_rule_and_stays_its_principals_across_a_restart() {
    const PATH: &str = "/api/v1/resource_provider";
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let field = "resource_providers";
    let keys = [
        ("modify_resource_provider_configs", field, json!("ANY")),
        ("view_resource_providers", field, json!("NONE")),
        ("mark_resource_providers_gone", field, json!("NONE")),
    ];
    let mut agent = closed_agent(&cluster, &master, &[&acls(&cluster, "acls", &keys)]);
    let subscribe = |id: &Value| {
        call("SUBSCRIBE", json!({"resource_provider_info": {"id": id, "type": "org.test", "name": "shelf"}}))
    };
    let first = subscribe(&Value::Null);
    let anonymous = request(&agent.address, "POST", PATH, &[], first.to_string().as_bytes()).unwrap();
    assert_eq!([anonymous.status, post_as("bob", &agent, PATH, &first).status], [401, 403]);

    let alice = login("alice");
    let mut events = Events::open_with(&agent.address, PATH, &[("Authorization", &alice)], &first);
    let id = events.next("SUBSCRIBED")["provider_id"].take();
    let mut state = call("UPDATE_STATE", json!({"resource_version_uuid": {"value": "AAAAAAAAAAAAAAAAAAAAAA=="}}));
    state["resource_provider_id"] = id.clone();
    let update = |who| {
        let stream = ("Mesos-Stream-Id", events.head.header("Mesos-Stream-Id").unwrap());
        let headers = [("Authorization", &*login(who)), ("Content-Type", "application/json"), stream];
        request(&agent.address, "POST", PATH, &headers, state.to_string().as_bytes()).unwrap().status
    };
    assert_eq!(["ops", "alice"].map(update), [403, 202]);
    for page in ["/providers", "/resource_providers", "/state"] {
        assert_eq!(["ops", "alice"].map(|who| get_as(who, &agent, page).text().contains("shelf")), [true, false]);
    }

    agent.stop(Signal::KILL);
    agent.start(&[]);
    assert_eq!(post_as("ops", &agent, PATH, &subscribe(&id)).status, 403);
    Events::open_with(&agent.address, PATH, &[("Authorization", &alice)], &subscribe(&id)).next("SUBSCRIBED");
    let gone = call("MARK_RESOURCE_PROVIDER_GONE", json!({"resource_provider_id": id}));
    assert_eq!(["alice", "ops"].map(|who| post_as(who, &agent, API, &gone).status), [403, 200]);
}

#[test]
fn the_manuals_rules_for_an_agent_let_alice_read_the_task_of_web_and_run_no_other_user() {
    let section = include_str!("../../../docs/acls.md").split_once("## On an agent").unwrap().1;
    let example = section.split("```").nth(1).unwrap().strip_prefix("json").unwrap();
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = closed_agent(&cluster, &master, &[&format!("--acls={}", private_file(&cluster, "acls", example))]);
    let (web, _) = tenant(&master, &agent, "web");
    let path = format!("/files/browse?path={}", sandbox(&web, "web-task"));
    assert_eq!(["alice", "ops"].map(|who| get_as(who, &agent, &path).status), [200, 403]);
    assert_eq!(named(&get_as("alice", &agent, "/state").text(), &["web"]), ["web"]);

    let mut other = Scheduler::subscribe(&master, json!({"user": "carol"}));
    other.launch("t", "true");
    assert_eq!(other.until("t", "TASK_ERROR")["reason"], "REASON_TASK_UNAUTHORIZED");
}
