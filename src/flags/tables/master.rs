//! The flags of `mesolith master`.

use std::time::Duration;

use super::{INTERNAL, NO_MODULES, daemon::DAEMON, election::ELECTION};
use crate::flags::{
    kind::{COUNT, DURATION, INTERVAL, Kind::*, PORT, SIZE, TEXT},
    row::{Flag, Table, ignored, refused, works},
};

pub static MASTER: Table = Table {
    command: "master",
    usage: "--work_dir=FOLDER [FLAGS]",
    about: "Runs a master, which offers the resources of its agents to frameworks.",
    reads_variables: true,
    parts: &[
        OWN,
        ELECTION,
        super::security::MASTER,
        super::security::SHARED,
        super::tls::FILES,
        super::tls::SERVER,
        DAEMON,
    ],
};

const ONLY_DRF: &str = "Mesolith shares by dominant resource fairness alone";

#[rustfmt::skip]
const OWN: &[Flag] = &[
    works("work_dir", Folder, "The master's folder, which it creates and locks.").required(),
    works("port", PORT, "The port to listen on; 0 is any.").default("5050"),
    works("cluster", Form("NAME"), "The cluster's name, for people."),
    works("offer_timeout", INTERVAL, "Rescind an offer that a framework has held for this long."),
    works("offer_contention_timeout", DURATION, "Rescind an offer that has been held for this long when a framework \
        with a smaller share and no offer wants it. 0 turns this off.").default("30secs"),
    works("roles", List, "The only roles that may be used, apart from *. Without it, any role may."),
    works("weights", List, "Weights as ROLE=NUMBER, for roles that have not been given one through the API."),
    works("require_agent_domain", Switch, "Refuse agents that have no --domain.").default("false"),
    works("allocation_interval", INTERVAL, "The shortest time for which declined resources stay away from the \
        framework that declined them. Other offers do not wait for it.").default("1secs"),
    works("min_allocatable_resources", Form("MINIMUMS"), "An offer must meet one of these, which | separates. An empty \
        value allows any offer.").default("cpus:0.01|mem:32"),
    works("filter_gpu_resources", Switch, "Offer agents that have gpus only to frameworks with the capability \
        GPU_RESOURCES.").default("true"),
    works("fair_sharing_excluded_resource_names", List, "Resources that do not count toward a share."),
    works("agent_ping_timeout", Lasting(Duration::from_secs(1), Duration::from_secs(900)), "The time between pings to \
        an agent, from 1secs to 15mins.").default("15secs").formerly("slave_ping_timeout"),
    works("max_agent_ping_timeouts", Between(1, 1_000_000), "How many pings in a row an agent may miss before it is \
        unreachable.").default("5").formerly("max_slave_ping_timeouts"),
    works("max_completed_frameworks", COUNT, "How many removed frameworks /state shows.").default("50"),
    works("max_completed_tasks_per_framework", COUNT, "How many ended tasks of each framework /state shows.")
        .default("1000"),
    works("max_unreachable_tasks_per_framework", COUNT, "How many unreachable tasks of each framework are \
        remembered.").default("1000"),
    works("agent_reregister_timeout", INTERVAL, "How long the agents of an earlier master have to come back before \
        they are unreachable.").default("10mins").formerly("slave_reregister_timeout"),
    works("recovery_agent_removal_limit", Percentage, "If more of those agents than this do not come back, the master \
        stops, and removes none of them.").default("100%").formerly("recovery_slave_removal_limit"),
    works("agent_removal_rate_limit", Form("COUNT/DURATION"), "How fast silent agents become unreachable, such as \
        1/10mins. One that answers while it waits its turn stays.").formerly("slave_removal_rate_limit"),
    works("allocator_agent_recovery_factor", Fraction, "If any role has a quota, a new master makes no offers until \
        this part of the agents is back.").default("0.8"),
    works("allocator_recovery_timeout", DURATION, "The longest time that offers wait for those agents.")
        .default("10mins"),
    works("registry_max_agent_count", COUNT, "How many unreachable agents are remembered, and how many gone ones.")
        .default("102400"),
    works("registry_max_agent_age", DURATION, "How long they are remembered.").default("2weeks"),
    works("registry_gc_interval", INTERVAL, "How often those that are older are forgotten.").default("15mins"),
    works("max_operator_event_stream_subscribers", COUNT, "How many operators may follow the event stream. A further \
        one ends the oldest stream.").default("1000"),
    works("publish_per_framework_metrics", Switch, "Have metrics for each framework.").default("true"),
    works("rate_limits", Document, "How many calls a second the frameworks of each principal may make, and how many may \
        wait, as a RateLimits."),

    ignored("offer_constraints_re2_max_mem", SIZE, INTERNAL).default("4KB"),
    ignored("offer_constraints_re2_max_program_size", COUNT, INTERNAL).default("100"),
    ignored("webui_dir", TEXT, "the web UI is part of the binary"),

    refused("allocator", TEXT, NO_MODULES).default("hierarchical").unless(&["hierarchical", "HierarchicalDRF"]),
    refused("framework_sorter", TEXT, ONLY_DRF).default("drf"),
    refused("role_sorter", TEXT, ONLY_DRF).default("drf").formerly("user_sorter"),
    refused("whitelist", File, "the master offers every agent").unless(&["*"]),
];
