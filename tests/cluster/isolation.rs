//! Isolation from the flags to the status of a task. The containerizer's own tests have the details.

use std::{
    fs,
    path::{Path, PathBuf},
};

use rustix::process::Signal;
use serde_json::{Value, json};

use crate::harness::{Cluster, Daemon, Scheduler, eventually, read_pid, wait_gone};

const HOG: &str = "dd if=/dev/zero of=/dev/null bs=100M count=1";
const WAIT: &str = "until test -e go; do sleep 0.05; done";

/// A cluster whose agent has a `--cgroups_root` of its own.
pub struct Isolated {
    pub scheduler: Scheduler,
    pub agent: Daemon,
    root: String,
    _master: Daemon,
    cluster: Cluster,
}

impl Isolated {
    pub fn start(flags: &[&str]) -> Option<Self> {
        if !rustix::process::geteuid().is_root()
            || rustix::fs::access("/sys/fs/cgroup", rustix::fs::Access::WRITE_OK).is_err()
        {
            assert!(std::env::var_os("MESOLITH_TEST_ALL").is_none(), "this test needs root and cgroups");
            eprintln!("skipped: this test needs root and cgroups");
            return None;
        }
        let (cluster, root) = (Cluster::new(), format!("mesolith-test-{}", uuid::Uuid::new_v4()));
        let master = cluster.master(&[]);
        let agent = cluster.agent(&master, &[flags, &[&format!("--cgroups_root={root}")]].concat());
        let scheduler = Scheduler::subscribe(&master, json!({"checkpoint": true}));
        Some(Self { scheduler, agent, root, _master: master, cluster })
    }

    fn run(&mut self, id: &str, fields: Value) -> PathBuf {
        self.scheduler.launch_with(id, fields);
        self.scheduler.until(id, "TASK_RUNNING");
        assert!(!self.roots().is_empty());
        self.agent.sandbox(&self.scheduler.id, id)
    }

    fn roots(&self) -> Vec<PathBuf> {
        let root = |line: &str| {
            let (names, path) = line.split_once(':')?.1.split_once(":/")?;
            Some(Path::new("/sys/fs/cgroup").join(names).join(path).join(&self.root))
        };
        fs::read_to_string("/proc/self/cgroup").unwrap().lines().filter_map(root).filter(|root| root.exists()).collect()
    }

    pub fn assert_leaves_nothing(mut self) {
        self.agent.stop(Signal::TERM);
        eventually("the cgroups to go", || self.roots().is_empty().then_some(()));
        let mounts = fs::read_to_string("/proc/self/mountinfo").unwrap();
        assert!(!mounts.contains(self.cluster.path("").to_str().unwrap()), "{mounts}");
    }
}

fn assert_ran_out_of_memory(status: &Value) {
    assert_eq!(
        (&status["reason"], &status["source"]),
        (&json!("REASON_CONTAINER_LIMITATION_MEMORY"), &json!("SOURCE_AGENT"))
    );
    assert!(status["message"].as_str().unwrap().contains("the limit is 32MB, and the peak was 3"), "{status}");
    assert_eq!(status["limitation"]["resources"][0]["name"], "mem");
}

#[test]
fn a_task_over_its_memory_is_killed_even_while_the_agent_is_down_and_its_neighbour_is_not() {
    let Some(mut own) = Isolated::start(&["--isolation=cgroups/cpu,cgroups/mem", "--cgroups_limit_swap"]) else {
        return;
    };
    let command = json!({"value": format!("echo $$ > pid; {WAIT}; {HOG} && exit 7; sleep 600")});
    let roomy = own.run("roomy", json!({"command": command, "limits": {"mem": {"value": 200}}}));
    let [now, later] = ["now", "later"].map(|id| own.run(id, json!({"command": command})));
    fs::write(now.join("go"), "").unwrap();
    assert_ran_out_of_memory(&own.scheduler.until("now", "TASK_FAILED"));
    let figures = own.agent.get("/monitor/statistics").json();
    let of = |id| &figures.as_array().unwrap().iter().find(|entry| entry["executor_id"] == id).unwrap()["statistics"];
    assert_eq!(
        (&of("roomy")["mem_limit_bytes"], &of("roomy")["mem_soft_limit_bytes"]),
        (&json!(200 << 20), &json!(32 << 20))
    );
    assert!(of("later")["mem_total_bytes"].as_u64() > Some(0), "{figures}");

    let pids = [&roomy, &later].map(|sandbox| read_pid(&sandbox.join("pid")));
    own.agent.stop(Signal::KILL);
    [roomy, later].iter().for_each(|sandbox| fs::write(sandbox.join("go"), "").unwrap());
    pids.into_iter().for_each(wait_gone);
    own.agent.start(&[]);
    assert_ran_out_of_memory(&own.scheduler.until("later", "TASK_FAILED"));
    assert_eq!(own.scheduler.until("roomy", "TASK_FAILED")["message"], "Command exited with status 7");
    own.assert_leaves_nothing();
}

#[test]
fn a_task_that_starts_200_sleepers_gets_50_and_a_kill_leaves_none_and_no_daemon() {
    let Some(mut own) = Isolated::start(&["--isolation=cgroups/pids", "--cgroups_pids_limit=50"]) else { return };
    let script = "trap '' TERM; (env -i setsid sh -c 'echo $$ > daemon; exec sleep 600' &)
        until test -s daemon; do sleep 0.05; done
        for i in $(seq 200); do sh -c 'sleep 600 & echo $! >> sleepers'; done; echo $$ > main; exec sleep 600";
    let policy = json!({"grace_period": {"nanoseconds": 1_000_000}});
    let sandbox = own.run("t", json!({"command": {"value": script}, "kill_policy": policy}));
    let mut all = ["main", "daemon"].map(|name| read_pid(&sandbox.join(name))).to_vec();
    all.extend(fs::read_to_string(sandbox.join("sleepers")).unwrap().lines().map(|pid| pid.parse::<u32>().unwrap()));
    assert!((45..=50).contains(&all.len()), "{}", all.len());
    own.scheduler.send("KILL", json!({"task_id": {"value": "t"}}));
    own.scheduler.until("t", "TASK_KILLED");
    all.into_iter().for_each(wait_gone);
    own.assert_leaves_nothing();
}

#[test]
fn the_default_container_applies_to_a_task_that_has_none_and_a_wish_without_its_isolator_fails() {
    let shown = tempfile::tempdir().unwrap();
    fs::write(shown.path().join("note"), "hello\n").unwrap();
    let default =
        json!({"type": "MESOS", "volumes": [{"mode": "RO", "container_path": "shown", "host_path": shown.path()}]});
    let flags = ["--isolation=filesystem/linux,namespaces/pid", &format!("--default_container_info={default}")];
    let Some(mut own) = Isolated::start(&flags) else { return };
    let sandbox = own.run("t", json!({"command": {"value": "echo $$; cat shown/note && ! touch shown/other"}}));
    own.scheduler.until("t", "TASK_FINISHED");
    assert_eq!(fs::read_to_string(sandbox.join("stdout")).unwrap(), "2\nhello\n");

    let container = json!({"type": "MESOS", "linux_info": {"ipc_mode": "PRIVATE"}});
    own.scheduler.launch_with("u", json!({"command": {"value": "true"}, "container": container}));
    assert!(own.scheduler.until("u", "TASK_FAILED")["message"].as_str().unwrap().contains("lacks namespaces/ipc"));
    own.assert_leaves_nothing();
}

#[test]
fn flags_that_cannot_work_stop_the_start_and_say_why() {
    let cluster = Cluster::new();
    let master = cluster.master(&[]);
    let nowhere = format!("--cgroups_hierarchy={}", cluster.path("").display());
    let cases: [(&[&str], &str); 7] = [
        (&["--isolation=gpu/nvidia"], "the isolator \"gpu/nvidia\" is not supported"),
        (&["--isolation=namespaces/pid", "--launcher=posix"], "namespaces/pid needs the linux launcher"),
        (&["--isolation=cgroups/mem", &nowhere], "cgroups/mem cannot work here"),
        (&["--enforce_container_disk_quota"], "it needs disk/du in --isolation"),
        (&["--host_path_volume_force_creation=srv"], "expected absolute paths"),
        (&[r#"--default_container_info={"type": "MESOS", "volums": []}"#], "volums: unknown field"),
        (&[r#"--default_container_info={"type": "MESOS", "network_infos": [{"name": "a"}]}"#], "not supported"),
    ];
    for (flags, words) in cases {
        let mut agent = cluster.agent(&master, &[]);
        agent.stop(Signal::TERM);
        let complaint = agent.complaint(flags);
        assert!(complaint.contains(words), "{complaint}");
    }
}
