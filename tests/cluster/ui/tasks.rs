//! The views of tasks and executors.

use std::fs;

use serde_json::{Value, json};

use super::{Browser, MARKUP, launch, start};
use crate::{
    docker::Scene,
    harness::{Events, read_pid},
};

const NAMES: &str = "tbody td:first-child a";

#[test]
fn tasks_appear_live_and_the_url_keeps_search_filter_and_order() {
    let Some(mut browser) = Browser::start() else { return };
    let (mut scheduler, master, _agent, _cluster) = start(&[]);
    browser.open(&master, "/tasks");
    browser.sees(".empty", "No task has been launched");
    launch(&mut scheduler, "odd", "sleep 600");
    for (id, script, end) in [("job-10", "exit 3", "TASK_FAILED"), ("job-9", "true", "TASK_FINISHED")] {
        scheduler.launch(id, script);
        scheduler.until(id, end);
    }
    browser.lists(NAMES, &["job-9", "job-10", MARKUP]);
    browser.sees("tr", "job-10|status 3|Failed|node-1");
    browser.is_sound();

    browser.click("th a", "Task");
    browser.lists(NAMES, &[MARKUP, "job-9", "job-10"]);
    browser.click("th a", "Task");
    browser.press(&["/", "J", "o", "b"]);
    browser.lists(NAMES, &["job-10", "job-9"]);
    browser.click(".segments a", "Finished");
    assert_eq!(browser.eval("location.hash"), "#/tasks?sort=-task&q=Job&show=finished");
    browser.call("Page.reload", json!({}));
    browser.lists(NAMES, &["job-9"]);
    browser.open(&master, "/tasks?q=nothing&sort=toString&page=-1");
    browser.click(".empty a", "Clear");
    browser.sees(".pager", "3 tasks");

    browser.open(&master, "/");
    browser.sees(".rows li", "job-10|node-1|status 3");
    browser.sees(".tile", "CPUs|0.5 of 4|Offered3.5|Free0");
    browser.sees(".rows li", &format!("{MARKUP}|1 task"));
    browser.is_sound();
    let asked = "performance.getEntriesByType('resource').map(({name}) => new URL(name))";
    assert_eq!(
        browser.eval(&format!("{asked}.some((url) => url.host !== location.host || url.pathname === '/state')")),
        false
    );
}

#[test]
fn a_task_shows_its_growing_output_its_sandbox_and_why_it_ended() {
    let Some(mut browser) = Browser::start() else { return };
    let (mut scheduler, master, agent, _cluster) = start(&[]);
    let script = format!(
        r"seq 100000; printf '\033[31m{MARKUP}\033[0m é\n'; mkdir 'a b'; echo inside > 'a b/{MARKUP}'; echo $$ > pid
          until [ -e go ]; do sleep 0.1; done; echo later; echo broken >&2; until [ -e end ]; do sleep 0.1; done; exit 7"
    );
    let id = "a #?&%+ id";
    launch(&mut scheduler, id, &script);
    let sandbox = agent.sandbox(&scheduler.id, id);
    read_pid(&sandbox.join("pid"));
    browser.open(&master, "/tasks");
    browser.click(NAMES, MARKUP);
    browser.sees(".facts", &format!("{id}|node-1|note{MARKUP}|cpus0.5"));
    browser.sees(".output", &format!("KB not shown|\n100000\n{MARKUP} é\n"));
    fs::write(sandbox.join("go"), "").unwrap();
    browser.sees(".output", " é\nlater\n");
    browser.until("((own) => own.scrollTop > 0 && own.scrollHeight - own.scrollTop < own.clientHeight + 2)(document.querySelector('.output'))");
    browser.is_sound();
    browser.click(".segments a", "stderr");
    browser.sees(".output", "broken");

    browser.click(".tabs a", "Sandbox");
    browser.click(NAMES, "a b");
    browser.lists(NAMES, &[MARKUP]);
    browser.is_sound();
    assert_eq!(browser.eval("fetch(document.querySelector('a[download]').href).then((own) => own.text())"), "inside\n");
    browser.click(NAMES, MARKUP);
    browser.sees(".output", "inside");
    fs::write(sandbox.join("a b").join(MARKUP), "new\n").unwrap();
    browser.lists(".output", &["new\n"]);

    fs::write(sandbox.join("end"), "").unwrap();
    browser.sees(".notice", "Failed after|status 7");
    browser.sees(".timeline", "Running|Failed|status 7");
    browser.lacks("button", "Kill");
}

#[test]
fn a_task_is_killed_only_after_a_question() {
    let Some(mut browser) = Browser::start() else { return };
    let (mut scheduler, master, _agent, _cluster) = start(&[]);
    launch(&mut scheduler, "t", "sleep 600");
    browser.open(&master, &format!("/tasks/{}/t", scheduler.id));
    browser.click("main button", "Kill");
    browser.sees("dialog", &format!("Kill {MARKUP}?"));
    browser.is_sound();
    browser.press(&["Escape"]);
    browser.lacks("dialog", "");
    assert_eq!(master.metric("master/tasks_running"), 1.0);
    browser.click("main button", "Kill");
    browser.press(&["Tab", "Enter"]);
    scheduler.until("t", "TASK_KILLED");
    browser.sees(".notice", "Was killed");

    launch(&mut scheduler, "t", "sleep 600");
    browser.click("main button", "Kill");
    scheduler.send("KILL", json!({"task_id": {"value": "t"}}));
    scheduler.until("t", "TASK_KILLED");
    browser.click("dialog button", "Kill");
    browser.sees("dialog [role=alert]", "\"t\"");
}

#[test]
fn an_executor_shows_its_statistics_as_a_tree_with_live_charts() {
    let Some(mut browser) = Browser::start() else { return };
    let (mut scheduler, master, agent, _cluster) = start(&[]);
    let command = json!({"value": "echo started; echo $$ > pid; exec sleep 600"});
    scheduler.launch_with("t", json!({"executor": {"executor_id": {"value": MARKUP}, "command": command}}));
    read_pid(&agent.sandbox(&scheduler.id, MARKUP).join("pid"));
    let call = |kind: &str, payload| json!({"type": kind, "framework_id": {"value": scheduler.id}, "executor_id": {"value": MARKUP}, kind.to_lowercase(): payload});
    let mut events = Events::open(&agent.address, "/api/v1/executor", &call("SUBSCRIBE", json!({})));
    events.next("LAUNCH");
    let export = |payload| assert_eq!(agent.post("/api/v1/executor", &call("EXPORT", payload)).status, 202);
    let stats =
        |depth| json!({"queue": {"depth": depth}, MARKUP: MARKUP, "wide": vec![0; 250], "__proto__": 1}).to_string();

    browser.open(&master, "/executors");
    browser.sees("tr", &format!("{MARKUP}|node-1"));
    browser.is_sound();
    browser.click(NAMES, MARKUP);
    browser.sees(".empty", "Nothing has been exported");
    export(json!({"json": stats(3)}));
    browser.sees(".tree .node", &format!("{MARKUP}\"{MARKUP}\""));
    browser.sees(".tile", "queue.depth3");
    export(json!({"json": stats(1234)}));
    browser.sees(".tile", "queue.depth1,234");
    let heights = "[...document.querySelectorAll('.tile .line')].map((own) => new Set(own.getAttribute('d').match(/,[\\d.]+/g)).size)";
    assert_eq!(browser.eval(heights), json!([1, 2, 1]));
    browser.click(".tree button", "depth");
    browser.lists(".tile h2", &["__proto__", "wide.0"]);
    browser.click(".tree button", "wide|250 items");
    browser.sees(".tree button", "Show more of 250");
    browser.is_sound();

    export(json!({"json": r#"{"rows": 42}"#, "task_id": {"value": "t"}}));
    browser.sees("select", "Task t");
    browser.eval("location.hash = `${location.hash.split('?')[0]}/browse`");
    browser.sees(NAMES, "pid");
    browser.click(".tabs a", "Output");
    browser.sees(".output", "started");
    browser.click(".tabs a", "Tasks");
    browser.click(NAMES, "t");
    browser.click(".tabs a", "Statistics");
    browser.lists(".tree .node", &["rows42"]);
}

#[test]
fn a_task_shows_its_image_its_health_and_what_its_container_uses() {
    let Some(mut browser) = Browser::start() else { return };
    let Some(mut scene) =
        Scene::new(&["--cgroups_enable_cfs", "--isolation=disk/du", "--container_disk_watch_interval=1secs"])
    else {
        return;
    };
    let once = json!({"type": "COMMAND", "delay_seconds": 0, "interval_seconds": 600, "timeout_seconds": 0});
    let (mut health, mut check) = (once.clone(), once);
    (health["command"], check["command"]) = (json!({"value": "true"}), json!({"command": {"value": "exit 2"}}));
    // A bridge would add an interface to the host, at which every Chromium drops the requests that it is making.
    let container = scene.container(json!({"network": "NONE"}));
    let command = json!({"value": "until [ -e $MESOS_SANDBOX/go ]; do sleep 0.2; done; while :; do :; done"});
    let scalar = |(name, value)| json!({"name": name, "type": "SCALAR", "scalar": {"value": value}});
    let resources = [("cpus", 0.1), ("mem", 32.0), ("disk", 8.0)].map(scalar);
    let fields = json!({"container": container, "command": command, "health_check": health, "check": check, "resources": resources});
    scene.scheduler.launch_with("busy", fields);
    let is_checked = |status: Value| status["healthy"] == true && status["check_status"]["command"]["exit_code"] == 2;
    while !is_checked(scene.scheduler.until("busy", "TASK_RUNNING")) {}
    fs::write(scene.site.agent.sandbox(&scene.scheduler.id, "busy").join("go"), "").unwrap();

    browser.open(&scene.site.master, &format!("/tasks/{}/busy?tab=usage", scene.scheduler.id));
    browser.sees(".facts", &format!("Healthy|exit code 2|{}", scene.image));
    browser.sees(".tile:has(.chart)", "CPUs|of 0.1|Throttled in");
    for tile in ["Memory|of 32 MB|resident", "Processes|thread", "Disk|of 8 MB", "Network|received|sent"] {
        browser.sees(".tile", tile);
    }
    browser.is_sound();
    scene.scheduler.send("KILL", json!({"task_id": {"value": "busy"}}));
    browser.sees(".empty", "Its container is not running");
}
