//! The web UI, in a browser.

pub mod browser;
mod cluster;
mod tasks;
mod window;

use std::{fs, path::Path};

use serde_json::json;

use self::browser::Browser;
use crate::harness::{Cluster, Daemon, Scheduler, eventually, request};

/// A name that must stay text wherever it is shown.
const MARKUP: &str = "<img src=x onerror=alert(1)>";

/// A master, an agent `node-1`, and a framework that is called [`MARKUP`].
fn start(master_flags: &[&str]) -> (Scheduler, Daemon, Daemon, Cluster) {
    let cluster = Cluster::new();
    let master = cluster.master(master_flags);
    let agent = cluster.agent(&master, &["--hostname=node-1", "--attributes=rack:r7"]);
    let info = json!({"name": MARKUP, "webui_url": "javascript:alert(1)", "failover_timeout": 600});
    (Scheduler::subscribe(&master, info), master, agent, cluster)
}

/// Launches a task that is called [`MARKUP`], and waits until it runs.
fn launch(scheduler: &mut Scheduler, id: &str, script: &str) {
    let labels = json!({"labels": [{"key": "note", "value": MARKUP}]});
    scheduler.launch_with(id, json!({"name": MARKUP, "labels": labels, "command": {"value": script}}));
    scheduler.until(id, "TASK_RUNNING");
}

#[test]
fn every_file_is_built_in_and_served_under_a_policy() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("actors/master/ui");
    let mut unseen = vec![root.clone()];
    while let Some(path) = unseen.pop() {
        if path.is_dir() {
            unseen.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            continue;
        }
        let url = format!("/ui/{}", path.strip_prefix(&root).unwrap().display()).replace("/ui/index.html", "/");
        let reply = master.get(&url);
        assert_eq!(reply.text(), fs::read_to_string(&path).unwrap(), "{url}");
        assert!(reply.header("Content-Security-Policy").unwrap().starts_with("default-src 'none'; script-src 'self';"));
        let known = [("If-None-Match", reply.header("Etag").unwrap())];
        assert_eq!(request(&master.address, "GET", &url, &known, b"").unwrap().status, 304);
    }
    assert_eq!(master.get("/ui/").header("Location"), Some("/"));
    assert_eq!(master.get("/ui/../Cargo.toml").status, 404);
    assert_eq!(master.post("/", &json!({})).status, 405);
}

#[test]
fn the_master_remembers_its_usage_from_before_anyone_asks() {
    let (mut scheduler, master, _agent, _cluster) = start(&[]);
    launch(&mut scheduler, "t", "sleep 600");
    let samples = eventually("the rest to be offered", || {
        let samples = master.get("/ui/usage.json").json()["samples"].as_array().cloned()?;
        (samples.last()?["offered"]["cpus"] == 3.5).then_some(samples)
    });
    let (first, last) = (&samples[0], samples.last().unwrap());
    assert_eq!([&first["used"]["cpus"], &last["used"]["cpus"], &last["total"]["mem"]], [0.0, 0.5, 4096.0]);
    let later = master.get(&format!("/ui/usage.json?since={}", last["time"])).json();
    assert!(later["samples"][0]["time"].as_f64() > last["time"].as_f64());
    assert_eq!(master.get("/ui/usage.json?since=noon").status, 400);
}

#[test]
fn the_stream_reader_the_sort_and_the_mirror_hold_for_generated_input() {
    let Some(mut browser) = Browser::start() else { return };
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    browser.open(&master, "/tasks");
    browser.eval(include_str!("ui/generated.js"));

    // The mirror now has 100,000 tasks, of which every tenth has failed.
    browser.sees(".pager", "1–50 of 100,000 tasks");
    assert_eq!(browser.eval("document.querySelectorAll('tbody tr').length"), 50);
    browser.click("th a", "Task");
    browser.click("a[rel=next]", "");
    browser.sees("tbody tr:first-child", "task-50");
    browser.open(&master, "/tasks?show=failed&sort=-task&page=9999");
    browser.sees(".pager", "9,951–10,000 of 10,000 tasks");
    browser.sees("tbody tr:first-child", "task-490");
    browser.open(&master, "/tasks?q=TASK-9999+failed&sort=task");
    browser.lists("tbody td:first-child a", &["task-99990"]);
}
