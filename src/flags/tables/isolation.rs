//! The agent's flags for isolation.

use crate::flags::{
    kind::{DURATION, INTERVAL, Kind::*, SIZE, TEXT},
    row::{Flag, ignored, refused, works},
};

const FEW_CONTROLLERS: &str = "of the cgroup controllers, Mesolith uses only cpu, memory and pids";
const OWN_CGROUP: &str = "the agent stays within its cgroup, and containers go beneath that";
const NO_SYSTEMD: &str = "tasks stay in the agent's systemd unit, so give that KillMode=process";
/// The kernel's `PID_MAX_LIMIT`.
const MOST_PIDS: u64 = 1 << 22;

#[rustfmt::skip]
pub const ISOLATION: &[Flag] = &[
    works("isolation", List, "The isolators, such as cgroups/cpu, cgroups/mem, filesystem/linux and disk/du.")
        .default("posix/cpu,posix/mem"),
    works("launcher", OneOf(&["posix", "linux"]),
        "With linux, a cgroup holds each container's processes. Isolators that need that turn it on.").default("posix"),
    works("cgroups_hierarchy", Form("PATH"), "Where cgroups are mounted.").default("/sys/fs/cgroup"),
    works("cgroups_root", Form("NAME"), "The cgroup, beneath the agent's own, that holds all containers.").default("mesos"),
    works("cgroups_enable_cfs", Switch, "Holds a container that has no limit on cpus to its share.").default("false"),
    works("cgroups_limit_swap", Switch, "Counts swap towards a container's memory.").default("false"),
    works("cgroups_pids_limit", Between(1, MOST_PIDS), "The most processes and threads in a container, with cgroups/pids."),
    works("cgroups_destroy_timeout", INTERVAL, "How long a container's end is held back for processes that do not die.")
        .default("1mins"),
    works("container_disk_watch_interval", INTERVAL, "The pause between two measurements by disk/du.").default("15secs"),
    works("enforce_container_disk_quota", Switch, "Has disk/du kill a container that outgrows its disk.").default("false"),
    works("default_container_info", Json, "The ContainerInfo of tasks and executors that have none."),
    works("default_container_shm_size", SIZE, "The size of a private /dev/shm that states none."),
    works("disallow_sharing_agent_ipc_namespace", Switch, "Fails a container that asks for the agent's IPC namespace.")
        .default("false"),
    works("disallow_sharing_agent_pid_namespace", Switch, "Fails a container that asks for the agent's pid namespace.")
        .default("false"),
    works("host_path_volume_force_creation", Form("FOLDER:..."), "Below these, a host volume's missing folder is made."),
    works("bounding_capabilities", Json, "The most capabilities that a container can have, as a CapabilityInfo."),
    works("effective_capabilities", Json, "The capabilities of a container that names none, as a CapabilityInfo.")
        .formerly("allowed_capabilities"),
    ignored("allowed_devices", Json, FEW_CONTROLLERS),
    ignored("cgroups_cpu_enable_pids_and_tids_count", Switch, "processes and threads are always counted")
        .default("false").unless(&["true"]),
    ignored("cgroups_net_cls_primary_handle", TEXT, FEW_CONTROLLERS),
    ignored("cgroups_net_cls_secondary_handles", TEXT, FEW_CONTROLLERS),
    ignored("perf_duration", DURATION, FEW_CONTROLLERS).default("10secs"),
    ignored("perf_events", List, FEW_CONTROLLERS),
    ignored("perf_interval", DURATION, FEW_CONTROLLERS).default("1mins"),
    ignored("systemd_enable_support", Switch, NO_SYSTEMD).default("true"),
    ignored("systemd_runtime_directory", TEXT, NO_SYSTEMD).default("/run/systemd/system"),
    refused("agent_subsystems", List, OWN_CGROUP).formerly("slave_subsystems"),
    refused("nvidia_gpu_devices", List, "no container is given GPUs"),
    refused("volume_gid_range", TEXT, "volumes get no groups of their own"),
];
