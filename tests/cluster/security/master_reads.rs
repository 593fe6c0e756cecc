//! What each principal sees of a master.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{
    closed_master, get_as, login,
    master::{call_as, framework_of, reserved},
    private_file, rule, secret,
};
use crate::harness::{Cluster, Daemon, Events, Scheduler, eventually};

const VIEWS: [&str; 3] = ["view_frameworks", "view_tasks", "view_executors"];

/// Rules by which bob sees only what has these names, and all others see everything.
fn bob_sees(field: &str, names: &[&str]) -> Value {
    json!([rule(json!(["bob"]), field, json!(names)), rule(json!(["bob"]), field, json!("NONE"))])
}

fn watch(principal: &str, master: &Daemon) -> Events {
    Events::open_as(Some(&login(principal)), &master.address, "/api/v1", &json!({"type": "SUBSCRIBE"}))
}

/// The events up to the first that holds `marker`.
fn read_until(events: &mut Events, marker: &str) -> String {
    let mut text = String::new();
    while !text.contains(marker) {
        text += &events.read().expect("the stream has ended").to_string();
    }
    text
}

/// A framework whose user and role are called `name`. It has a task, one of the user `secret` on an executor of that
/// user, a reservation, and an operation that it has not acknowledged.
fn tenant(master: &Daemon, name: &str) -> Scheduler {
    let mut own = framework_of("alice", master, json!({"user": name, "name": format!("{name}-app"), "roles": [name]}));
    let offer = own.offer(1.0);
    let reserve = json!({"resources": [reserved("cpus", 0.25, name, "alice")]});
    own.accept(&offer, json!([{"type": "RESERVE", "id": {"value": format!("{name}-op")}, "reserve": reserve}]));
    own.events.next("UPDATE_OPERATION_STATUS");
    let command = json!({"value": "sleep 600", "user": "secret"});
    let executor = json!({"executor_id": {"value": "secret-executor"}, "command": command});
    own.launch_with("secret-errand", json!({"executor": executor}));
    own.launch(&format!("{name}-task"), "sleep 600");
    own.until(&format!("{name}-task"), "TASK_RUNNING");
    own
}

#[test]
fn no_read_tells_of_a_framework_task_executor_or_role_that_is_hidden() {
    let cluster = Cluster::new();
    let mut acls = json!({"view_flags": [rule(json!(["bob"]), "flags", json!("NONE"))]});
    VIEWS.into_iter().for_each(|key| acls[key] = bob_sees("users", &["shown"]));
    ["view_roles", "get_quotas"].into_iter().for_each(|key| acls[key] = bob_sees("roles", &["shown", "shown-too"]));
    let master = closed_master(&cluster, &[&format!("--acls={acls}"), "--offer_contention_timeout=0secs"]);
    let mut streams = ["bob", "ops"].map(|principal| watch(principal, &master));
    let resources = "--resources=cpus:4;mem:512;mem(secret):64;mem(shown):64";
    let _agent = cluster.agent(&master, &["--no-switch_user", "--executor_registration_timeout=10mins", resources]);
    for role in ["shown", "secret"] {
        let limits = json!({"quota_configs": [{"role": role, "limits": {"cpus": {"value": 9}}}]});
        assert_eq!(call_as("ops", &master, "UPDATE_QUOTA", limits).status, 200);
        assert_eq!(
            call_as("ops", &master, "UPDATE_WEIGHTS", json!({"weight_infos": [{"role": role, "weight": 2}]})).status,
            200
        );
    }

    let ended = framework_of("alice", &master, json!({"user": "secret", "name": "secret-ended", "roles": []}));
    ended.send("TEARDOWN", Value::Null);
    let mut shown = tenant(&master, "shown");
    let rest = shown.offer(2.0);
    shown.send("SUPPRESS", Value::Null);
    shown.send("DECLINE", json!({"offer_ids": [rest["id"]]}));
    let mut hidden = tenant(&master, "secret");
    hidden.offer(1.75);
    let _waiting = framework_of("alice", &master, json!({"user": "shown", "name": "waiting", "roles": ["shown-too"]}));

    #[track_caller]
    fn compare(what: &str, [bobs, all]: [String; 2], hidden: &str) {
        let tells = |text: &str| text.contains("secret") || text.contains(hidden);
        assert!(tells(&all), "{what} has nothing to hide: {all}");
        assert!(bobs.contains("shown") && !tells(&bobs), "{what}: {bobs}");
    }
    let pages =
        ["state", "state-summary", "slaves", "frameworks", "tasks", "roles", "reservations", "weights", "quota"];
    for page in pages.into_iter().chain(["metrics", "metrics/snapshot"]) {
        compare(page, ["bob", "ops"].map(|own| get_as(own, &master, &format!("/{page}")).text()), &hidden.id);
    }
    for kind in ["STATE", "AGENTS", "FRAMEWORKS", "TASKS", "OPERATIONS", "ROLES", "WEIGHTS", "QUOTA", "METRICS"] {
        compare(
            kind,
            ["bob", "ops"].map(|own| call_as(own, &master, &format!("GET_{kind}"), Value::Null).text()),
            &hidden.id,
        );
    }
    let explain = |principal, query: &str| get_as(principal, &master, &format!("/explain?framework_id={query}"));
    compare("explain", ["bob", "ops"].map(|own| explain(own, "waiting").text()), &hidden.id);
    assert_eq!(
        ["secret-app", &hidden.id, "shown-app&role=secret"].map(|own| explain("bob", own).status),
        [404, 404, 403]
    );
    let executors = |principal| call_as(principal, &master, "GET_EXECUTORS", Value::Null).text();
    assert!(executors("ops").contains("secret-executor") && !executors("bob").contains("secret"));
    compare("SUBSCRIBED", ["bob", "ops"].map(|own| watch(own, &master).next("SUBSCRIBED").to_string()), &hidden.id);

    hidden.send("TEARDOWN", Value::Null);
    let _last = framework_of("alice", &master, json!({"user": "shown", "name": "the-last", "roles": []}));
    compare("the events", streams.each_mut().map(|events| read_until(events, "the-last")), &hidden.id);

    let (bobs, all) = (get_as("bob", &master, "/state").json(), master.get("/state").json());
    assert!(bobs.get("flags").is_none() && all.get("flags").is_some());
    assert_eq!(bobs["slaves"][0]["resources"], all["slaves"][0]["resources"]);
    assert_eq!(["bob", "ops"].map(|principal| get_as(principal, &master, "/hooks").status), [403, 200]);
}

#[test]
fn maintenance_is_empty_for_those_who_may_not_see_it_and_names_no_hidden_framework() {
    let cluster = Cluster::new();
    let closed = json!([rule(json!(["alice"]), "machines", json!("NONE"))]);
    let acls = json!({"get_maintenance_schedules": closed, "get_maintenance_statuses": closed, "view_frameworks": bob_sees("users", &["shown"])});
    let master = closed_master(&cluster, &[&format!("--acls={acls}")]);
    let _agent = cluster.agent(&master, &[]);
    let mut framework = framework_of("alice", &master, json!({}));
    framework.launch("t", "sleep 600");
    let window = json!({"machine_ids": [{"hostname": "localhost", "ip": "127.0.0.1"}], "unavailability": {"start": {"nanoseconds": 1}}});
    assert_eq!(master.post("/maintenance/schedule", &json!({"windows": [window]})).status, 200);
    framework.events.next("INVERSE_OFFERS");

    for (principal, has_machine, has_framework) in [("ops", true, true), ("bob", true, false), ("alice", false, false)]
    {
        for kind in ["schedule", "status"] {
            let call = call_as(principal, &master, &format!("GET_MAINTENANCE_{}", kind.to_uppercase()), Value::Null);
            for text in
                [get_as(principal, &master, &format!("/maintenance/{kind}")), call].map(|own| own.json().to_string())
            {
                let found = (text.contains("localhost"), text.contains(&framework.id));
                assert_eq!(found, (has_machine, has_framework && kind == "status"), "{principal}: {text}");
            }
        }
    }
}

#[test]
fn a_subscriber_follows_reloaded_rules_and_ends_with_its_credential() {
    let cluster = Cluster::new();
    let master = closed_master(&cluster, &[&format!("--acls=file://{}", private_file(&cluster, "acls", "{}"))]);
    let [mut bobs, mut alices, mut nodes] = ["bob", "alice", "node"].map(|principal| watch(principal, &master));
    let subscribe = |user: &str| framework_of("ops", &master, json!({"user": user, "name": format!("of-{user}")}));
    let _first = subscribe("early");
    [&mut bobs, &mut alices, &mut nodes].into_iter().for_each(|events| _ = read_until(events, "of-early"));

    private_file(&cluster, "acls", json!({"view_frameworks": bob_sees("users", &["shown"])}));
    private_file(&cluster, "credentials", format!("ops {}\nbob {}\nnode other", secret("ops"), secret("bob")));
    master.signal(Signal::HUP);
    eventually("the reload", || (get_as("alice", &master, "/state").status == 401).then_some(()));
    let _later = [subscribe("secret"), subscribe("shown")];
    assert!(!read_until(&mut bobs, "of-shown").contains("secret"));
    for events in [&mut alices, &mut nodes] {
        assert!(std::iter::from_fn(|| events.read()).all(|event| event["type"] == "HEARTBEAT"));
    }
    eventually("their ends", || (master.metric("master/operator_event_stream_subscribers") == 1.0).then_some(()));
}
