//! The web UI on a closed cluster, in a browser.

use rustix::process::Signal;
use serde_json::json;

use super::{closed_agent, closed_master, login, private_file, rule, secret};
use crate::{
    harness::{Cluster, Scheduler},
    ui::browser::Browser,
};

#[test]
fn a_principal_signs_in_once_sees_its_own_and_is_told_of_refusals() {
    let Some(mut browser) = Browser::start() else { return };
    let cluster = Cluster::new();
    let none = |field| rule(json!(["alice"]), field, json!("NONE"));
    let own = [rule(json!(["alice"]), "users", json!(["web"])), none("users")];
    let acls = json!({"view_frameworks": own, "view_tasks": own, "view_flags": [none("flags")],
        "access_sandboxes": [none("users")], "teardown_frameworks": [none("framework_principals")]});
    let acls = format!("--acls={}", private_file(&cluster, "acls", acls));
    let master = closed_master(&cluster, &[&acls]);
    let _agent = closed_agent(&cluster, &master, &[&acls]);
    let launch = |user: &str| {
        let info = json!({"user": user, "name": user, "failover_timeout": 600});
        let mut scheduler = Scheduler::subscribe_as(Some(login("bob")), &master, info);
        scheduler.launch(&format!("of-{user}"), "echo hush; sleep 600");
        scheduler.until(&format!("of-{user}"), "TASK_RUNNING");
        scheduler
    };
    drop(launch("db"));
    let shown = launch("web");

    browser.answer_prompts(Some(("alice", &secret("alice"))));
    browser.open(&master, "/tasks?show=all");
    browser.lists("tbody td:first-child a", &["of-web"]);
    browser.click("td a", "of-web");
    browser.sees(".empty", "You may not see this|access_sandboxes");
    browser.open(&master, "/master");
    browser.sees(".empty", "You may not see this|The principal \"alice\" may not see the flags");
    browser.is_sound();
    browser.open(&master, &format!("/frameworks/{}", shown.id));
    browser.click("main button", "Tear down");
    browser.click("dialog button", "Tear down");
    browser.sees("dialog [role=alert]", "may not tear down|teardown_frameworks");
    browser.click("dialog button", "Cancel");
    assert_eq!(browser.prompts, 1);

    // Her secret changes, and at first she dismisses the prompt.
    browser.answer_prompts(None);
    private_file(&cluster, "credentials", "alice new");
    master.signal(Signal::HUP);
    browser.open(&master, "/reservations");
    browser.sees("main", "You are not signed in");
    browser.answer_prompts(Some(("alice", "new")));
    browser.click("main .empty button", "Sign in");
    browser.sees("h1", "Reservations");
    browser.lacks("main", "You are not signed in");
    browser.is_sound();
}
