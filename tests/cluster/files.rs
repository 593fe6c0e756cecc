//! `/files`, and an agent's pages through the master.

use std::fs;

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Cluster, Scheduler, eventually};

#[test]
fn a_sandbox_file_is_read_in_pieces_and_nothing_outside_is() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch(
        "t",
        r"printf 'a\303\251b\377' > text; ln -s text near; ln -s /etc/passwd far; ln -s / root; mkfifo pipe",
    );
    scheduler.until("t", "TASK_FINISHED");
    let runs = format!("/frameworks/{}/executors/t/runs", scheduler.id);
    let read = |rest: &str| agent.get(&format!("/files/read?path={runs}/latest/{rest}"));

    assert_eq!(read("text").json(), json!({"data": "", "offset": 5}));
    assert_eq!(read("text&offset=0&length=2").json(), json!({"data": "a", "offset": 0}));
    assert_eq!(read("near&offset=1&length=-1").json()["data"], "éb\u{fffd}");
    assert_eq!(read("text&offset=4&encoding=base64").json()["data"], "/w==");
    let sandbox = agent.sandbox(&scheduler.id, "t");
    assert_eq!(agent.get(&format!("/files/read?path={}/text", sandbox.display())).json()["offset"], 5);

    for (rest, status) in
        [("far", 404), ("root/etc/passwd", 404), ("../../x", 404), ("no", 404), ("pipe", 400), ("text&offset=x", 400)]
    {
        assert_eq!(read(rest).status, status, "{rest}");
    }
    assert_eq!(agent.get("/files/read?path=/etc/passwd").status, 404);
    assert_eq!(agent.get(&format!("/files/read?path={}/meta/tasks.db", agent.work_dir.display())).status, 404);

    fs::remove_file(&sandbox).unwrap();
    std::os::unix::fs::symlink("/etc", &sandbox).unwrap();
    assert_eq!(read("passwd").status, 404);
}

#[test]
fn a_sandbox_is_browsed_and_downloaded_alike_from_its_agent_and_through_the_master() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let agent = cluster.agent(&master, &[]);
    let mut scheduler = Scheduler::subscribe(&master, json!({}));
    scheduler.launch("t", "seq 300000 > 'big é'; mkdir logs; ln -s /etc far; mkfifo pipe");
    let status = scheduler.until("t", "TASK_FINISHED");
    let sandbox = format!("/frameworks/{}/executors/t/runs/latest", scheduler.id);
    let folder = agent.sandbox(&scheduler.id, "t").canonicalize().unwrap();
    let relay = format!("/agents/{}", status["agent_id"]["value"].as_str().unwrap());

    for (daemon, prefix) in [(&agent, ""), (&master, &*relay)] {
        let get = |action: &str, name: &str| daemon.get(&format!("{prefix}/files/{action}?path={sandbox}/{name}"));
        let listing = get("browse.json", "").json();
        let entry = |own: &Value| format!("{} {}", &own["mode"].as_str().unwrap()[..1], own["path"].as_str().unwrap());
        let entries: Vec<_> = listing.as_array().unwrap().iter().map(|own| entry(own).replace(&sandbox, "")).collect();
        assert_eq!(entries, ["- /big é", "l /far", "d /logs", "p /pipe", "- /stderr", "- /stdout"]);

        let download = get("download", "big+%C3%A9");
        assert!(download.body == fs::read(folder.join("big é")).unwrap());
        assert_eq!(download.header("Content-Length"), Some("1988895"));
        assert_eq!(download.header("X-Content-Type-Options"), Some("nosniff"));
        assert!(download.header("Content-Disposition").unwrap().ends_with("filename*=UTF-8''big%20%C3%A9"));
        for (action, name, status) in [
            ("browse", "far", 404),
            ("download", "far/passwd", 404),
            ("download", "pipe", 400),
            ("download", "logs", 400),
        ] {
            assert_eq!(get(action, name).status, status, "{action} {name}");
        }
        assert_eq!(daemon.get(&format!("{prefix}/files/debug")).json()[&sandbox], folder.to_str().unwrap());
    }
}

#[test]
fn the_master_relays_only_pages_and_says_why_an_agent_cannot_be_read() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let mut agent = cluster.agent(&master, &[]);
    let relay = format!("/agents/{}", agent.get("/state").json()["id"].as_str().unwrap());
    let pages = ["state", "flags", "containers", "monitor/statistics", "hooks", "providers", "operations"];
    for page in pages.into_iter().chain(["resource_providers", "executors/exported.json"]) {
        let relayed = master.get(&format!("{relay}/{page}"));
        assert_eq!(relayed.json(), agent.get(&format!("/{page}")).json(), "{page}");
        assert_eq!(relayed.header("Content-Security-Policy"), Some("sandbox"));
    }
    assert!(master.get(&format!("{relay}/metrics")).text().contains("mesos_slave_registered 1"));
    for other in ["logging/toggle?level=1&duration=1mins", "api/v1", "api/v1/executor", "state/../logging/toggle"] {
        assert_eq!(master.get(&format!("{relay}/{other}")).status, 404, "{other}");
    }
    assert_eq!(agent.get("/logging/toggle").text(), "0\n");
    assert_eq!(master.post(&format!("{relay}/state"), &json!({})).status, 405);
    assert!(master.get("/agents/nobody/state").text().contains("no such agent"));

    agent.stop(Signal::KILL);
    let absent =
        eventually("a 503", || Some(master.get(&format!("{relay}/state"))).filter(|reply| reply.status == 503));
    assert!(absent.text().contains("not connected"));
}

#[test]
fn a_daemon_serves_its_own_log_which_a_raised_level_makes_fuller() {
    let cluster = Cluster::new();
    let master = cluster.master(&[&format!("--log_dir={}", cluster.path("logs").display())]);
    let log = || master.get("/files/download?path=/master/log").text();
    let agent = cluster.agent(&master, &[]);
    assert!(log().contains("listen") && !log().contains("DEBUG"));
    assert!(agent.get("/files/read?path=/slave/log").text().contains("--log_dir"));

    assert_eq!(master.get("/logging/toggle?level=1&duration=1hrs").status, 200);
    agent.signal(Signal::STOP);
    master.get("/executors/exported.json");
    assert!(log().contains("DEBUG cannot ask an agent"), "{}", log());
}
