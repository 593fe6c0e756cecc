//! The views of agents, frameworks, roles, reservations, providers, hooks and maintenance.

use rustix::process::Signal;
use serde_json::{Value, json};

use super::{Browser, MARKUP, launch, start};
use crate::harness::{Daemon, Events, Scheduler, eventually, request};

const PROVIDER_API: &str = "/api/v1/resource_provider";

#[track_caller]
fn operate(master: &Daemon, kind: &str, payload: Value) {
    let reply = master.post("/api/v1", &json!({"type": kind, kind.to_lowercase(): payload}));
    assert!(matches!(reply.status, 200 | 202), "{}", reply.text());
}

fn reserved(role: &str) -> Value {
    json!([{"name": "cpus", "type": "SCALAR", "scalar": {"value": 0.25}, "reservations": [{"type": "DYNAMIC", "role": role}]}])
}

#[test]
fn agents_come_and_go_live_and_can_be_drained() {
    let Some(mut browser) = Browser::start() else { return };
    let (mut scheduler, master, _agent, cluster) = start(&[]);
    launch(&mut scheduler, "t", "sleep 600");
    browser.open(&master, "/agents");
    browser.sees("tr", "node-1|rack:r7|Active|0.5of 4");
    let mut second = cluster.agent(&master, &["--hostname=node-2"]);
    browser.sees("tr", "node-2|Active");
    second.stop(Signal::KILL);
    browser.sees("tr", "node-2|Disconnected");
    browser.is_sound();
    browser.click("td a", "node-2");
    browser.click(".tabs a", "Flags");
    browser.sees(".empty", "This could not be loaded");

    browser.open(&master, "/agents?q=rack:r7");
    browser.lists("tbody a", &["node-1"]);
    browser.click("td a", "node-1");
    for (tab, text) in [
        ("Details", "ports31000–32000"),
        ("Hooks", "no hooks"),
        ("Flags", "--attributesrack:r7"),
        ("Log", "--log_dir"),
        ("Tasks", MARKUP),
    ] {
        browser.click(".tabs a", tab);
        browser.sees("main .card", text);
        browser.is_sound();
    }
    for (verb, state) in [("Deactivate", "Deactivated"), ("Reactivate", "Active"), ("Drain", "Drain")] {
        browser.click("main button", verb);
        browser.click("dialog button", verb);
        browser.lacks("dialog", "");
        browser.sees(".heading .badge", state);
    }
    scheduler.until("t", "TASK_KILLED");
    browser.open(&master, "/maintenance?tab=agents");
    browser.sees("tr", "node-1|Drained");
    browser.is_sound();
}

#[test]
fn a_framework_says_why_it_gets_no_offers_and_can_be_torn_down() {
    let Some(mut browser) = Browser::start() else { return };
    let (mut scheduler, master, _agent, _cluster) = start(&[]);
    launch(&mut scheduler, "t", "sleep 600");
    scheduler.offer(1.0);
    let starved = Scheduler::subscribe(&master, json!({"name": "starved", "roles": ["ops"], "failover_timeout": 600}));
    starved.send("SUPPRESS", json!({}));
    browser.open(&master, "/frameworks");
    browser.sees("tr", &format!("{MARKUP}|dev|Active|13%"));
    browser.is_sound();
    browser.click("td a", "starved");
    browser.click(".tabs a", "Why no offers?");
    browser.sees(".causes", "has suppressed this role");
    browser.is_sound();
    drop(starved);
    browser.sees(".heading .badge", "Disconnected");

    browser.open(&master, &format!("/frameworks/{}?tab=offers", scheduler.id));
    browser
        .sees(".causes", &format!("In an offer to this framework|node-1{MARKUP} has held|cpus3.5|ports[31000-32000]"));
    browser.click(".tabs a", "Details");
    browser.sees(".facts", "javascript:alert(1)|10m");
    browser.lacks("a", "javascript:");
    browser.is_sound();
    browser.click("main button", "Tear down");
    browser.sees("dialog", "This kills 1 task");
    browser.click("dialog button", "Tear down");
    browser.sees(".heading .badge", "Completed");
    browser.click(".tabs a", "Tasks");
    browser.sees("tr", "Killed");
}

#[test]
fn roles_show_shares_weights_quota_and_orphaned_reservations() {
    let Some(mut browser) = Browser::start() else { return };
    let (mut scheduler, master, agent, _cluster) = start(&["--weights=dev=3"]);
    launch(&mut scheduler, "t", "sleep 600");
    let quota = json!({"role": "dev", "guarantees": {"cpus": {"value": 1}}, "limits": {"cpus": {"value": 3}}});
    operate(&master, "UPDATE_QUOTA", json!({"quota_configs": [quota]}));
    for role in ["dev", "old/web"] {
        let agent_id = json!({"value": agent.get("/state").json()["id"]});
        operate(&master, "RESERVE_RESOURCES", json!({"agent_id": agent_id, "resources": reserved(role)}));
    }
    browser.open(&master, "/roles");
    browser.sees("tr", "dev1 framework|× 3|CPUs 0.75|guarantee 1, limit 3");
    browser.until("document.querySelector('td:last-child .bar span').style.width === '25%'");
    browser.is_sound();
    browser.click("td a", "dev");
    browser.sees(".card", "Offers in the role dev");
    browser.is_sound();
    browser.open(&master, "/roles/old?tab=reservations");
    browser.lists("tbody td:first-child", &["old/web"]);

    browser.open(&master, "/reservations");
    browser.sees("tr", "old/web|Orphaned|cpus0.25|node-1|An operator");
    browser.sees("tr", "dev|Claimed");
    browser.is_sound();
    browser.click("td a", "old/web");
    browser.sees(".empty", "No framework has this role");
}

#[test]
fn a_provider_is_listed_with_its_pending_operation_and_by_its_agent_once_it_has_left() {
    let Some(mut browser) = Browser::start() else { return };
    let (mut scheduler, master, agent, _cluster) = start(&[]);
    browser.open(&master, "/providers");
    let info = json!({"type": "org.example.disks", "name": "shelf"});
    let subscribe = json!({"type": "SUBSCRIBE", "subscribe": {"resource_provider_info": info}});
    let mut events = Events::open(&agent.address, PROVIDER_API, &subscribe);
    let id = events.next("SUBSCRIBED")["provider_id"].take();
    let source = json!({"source": {"type": "RAW", "profile": "fast"}});
    let disk = json!({"name": "disk", "type": "SCALAR", "scalar": {"value": 2048}, "provider_id": id, "disk": source});
    let state = json!({"resources": [disk], "resource_version_uuid": {"value": "AAAAAAAAAAAAAAAAAAAAAA=="}});
    let call = json!({"type": "UPDATE_STATE", "resource_provider_id": id, "update_state": state}).to_string();
    let headers =
        [("Content-Type", "application/json"), ("Mesos-Stream-Id", events.head.header("Mesos-Stream-Id").unwrap())];
    assert_eq!(request(&agent.address, "POST", PROVIDER_API, &headers, call.as_bytes()).unwrap().status, 202);
    browser.sees("tr", "shelf|org.example.disks|disk2 GBraw fast|node-1");
    browser.is_sound();

    let (offer, raw) = eventually("an offer of the disk", || {
        let offer = scheduler.offer(0.0);
        let raw = offer["resources"].as_array()?.iter().find(|own| own["provider_id"] == id).cloned();
        if raw.is_none() {
            scheduler.accept(&offer, json!([]));
        }
        Some((offer, raw?))
    });
    let create = json!({"source": raw, "target_type": "MOUNT"});
    scheduler.accept(&offer, json!([{"type": "CREATE_DISK", "id": {"value": MARKUP}, "create_disk": create}]));
    browser.click(".tabs a", "Operations");
    browser.sees("tr", &format!("Create disk{MARKUP}|Pending|disk2 GB"));
    browser.is_sound();
    browser.click(".tabs a", "Providers");
    browser.click("td a", "node-1");
    browser.sees("tr", "shelf|Connected");
    drop(events);
    browser.sees("tr", "shelf|Disconnected");
}

#[test]
fn hooks_show_their_failures_and_maintenance_its_windows() {
    let Some(mut browser) = Browser::start() else { return };
    let script = format!(r#"while read -r line; do echo "${{line%%,*}}"',"error":"{MARKUP}"}}'; done"#);
    let hook = json!({"name": "moody", "program": ["sh", "-c", script], "points": ["pre_master_launch_task"], "on_failure": "ignore"});
    let modules = format!("--modules={}", json!({"hooks": [hook]}));
    let (mut scheduler, master, _agent, _cluster) = start(&["--hooks=stamp,moody", &modules, "--cluster=attic"]);
    browser.open(&master, "/hooks");
    browser.sees(".card", "moodyHealthy|Calls0");
    launch(&mut scheduler, "t", "sleep 600");
    browser.sees(".card", &format!("moodyFailed recently|Failures1|{MARKUP}"));
    browser.sees(".card", "stampHealthy|Calls1");
    browser.is_sound();

    let (busy, idle) = (json!({"hostname": "node-1", "ip": "127.0.0.1"}), json!({"hostname": MARKUP}));
    let time = json!({"start": {"nanoseconds": 4_000_000_000_000_000_000_u64}, "duration": {"nanoseconds": 7_200_000_000_000_u64}});
    let windows = json!([{"machine_ids": [busy, idle], "unavailability": time}]);
    operate(&master, "UPDATE_MAINTENANCE_SCHEDULE", json!({"schedule": {"windows": windows}}));
    operate(&master, "START_MAINTENANCE", json!({"machines": [idle]}));
    browser.open(&master, "/maintenance");
    browser.sees("tr", "node-1|Scheduled|2096|for 2h|no answer");
    browser.sees("tr", &format!("{MARKUP}|Down"));
    browser.is_sound();

    browser.open(&master, "/master");
    browser.sees(".facts", "attic|with the API of Mesos");
    browser.sees("tr", "--clusterattic");
    browser.is_sound();
}
