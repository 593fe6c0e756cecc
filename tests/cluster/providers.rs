//! `mesolith provider disk` on a real cluster, with the example framework and with a scheduler that a test drives.

use std::{
    fs::{self, File},
    path::PathBuf,
    process::{Child, Command},
};

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::{
    examples::example,
    harness::{BINARY, Scheduler, eventually},
    run::Site,
};

/// The provider as a child process. Dropping it kills it.
struct Provider {
    child: Child,
    log: PathBuf,
}

impl Provider {
    fn spawn(site: &Site, words: &[&str]) -> Self {
        let (mut command, log) = (Command::new(BINARY), site.cluster.path("provider.log"));
        command.args(["provider", "disk", "--capacity", "1GB", "--root"]).arg(site.cluster.path("root")).args(words);
        command.env("MESOS_MASTER", &site.master.address).stderr(File::create(&log).unwrap());
        Self { child: command.spawn().unwrap(), log }
    }

    fn start(site: &Site, words: &[&str]) -> Self {
        let provider = Self::spawn(site, words);
        eventually("the provider's state", || provider.log().contains("offering disk").then_some(()));
        provider
    }

    fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap()
    }

    fn complaint(mut self) -> String {
        assert!(!eventually("the provider to exit", || self.child.try_wait().unwrap()).success());
        self.log()
    }
}

impl Drop for Provider {
    fn drop(&mut self) {
        _ = (self.child.kill(), self.child.wait());
        if std::thread::panicking() {
            eprintln!("--- the log of the provider\n{}", self.log());
        }
    }
}

fn listed(site: &Site) -> Value {
    site.agent.get("/providers").json()["providers"].take()
}

fn disks(site: &Site) -> usize {
    let names = fs::read_dir(site.cluster.path("root/disks")).unwrap().map(|entry| entry.unwrap().file_name());
    names.filter(|name| !name.as_encoded_bytes().starts_with(b".")).count()
}

/// An offer with a provider's disk of that type, and the disk.
fn offer_of(scheduler: &mut Scheduler, kind: &str) -> (Value, Value) {
    loop {
        let offer = scheduler.offer(1.0);
        match offer["resources"].as_array().unwrap().iter().find(|own| own["disk"]["source"]["type"] == kind) {
            Some(disk) => return (offer.clone(), disk.clone()),
            None => scheduler.accept(&offer, json!([])),
        }
    }
}

/// Asks for that many disks of 1 MB, in operations that are named by their numbers.
fn create_disks(scheduler: &mut Scheduler, count: usize) {
    let (offer, mut source) = offer_of(scheduler, "RAW");
    source["scalar"]["value"] = 1.into();
    let create_disk = json!({"source": source, "target_type": "MOUNT"});
    let named = |id: usize| json!({"type": "CREATE_DISK", "id": {"value": id.to_string()}, "create_disk": create_disk});
    scheduler.accept(&offer, (0..count).map(named).collect());
}

fn state_of(scheduler: &mut Scheduler, id: usize, is_answer: bool) -> String {
    let is_wanted = |update: &Value| {
        update["status"]["operation_id"]["value"] == json!(id.to_string())
            && update["status"]["uuid"].is_null() == is_answer
    };
    scheduler.events.next_where("UPDATE_OPERATION_STATUS", is_wanted)["status"]["state"].as_str().unwrap().into()
}

fn reconcile(scheduler: &mut Scheduler, id: usize) -> String {
    scheduler.send("RECONCILE_OPERATIONS", json!({"operations": [{"operation_id": {"value": id.to_string()}}]}));
    state_of(scheduler, id, true)
}

#[test]
fn the_example_creates_a_disk_writes_to_it_and_destroys_it() {
    let site = Site::new(&[]);
    let _provider = Provider::start(&site, &[]);
    let before = listed(&site)[0]["resources"].clone();

    let output = Command::new(example("disk")).arg(&site.master.address).output().unwrap();

    let text = String::from_utf8_lossy(&output.stdout);
    assert!(output.status.success() && text.contains("write: TASK_FINISHED"), "{output:?}");
    for name in ["reserve", "create_disk", "create", "destroy", "destroy_disk", "unreserve"] {
        assert!(text.contains(&format!("\n{name}: OPERATION_FINISHED")), "{text}");
    }
    assert_eq!((&listed(&site)[0]["resources"], disks(&site)), (&before, 0));
    eventually("no operation", || (site.agent.metric("resource_provider_manager/operations") == 0.0).then_some(()));
}

#[test]
fn each_operation_has_one_end_and_each_disk_one_folder_when_provider_and_agent_are_killed_midway() {
    const COUNT: usize = 150;
    let mut site = Site::new(&[]);
    let provider = Provider::start(&site, &["--agent", &site.agent.address]);
    let mut scheduler = Scheduler::subscribe(&site.master, json!({"checkpoint": true}));
    create_disks(&mut scheduler, COUNT);
    assert_eq!(state_of(&mut scheduler, 0, false), "OPERATION_FINISHED");

    drop(provider);
    site.agent.stop(Signal::KILL);
    site.agent.start(&[]);
    let _provider = Provider::start(&site, &[]);

    eventually("all operations to end", || (listed(&site)[0]["pending_operations"] == 0).then_some(()));
    let ends: Vec<_> = (0..COUNT).map(|id| reconcile(&mut scheduler, id)).collect();
    let finished = ends.iter().filter(|end| *end == "OPERATION_FINISHED").count();
    let lost = ends.iter().filter(|end| *end == "OPERATION_DROPPED" || *end == "OPERATION_UNKNOWN").count();
    assert_eq!((finished + lost, disks(&site)), (COUNT, finished), "{ends:?}");
    assert_eq!(listed(&site)[0]["resources"].as_array().unwrap().len(), finished + 1);
    assert_eq!(site.master.get("/state").json()["slaves"][0]["resources"]["disk"], 4096.0 + 1024.0);
}

#[test]
fn a_provider_that_is_marked_gone_ends_its_operations_and_returns_only_under_a_new_id() {
    let site = Site::new(&[]);
    let provider = Provider::start(&site, &[]);
    let id = listed(&site)[0]["id"].clone();
    let call = json!({"type": "MARK_RESOURCE_PROVIDER_GONE", "mark_resource_provider_gone": {"resource_provider_id": {"value": id}}});
    let mut scheduler = Scheduler::subscribe(&site.master, json!({}));
    kill_process(Pid::from_child(&provider.child), Signal::STOP).unwrap();
    create_disks(&mut scheduler, 1);
    assert_eq!(reconcile(&mut scheduler, 0), "OPERATION_PENDING");
    assert_eq!(site.agent.post("/api/v1", &call).status, 409);

    drop(provider);
    eventually("the disconnect", || (listed(&site)[0]["state"] == "disconnected").then_some(()));
    assert_eq!(reconcile(&mut scheduler, 0), "OPERATION_UNREACHABLE");
    assert_eq!(site.agent.post("/api/v1", &call).status, 200);
    assert_eq!(state_of(&mut scheduler, 0, false), "OPERATION_GONE_BY_OPERATOR");

    assert!(Provider::spawn(&site, &[]).complaint().contains("--rejoin"));
    let _provider = Provider::start(&site, &["--rejoin"]);
    let new_id = listed(&site)[0]["id"].clone();
    assert_ne!(new_id, id);
    // Offers that were rescinded come first.
    while offer_of(&mut scheduler, "RAW").1["provider_id"]["value"] != new_id {}
}

#[test]
fn among_several_agents_of_a_machine_the_user_chooses_and_the_disks_move_along() {
    let site = Site::new(&[]);
    let provider = Provider::start(&site, &[]);
    let mut scheduler = Scheduler::subscribe(&site.master, json!({}));
    create_disks(&mut scheduler, 1);
    assert_eq!(state_of(&mut scheduler, 0, false), "OPERATION_FINISHED");
    drop(provider);
    let other = site.cluster.agent(&site.master, &[]);

    assert!(Provider::spawn(&site, &[]).complaint().contains("choose one with --agent"));
    let _provider = Provider::start(&site, &["--agent", &other.address]);
    assert_eq!(other.get("/providers").json()["providers"][0]["resources"].as_array().unwrap().len(), 2);
}
