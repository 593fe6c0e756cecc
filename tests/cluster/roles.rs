//! Roles, weights, quota and explanations, through the subcommands and the endpoints.

use std::fs;

use rustix::process::Signal;
use serde_json::json;

use crate::{
    cli::{mesolith, says},
    harness::{Cluster, Scheduler, eventually, request},
    run::{Run, Site},
};

#[test]
fn weights_and_quota_outlive_a_crash_unless_the_registry_is_in_memory() {
    let cluster = Cluster::new();
    let mut master = cluster.master(&["--weights=flagged=4"]);
    says(&master, "weights set dev=2.5 eng/web=3", 0, "ROLE WEIGHT dev 2.5 eng/web 3 flagged 4");
    says(&master, "quota set dev --guarantee cpus:1", 1, "the cluster has 0; use --force");
    says(&master, "quota set dev --guarantee cpus:1 --limit cpus:2;gpus:0 --force", 0, "dev cpus:1 cpus:2;gpus:0 -");
    says(&master, "quota set gone --limit mem:1", 0, "gone - mem:1 -");
    says(&master, "quota remove gone", 0, "dev");
    master.stop(Signal::KILL);
    master.start(&[]);
    assert_eq!(mesolith(&master, "quota"), (0, "ROLE GUARANTEE LIMIT CONSUMED dev cpus:1 cpus:2;gpus:0 -".into()));
    says(&master, "roles", 0, "dev 2.5 0 - - - eng 1 0 - - - eng/web 3 0");
    let _agent = cluster.agent(&master, &[]);
    let offer = Scheduler::subscribe(&master, json!({})).offer(1.0);
    assert_eq!(offer["resources"][0]["scalar"]["value"], 2.0);

    master.stop(Signal::KILL);
    master.start(&["--registry=in_memory"]);
    assert_eq!(mesolith(&master, "weights"), (0, "ROLE WEIGHT flagged 4".into()));
    master.stop(Signal::KILL);
    fs::remove_file(master.work_dir.join("registry.db-wal")).ok();
    fs::write(master.work_dir.join("registry.db"), [7; 4096]).unwrap();
    assert!(master.complaint(&["--registry=sqlite"]).contains("registry.db: the file is damaged"));
}

#[test]
fn mistakes_get_their_cause_from_the_subcommands_and_the_endpoints() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    says(&master, "weights set dev=0", 2, "positive number");
    says(&master, "quota set dev", 2, "--guarantee");
    says(&master, "quota set eng/web --limit cpus:1", 1, "that of eng covers it");
    says(&master, "quota remove dev", 1, "has no quota");
    says(&master, "explain nobody", 1, "no framework has the id or the name");
    for (method, path, body, status) in [
        ("PUT", "/weights", r#"[{"role": "a", "weight": 2}]"#, 200),
        ("PUT", "/weights", "{}", 400),
        ("POST", "/weights", "[]", 405),
        (
            "POST",
            "/quota",
            r#"{"role": "a", "guarantee": [{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}}]}"#,
            409,
        ),
        ("POST", "/quota", "[", 400),
        ("DELETE", "/quota/a", "", 400),
        ("GET", "/quota/a", "", 405),
        ("GET", "/explain", "", 400),
    ] {
        let reply = request(&master.address, method, path, &[], body.as_bytes()).unwrap();
        assert_eq!(reply.status, status, "{method} {path}: {}", reply.text());
    }
    assert!(master.post("/api/v1", &json!({"type": "UPDATE_QUOTA"})).text().contains("'update_quota'"));
}

#[test]
fn a_role_added_on_a_live_stream_gets_offers_and_the_agent_hears_of_it() {
    let site = Site::new(&["--resources=cpus(dev):1;cpus(ops):2;mem:64"]);
    let mut scheduler = Scheduler::subscribe(&site.master, json!({}));
    let cpus = json!([{"name": "cpus", "type": "SCALAR", "scalar": {"value": 1}, "role": "dev"}]);
    scheduler.launch_with("t", json!({"command": {"value": "sleep 600"}, "resources": cpus}));
    scheduler.until("t", "TASK_RUNNING");
    let capabilities = [json!({"type": "MULTI_ROLE"})];
    let info = json!({"id": {"value": scheduler.id}, "user": "nobody", "name": "new", "roles": ["ops"], "capabilities": capabilities});
    assert_eq!(scheduler.call("UPDATE_FRAMEWORK", json!({"framework_info": info})).status, 200);
    assert_eq!(scheduler.offer(2.0)["allocation_info"]["role"], "ops");
    eventually("the new name", || (site.agent.get("/state").json()["frameworks"][0]["name"] == "new").then_some(()));
    says(&site.master, "roles", 0, "dev 1 1 cpus:1 - cpus:1");
}

#[test]
fn a_waiting_run_is_told_who_holds_the_offer() {
    let site = Site::new(&[]);
    let mut hoarder = Scheduler::subscribe(&site.master, json!({"name": "hoarder"}));
    hoarder.offer(4.0);
    let mut run = site.run(&["--name", "patient", "true"]);
    run.until("stderr", &format!("hoarder ({}) has held cpus:4", hoarder.id));
    says(&site.master, "explain patient", 0, "1 agent: in an offer to another framework");
    hoarder.send("TEARDOWN", json!(null));
    assert_eq!(run.end().0, 0);
}

#[test]
fn a_run_gets_past_a_framework_that_never_answers_its_offers() {
    let cluster = Cluster::new();
    let master = cluster.master(&["--offer_contention_timeout=200ms"]);
    let (_agent, mut hoarder) = (cluster.agent(&master, &[]), Scheduler::subscribe(&master, json!({})));
    let offer = hoarder.offer(4.0);
    assert_eq!(Run::start(&["--master", &master.address, "true"], None).end().0, 0);
    assert_eq!(hoarder.events.next("RESCIND")["offer_id"], offer["id"]);
}

#[test]
fn a_run_of_two_cpus_starts_on_an_agent_that_another_keeps_full_of_short_tasks() {
    let site = Site::new(&[]);
    let _flood = site.run(&["-n", "1000000", "--cpus", "0.25", "--mem", "32", "sleep 0.$(($$ % 5 + 1))"]);
    eventually("the agent to be full", || (site.master.metric("master/cpus_used") == 4.0).then_some(()));
    for role in ["*", "other"] {
        let (code, stdout, _) = site.run(&["--cpus", "2", "--role", role, "echo started"]).end();
        assert_eq!((code, stdout.as_str()), (0, "started\n"));
    }
    assert_eq!(site.master.metric("master/offers_rescinded_for_contention"), 0.0);
}
