//! The gate before every route.

use mesolith_access::Action;
use rustix::process::Signal;
use serde_json::json;

use super::*;
use crate::harness::{BINARY, Scheduler, eventually};

/// The routes that need no credentials. One that joins them must be added here, by someone who has thought about it.
const OPEN: [&str; 13] = [
    "/health",
    "/leading",
    "/version",
    "/help",
    "/redirect",
    "/ui",
    "/ui/{name}",
    // These answer 501.
    "/__processes__",
    "/containerizer/debug",
    "/memory-profiler/{action}",
    "/profiler/{action}",
    "/registrar(1)/registry",
    "/system/stats.json",
];
/// The routes whose paths hold a secret, and that of the v0 protocol, which has its own proof.
const BY_SECRET: [&str; 3] = ["/mesos.{message}", "/link/channels/{ticket}", "/executors/export/{container}/{token}"];

struct Route {
    pattern: String,
    method: String,
    who: String,
}

impl Route {
    fn all(daemon: &Daemon) -> Vec<Self> {
        let (help, mut all) = (daemon.get("/help.json").json(), Vec::new());
        for row in help["routes"].as_array().unwrap() {
            let text = |value: &Value| value.as_str().unwrap().to_owned();
            let route = |method| Self { pattern: text(&row["path"]), method: text(method), who: text(&row["who"]) };
            all.extend(row["methods"].as_array().unwrap().iter().map(route));
        }
        assert!(all.len() > 20);
        all
    }

    fn path(&self) -> String {
        self.pattern.split('/').map(|own| if own.starts_with('{') { "x" } else { own }).collect::<Vec<_>>().join("/")
    }

    fn ask(&self, daemon: &Daemon, path: &str, headers: &[(&str, &str)]) -> Reply {
        request(&daemon.address, &self.method, path, headers, b"").unwrap()
    }
}

fn closed_cluster(cluster: &Cluster, flags: &[&str]) -> [Daemon; 2] {
    let master = closed_master(cluster, &[flags, &["--authenticate_agents"]].concat());
    let credential = format!("--credential={}", private_file(cluster, "node", format!("node {}", secret("node"))));
    let own = [&credential, "--authenticate_http_executors", "--authenticate_resource_providers"];
    let agent = closed_agent(cluster, &master, &[flags, &own].concat());
    [master, agent]
}

#[test]
fn every_route_turns_away_a_caller_with_no_credentials_or_wrong_ones() {
    let cluster = Cluster::new();
    let [guess, stranger] =
        [("ops", "guess"), ("stranger", "")].map(|(who, key)| Credential::new(who, key).unwrap().to_basic());
    for (daemon, prefix) in closed_cluster(&cluster, &[]).iter().zip(["/master", "/slave(1)"]) {
        for route in Route::all(daemon) {
            let (pattern, path) = (route.pattern.as_str(), route.path());
            assert_eq!(route.who == "anyone", OPEN.contains(&pattern), "{pattern}");
            assert_eq!(route.who == "holder", BY_SECRET.contains(&pattern), "{pattern}");
            if route.who == "holder" {
                assert!((400..500).contains(&route.ask(daemon, &path, &[]).status), "{pattern}");
            }
            if route.who == "holder" || route.who == "anyone" {
                continue;
            }
            for login in [None, Some(&*guess), Some(&stranger), Some("Bearer a.b.c"), Some("Basic")] {
                let reply = route.ask(daemon, &path, login.map(|own| ("Authorization", own)).as_slice());
                assert!(reply.status == 401 && reply.header("Www-Authenticate").is_some(), "{pattern}: {reply:?}");
            }
            let (rest, last) = path.split_at(path.len() - 1);
            let escaped = format!("{rest}%{:02X}", last.as_bytes()[0]);
            for other in [format!("{prefix}{path}/"), format!("{path}.json"), format!("/{path}"), escaped] {
                assert!([400, 401, 404].contains(&route.ask(daemon, &other, &[]).status), "{other}");
            }
        }
        let log = daemon.log();
        assert!(log.contains("does not accept these credentials") && log.contains("principal=\"ops\""), "{log}");
        assert!(!["hush", "guess", "stranger"].iter().any(|word| log.contains(word)), "{log}");
    }
}

#[test]
fn every_route_turns_away_a_page_from_elsewhere_even_on_an_open_cluster() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    for daemon in [&master, &cluster.agent(&master, &[])] {
        for route in Route::all(daemon) {
            for header in [("Origin", "http://elsewhere.test"), ("Sec-Fetch-Site", "cross-site")] {
                assert_eq!(route.ask(daemon, &route.path(), &[header]).status, 403, "{}", route.pattern);
            }
        }
        for path in ["/state?jsonp=steal", "/state?%6Asonp=steal", "/logging/toggle?level=3&duration=1mins"] {
            let ask = |headers: &[_]| request(&daemon.address, "GET", path, headers, b"").unwrap().status;
            assert_eq!((ask(&[("User-Agent", "Mozilla/5.0")]), ask(&[])), (403, 200), "{path}");
        }
    }
}

#[test]
fn a_page_of_an_allowed_origin_may_ask_first_and_then_read_with_credentials() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &["--allowed_origins=https://board.test"]);
    let (origin, ops) = (("Origin", "https://board.test"), login("ops"));
    for (method, headers, status) in
        [("OPTIONS", &[origin][..], 204), ("GET", &[origin], 401), ("GET", &[origin, ("Authorization", &ops)], 200)]
    {
        let reply = request(&master.address, method, "/state", headers, b"").unwrap();
        assert_eq!((reply.status, reply.header("Access-Control-Allow-Origin")), (status, Some(origin.1)));
    }
}

#[test]
fn sighup_puts_new_credentials_and_acls_in_force_unless_a_file_is_bad() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &[&format!("--acls={}", private_file(&cluster, "acls", "{}"))]);
    let statuses = || ["ops", "alice", "bob"].map(|principal| get_as(principal, &master, "/flags").status);
    let reload = |outcome: &str| {
        master.signal(Signal::HUP);
        eventually("the reload", || master.log().contains(outcome).then_some(()));
    };
    private_file(&cluster, "credentials", "\u{feff}ops hush:ops \r\n\r\nalice hush:alice\r\n");
    private_file(&cluster, "acls", r#"{"view_flag": []}"#);
    reload("the old settings stay in force: --acls");
    assert_eq!(statuses(), [200; 3]);
    private_file(&cluster, "acls", json!({"view_flags": [rule(json!(["alice"]), "flags", json!("NONE"))]}));
    reload("reloaded on SIGHUP");
    assert_eq!(statuses(), [200, 403, 401]);
    assert!(!master.get("/flags").text().contains("hush"));
}

/// ACLs that allow all to `ops` and `node`, and nothing to the others.
fn only_ops() -> String {
    let mut acls = json!({"permissive": false});
    for action in Action::ALL {
        acls[action.key()] = json!([rule(json!(["ops", "node"]), action.field(), json!("ANY"))]);
    }
    format!("--acls={acls}")
}

/// A valid request to each route that does not just read. One that is missing here fails the walk.
fn change(route: &Route, framework: &str, agent: &str) -> String {
    let reserved = |name| {
        json!({"name": name, "type": "SCALAR", "scalar": {"value": 1},
            "reservations": [{"type": "DYNAMIC", "role": "r", "principal": "bob"}]})
    };
    let mut volume = reserved("disk");
    volume["disk"] =
        json!({"persistence": {"id": "v", "principal": "bob"}, "volume": {"mode": "RW", "container_path": "v"}});
    let machines = json!([{"hostname": "h"}]);
    let body = match route.pattern.as_str() {
        "/teardown" | "/tasks/kill" => return format!("frameworkId={framework}&taskId=private"),
        "/reserve" | "/unreserve" => return format!("slaveId={agent}&resources=[{}]", reserved("cpus")),
        "/create-volumes" | "/destroy-volumes" => return format!("slaveId={agent}&volumes=[{volume}]"),
        "/logging/toggle" => return "level=3&duration=1mins".into(),
        "/quota/{role}" => return String::new(),
        "/quota" => json!({"role": "r", "guarantee": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}}]}),
        "/weights" => json!([{"role": "r", "weight": 2}]),
        "/machine/down" | "/machine/up" => machines,
        "/maintenance/schedule" => {
            json!({"windows": [{"machine_ids": machines, "unavailability": {"start": {"nanoseconds": 1}}}]})
        }
        "/api/v1" | "/api/v1/operator" => {
            json!({"type": "SET_LOGGING_LEVEL", "set_logging_level": {"level": 3, "duration": {"nanoseconds": 1}}})
        }
        "/api/v1/scheduler" => {
            json!({"type": "SUBSCRIBE", "subscribe": {"framework_info": {"user": "u", "name": "n"}}})
        }
        "/api/v1/resource_provider" => {
            json!({"type": "SUBSCRIBE", "subscribe": {"resource_provider_info": {"type": "t", "name": "n"}}})
        }
        "/api/v1/executor" => json!({}),
        other => panic!("the walk has no request for {other}"),
    };
    body.to_string()
}

#[test]
fn no_route_shows_or_changes_anything_for_a_principal_without_rights() {
    let cluster = Cluster::new();
    let [master, agent] = closed_cluster(&cluster, &[&only_ops()]);
    let roles = json!({"name": "private", "roles": ["private"]});
    let mut framework = Scheduler::subscribe_as(Some(login("ops")), &master, roles);
    framework.launch("private", &format!(r#"echo private; {BINARY} export '{{"private": 1}}'; sleep 600"#));
    let agent_id = framework.until("private", "TASK_RUNNING")["agent_id"]["value"].as_str().unwrap().to_owned();
    eventually("the export", || master.get("/executors/exported.json").text().contains("\"private\":").then_some(()));
    let quota = json!({"role": "x", "guarantee": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}}]});
    assert_eq!(master.post("/quota", &quota).status, 200);

    let sandbox = agent.sandbox(&framework.id, "private").display().to_string();
    let queries = [
        String::new(),
        format!("?framework_id={}", framework.id),
        format!("?path={sandbox}"),
        format!("?path={sandbox}/stdout&offset=0"),
    ];
    let mut telling = 0;
    let mut read = |daemon: &Daemon, path: &str| {
        for target in queries.iter().map(|query| format!("{path}{query}")) {
            let bobs = get_as("bob", daemon, &target);
            // A refusal may repeat the path that was asked for.
            assert!(bobs.status >= 400 || !bobs.text().contains("private"), "{target}: {}", bobs.text());
            let all = daemon.get(&target);
            if all.status == 200 && (all.text().contains("private") || path.contains("/files/")) {
                assert!(bobs.status == 403 || bobs.text() != all.text(), "{target}: {}", bobs.text());
                telling += 1;
            }
        }
    };
    let bob = login("bob");
    for daemon in [&master, &agent] {
        for route in Route::all(daemon).iter().filter(|route| !["anyone", "holder"].contains(&&*route.who)) {
            if route.method == "GET" {
                read(daemon, &route.path());
                if daemon.address == agent.address {
                    read(&master, &format!("/agents/{agent_id}{}", route.path()));
                }
                continue;
            }
            let body = change(route, &framework.id, &agent_id);
            let kind = if body.starts_with(['{', '[']) { "json" } else { "x-www-form-urlencoded" };
            let headers = [("Authorization", &*bob), ("Content-Type", &format!("application/{kind}"))];
            let reply = request(&daemon.address, &route.method, &route.path(), &headers, body.as_bytes()).unwrap();
            let is_refused = match route.pattern.as_str() {
                "/api/v1/scheduler" => reply.text().contains("\"ERROR\""),
                "/api/v1/executor" => reply.status == 401,
                _ => reply.status == 403,
            };
            assert!(is_refused, "{} {}: {} {}", route.method, route.pattern, reply.status, reply.text());
        }
        assert!(daemon.log().contains("principal=\"bob\""));
    }
    assert!(telling > 40, "only {telling} pages had anything to hide");
    assert_eq!(master.metric("master/tasks_running"), 1.0);
}
