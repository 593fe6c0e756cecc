//! The agent's flags for isolation.

use crate::flags::{
    kind::{DURATION, Kind::*, SIZE, TEXT},
    row::{Flag, ignored, refused},
};

const NO_CGROUPS: &str = "Mesolith does not use cgroups";
const NO_ISOLATION: &str = "tasks are plain processes, without isolation";
const NO_SYSTEMD: &str = "tasks stay in the agent's systemd unit, so give that KillMode=process";

#[rustfmt::skip]
pub const ISOLATION: &[Flag] = &[
    ignored("allowed_devices", Json, NO_CGROUPS),
    ignored("cgroups_cpu_enable_pids_and_tids_count", Switch, NO_CGROUPS).default("false"),
    ignored("cgroups_destroy_timeout", DURATION, NO_CGROUPS).default("1mins"),
    ignored("cgroups_hierarchy", TEXT, NO_CGROUPS).default("/sys/fs/cgroup"),
    ignored("cgroups_net_cls_primary_handle", TEXT, NO_CGROUPS),
    ignored("cgroups_net_cls_secondary_handles", TEXT, NO_CGROUPS),
    ignored("cgroups_root", TEXT, NO_CGROUPS).default("mesos"),
    ignored("container_disk_watch_interval", DURATION, NO_ISOLATION).default("15secs"),
    ignored("default_container_shm_size", SIZE, NO_ISOLATION),
    ignored("host_path_volume_force_creation", TEXT, NO_ISOLATION),
    ignored("perf_duration", DURATION, NO_CGROUPS).default("10secs"),
    ignored("perf_events", List, NO_CGROUPS),
    ignored("perf_interval", DURATION, NO_CGROUPS).default("1mins"),
    ignored("systemd_enable_support", Switch, NO_SYSTEMD).default("true"),
    ignored("systemd_runtime_directory", TEXT, NO_SYSTEMD).default("/run/systemd/system"),
    refused("agent_subsystems", List, NO_CGROUPS).formerly("slave_subsystems"),
    refused("bounding_capabilities", Json, NO_ISOLATION),
    refused("cgroups_enable_cfs", Switch, NO_CGROUPS).default("false"),
    refused("cgroups_limit_swap", Switch, NO_CGROUPS).default("false"),
    refused("default_container_info", Json, NO_ISOLATION),
    refused("disallow_sharing_agent_ipc_namespace", Switch, NO_ISOLATION).default("false"),
    refused("disallow_sharing_agent_pid_namespace", Switch, NO_ISOLATION).default("false"),
    refused("effective_capabilities", Json, NO_ISOLATION).formerly("allowed_capabilities"),
    refused("enforce_container_disk_quota", Switch, NO_ISOLATION).default("false"),
    refused("isolation", List, NO_ISOLATION)
        .default("posix/cpu,posix/mem").unless(&["posix/cpu", "posix/mem", "filesystem/posix"]),
    refused("launcher", TEXT, NO_ISOLATION).default("posix"),
    refused("nvidia_gpu_devices", List, NO_ISOLATION),
    refused("volume_gid_range", TEXT, NO_ISOLATION),
];
