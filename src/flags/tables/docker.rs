//! The agent's flags for Docker and images.

use crate::flags::{
    kind::{DURATION, Kind::*, TEXT},
    row::{Flag, ignored, refused},
};

const NO_DOCKER: &str = "Mesolith runs neither Docker nor images";
const NO_NETWORKS: &str = "tasks use the host's network";

#[rustfmt::skip]
pub const DOCKER: &[Flag] = &[
    ignored("appc_simple_discovery_uri_prefix", TEXT, NO_DOCKER).default("http://"),
    ignored("appc_store_dir", TEXT, NO_DOCKER).default("/tmp/mesos/store/appc"),
    ignored("default_container_dns", Json, NO_NETWORKS),
    ignored("docker", TEXT, NO_DOCKER).default("docker"),
    ignored("docker_config", Secret, NO_DOCKER),
    ignored("docker_ignore_runtime", Switch, NO_DOCKER).default("false"),
    ignored("docker_kill_orphans", Switch, NO_DOCKER).default("true"),
    ignored("docker_mesos_image", TEXT, NO_DOCKER),
    ignored("docker_registry", TEXT, NO_DOCKER).default("https://registry-1.docker.io"),
    ignored("docker_remove_delay", DURATION, NO_DOCKER).default("6hrs"),
    ignored("docker_socket", TEXT, NO_DOCKER).default("/var/run/docker.sock"),
    ignored("docker_stop_timeout", DURATION, NO_DOCKER).default("0ns"),
    ignored("docker_store_dir", TEXT, NO_DOCKER).default("/tmp/mesos/store/docker"),
    ignored("docker_volume_checkpoint_dir", TEXT, NO_DOCKER).default("/var/run/mesos/isolators/docker/volume"),
    ignored("docker_volume_chown", Switch, NO_DOCKER).default("false"),
    ignored("image_gc_config", Json, NO_DOCKER),
    ignored("image_provisioner_backend", TEXT, NO_DOCKER),
    ignored("sandbox_directory", TEXT, NO_DOCKER).default("/mnt/mesos/sandbox"),
    refused("containerizers", List, NO_DOCKER).default("mesos"),
    refused("image_providers", List, NO_DOCKER),
];
