//! The flags of `mesolith agent`.

use std::time::Duration;

use super::{INTERNAL, NO_MODULES, daemon::DAEMON, docker::DOCKER, fetcher::FETCHER, isolation::ISOLATION};
use crate::flags::{
    kind::{COUNT, DURATION, INTERVAL, Kind::*, PORT, SIZE, TEXT},
    row::{Flag, Table, ignored, refused, works},
};

pub static AGENT: Table = Table {
    command: "agent",
    usage: "--master=HOST:PORT --work_dir=FOLDER [FLAGS]",
    about: "Runs an agent, which brings this machine's resources to a master and runs tasks on them.",
    reads_variables: true,
    parts: &[
        OWN,
        FETCHER,
        ISOLATION,
        DOCKER,
        super::security::AGENT,
        super::security::SHARED,
        super::tls::FILES,
        super::tls::SERVER,
        DAEMON,
    ],
};

const NO_NETWORKS: &str = "tasks use the host's network";
const NO_OVERSUBSCRIPTION: &str = "Mesolith does not oversubscribe";
const NO_PROVIDERS: &str = "resource providers are programs of their own, such as mesolith provider disk";
const ONLY_TCP: &str = "executors reach the agent over TCP alone";

#[rustfmt::skip]
const OWN: &[Flag] = &[
    works("master", Form("HOST:PORT"), "The master to register with: HOST:PORT, several with commas between, \
        zk://HOSTS/PATH, or a file:// that holds one of these.").required(),
    works("work_dir", Folder, "Holds the sandboxes and the agent's state. The agent creates and locks it.").required(),
    works("port", PORT, "The port to listen on; 0 is any.").default("5051"),
    works("resources", Form("RESOURCES"), "What the agent offers, such as cpus:4;mem:8192;ports(web):[80-90], or a \
        JSON array. Of cpus, mem, disk and ports, those that it does not name are detected."),
    works("default_role", Form("ROLE"), "The role for which resources are reserved that name none.").default("*"),
    works("attributes", Form("ATTRIBUTES"), "What offers say about the agent, such as rack:r1;level:3."),
    works("switch_user", Switch, "Run each task as the user that it names, which needs root for any user but the \
        agent's own.").default("true"),
    works("executor_environment_variables", Json, "Variables for every task and executor, as an object of strings."),
    works("executor_registration_timeout", INTERVAL, "How long a new executor may take to subscribe.").default("1mins"),
    works("executor_reregistration_timeout", INTERVAL, "How long an executor may take to subscribe again after the \
        agent has restarted.").default("2secs"),
    works("executor_shutdown_grace_period", DURATION, "How long an executor may take to exit after it is told \
        to.").default("5secs"),
    works("recovery_timeout", DURATION, "How long the tasks of checkpointing frameworks run on without an \
        agent.").default("15mins"),
    works("recover", OneOf(&["reconnect", "cleanup"]), "Whether to take up the tasks of the last run, or to end them \
        and exit.").default("reconnect"),
    works("strict", Switch, "Refuse to start if a part of the last run's state cannot be read. Otherwise that part is \
        passed over, and its tasks are killed.").default("true"),
    works("reconfiguration_policy", OneOf(&["equal", "additive", "fit"]), "Which changes of its flags the agent may \
        come back with: none, more resources and attributes, or any under which its tasks, reservations and volumes \
        still fit.").default("equal"),
    works("gc_delay", DURATION, "How long a sandbox stays after its end, at most.").default("1weeks"),
    works("gc_disk_headroom", Fraction, "The part of the disk to keep free. A sandbox may be as old as --gc_delay \
        times (1 - this - the part that is used).").default("0.1"),
    works("disk_watch_interval", INTERVAL, "How often the agent looks how full the disk is.").default("1mins"),
    works("registration_backoff_factor", Lasting(Duration::ZERO, Duration::from_secs(60)), "The longest wait between \
        two attempts to reach the master, up to 1mins.").default("1secs"),
    works("max_completed_executors_per_framework", COUNT, "How many ended executors and command tasks of each \
        framework /state shows.").default("150"),
    works("executor_stats_max_size", Size(2, u32::MAX as u64), "How much JSON one executor may export, its tasks \
        included.").default("256KB"),
    works("executor_stats_max_rate", Between(1, 1_000_000), "How many exports one executor may send in a \
        second.").default("100"),
    works("executor_stats_memory", SIZE, "How much memory all exported statistics may take.").default("64MB"),
    works("executor_stats_retention", DURATION, "How long exported statistics stay after the end of their executor or \
        task.").default("5mins"),
    works("executor_stats_poll_interval", INTERVAL, "How often an executor that subscribes with export_on_request is \
        asked for its statistics.").default("10secs"),

    ignored("domain_socket_location", TEXT, ONLY_TCP),
    ignored("executor_reregistration_retry_interval", DURATION, INTERNAL),
    ignored("gc_non_executor_container_sandboxes", Switch, "every container is an executor's or a task's").default("false"),
    ignored("http_command_executor", Switch, "command tasks run without an executor").default("false"),
    ignored("http_heartbeat_interval", DURATION, INTERNAL).default("30secs"),
    ignored("launcher_dir", TEXT, INTERNAL),
    ignored("network_cni_metrics", Switch, NO_NETWORKS).default("true"),
    ignored("network_cni_plugins_dir", TEXT, NO_NETWORKS),
    ignored("network_cni_root_dir_persist", Switch, NO_NETWORKS).default("false"),
    ignored("oversubscribed_resources_interval", DURATION, NO_OVERSUBSCRIPTION).default("15secs"),
    ignored("qos_correction_interval_min", DURATION, NO_OVERSUBSCRIPTION).default("0ns"),
    ignored("revocable_cpu_low_priority", Switch, NO_OVERSUBSCRIPTION).default("true"),
    ignored("runtime_dir", TEXT, "the agent keeps all its state in --work_dir").default("/var/run/mesos"),

    refused("agent_features", Json, "the agent's capabilities are fixed"),
    refused("container_logger", TEXT, NO_MODULES),
    refused("csi_plugin_config_dir", TEXT, NO_PROVIDERS),
    refused("disk_profile_adaptor", TEXT, NO_PROVIDERS),
    refused("http_executor_domain_sockets", Switch, ONLY_TCP).default("false"),
    refused("ip6", TEXT, "a daemon has one address, which is --ip"),
    refused("ip6_discovery_command", TEXT, "a daemon has one address, which is --ip"),
    refused("network_cni_config_dir", TEXT, NO_NETWORKS),
    refused("qos_controller", TEXT, NO_OVERSUBSCRIPTION),
    refused("resource_estimator", TEXT, NO_OVERSUBSCRIPTION),
    refused("resource_provider_config_dir", TEXT, NO_PROVIDERS),
    refused("secret_resolver", TEXT, NO_MODULES),
];
