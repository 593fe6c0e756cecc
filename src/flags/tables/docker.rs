//! The agent's flags for Docker and images.

use crate::flags::{
    kind::{DURATION, INTERVAL, Kind::*, TEXT},
    row::{Flag, ignored, works},
};

const NO_APPC: &str = "Appc images are not supported";
const NO_STORE: &str = "the Docker daemon keeps all images and volumes";

#[rustfmt::skip]
pub const DOCKER: &[Flag] = &[
    works("containerizers", List, "The kinds of container to run: mesos, docker, or both.").default("mesos"),
    works("image_providers", List, "With docker, a MESOS container can have an image, which Docker then runs."),
    works("docker_socket", Form("PATH"), "Where the Docker daemon listens.").default("/var/run/docker.sock"),
    works("docker_config", Secret,
        "A config.json or .dockercfg of Docker, or its JSON: the registry credentials for tasks that bring none."),
    works("docker_registry", Form("URL"), "The registry for the images of MESOS containers whose names have no host.")
        .default("https://registry-1.docker.io"),
    works("docker_pull_stall_timeout", INTERVAL, "How long the pull of an image may go without progress.")
        .default("5mins"),
    works("docker_remove_delay", DURATION, "How long a Docker container is kept after its end.").default("0ns"),
    works("docker_stop_timeout", DURATION,
        "The least time from SIGTERM to SIGKILL for a DOCKER task without a kill policy.").default("0ns"),
    works("sandbox_directory", Form("PATH"), "Where the sandbox appears in a container with an image.")
        .default("/mnt/mesos/sandbox"),
    works("default_container_dns", Json, "The name servers of DOCKER containers on bridge and user networks."),
    ignored("appc_simple_discovery_uri_prefix", TEXT, NO_APPC).default("http://"),
    ignored("appc_store_dir", TEXT, NO_APPC).default("/tmp/mesos/store/appc"),
    ignored("docker", TEXT, "the agent talks to the daemon itself, at --docker_socket").default("docker"),
    ignored("docker_ignore_runtime", Switch, "Docker applies an image's settings").default("false").unless(&["false"]),
    ignored("docker_kill_orphans", Switch, "an agent removes the orphans of its own work_dir, and no others")
        .default("true").unless(&["true"]),
    ignored("docker_mesos_image", TEXT, "a Docker task has no executor that would need an image"),
    ignored("docker_store_dir", TEXT, NO_STORE).default("/tmp/mesos/store/docker"),
    ignored("docker_volume_checkpoint_dir", TEXT, NO_STORE).default("/var/run/mesos/isolators/docker/volume"),
    ignored("docker_volume_chown", Switch, NO_STORE).default("false"),
    ignored("image_gc_config", Json, NO_STORE),
    ignored("image_provisioner_backend", TEXT, NO_STORE),
];
