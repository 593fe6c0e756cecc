//! The flags of isolation.

use std::path::PathBuf;

use mesolith_containerizer::isolation::{Config, Isolator};
use mesolith_model::{container, units};
use mesolith_wire::{Wire, json, v1};

use crate::{Error, flags::Flags};

/// Flags that would promise what nothing does without their isolator, and whether Docker also heeds them.
const NEEDS: [(&str, Isolator, bool); 8] = [
    ("cgroups_enable_cfs", Isolator::Cpu, true),
    ("cgroups_limit_swap", Isolator::Memory, true),
    ("cgroups_pids_limit", Isolator::Pids, false),
    ("enforce_container_disk_quota", Isolator::Disk, false),
    ("disallow_sharing_agent_ipc_namespace", Isolator::IpcNamespace, false),
    ("disallow_sharing_agent_pid_namespace", Isolator::PidNamespace, false),
    ("bounding_capabilities", Isolator::Capabilities, false),
    ("effective_capabilities", Isolator::Capabilities, false),
];

pub(super) fn settings(flags: &Flags) -> Result<Config, Error> {
    let path = |name| PathBuf::from(flags.text(name).unwrap_or_default().trim());
    let size = |text: &str| (!text.is_empty()).then(|| units::parse_size(text)).transpose();
    let config = Config {
        isolators: flags.read("isolation", Isolator::parse_list)?,
        linux_launcher: flags.text("launcher") == Some("linux"),
        cgroups_hierarchy: path("cgroups_hierarchy"),
        cgroups_root: path("cgroups_root"),
        destroy_timeout: flags.get("cgroups_destroy_timeout"),
        enable_cfs: flags.get("cgroups_enable_cfs"),
        limit_swap: flags.get("cgroups_limit_swap"),
        pids_limit: flags.get::<Option<u32>>("cgroups_pids_limit").map(u64::from),
        default_shm_size: flags.read("default_container_shm_size", size)?,
        disallow_sharing_pids: flags.get("disallow_sharing_agent_pid_namespace"),
        disallow_sharing_ipc: flags.get("disallow_sharing_agent_ipc_namespace"),
        host_path_creation: flags.read("host_path_volume_force_creation", folders)?,
        effective_capabilities: flags.read("effective_capabilities", message)?,
        bounding_capabilities: flags.read("bounding_capabilities", message)?,
        disk_watch_interval: flags.get("container_disk_watch_interval"),
        enforce_disk_quota: flags.get("enforce_container_disk_quota"),
    };
    check(flags, &config).map(|()| config)
}

fn check(flags: &Flags, config: &Config) -> Result<(), Error> {
    let wants_posix = flags.is_given("launcher") && !config.linux_launcher;
    if let Some(isolator) = config.isolators.iter().find(|isolator| wants_posix && isolator.needs_mounts()) {
        return Err(flags.error("launcher", format!("{} needs the linux launcher", isolator.name())));
    }
    let has_docker = ["containerizers", "image_providers"]
        .iter()
        .any(|name| flags.text(name).is_some_and(|list| list.to_ascii_lowercase().contains("docker")));
    for (name, isolator, docker_heeds) in NEEDS {
        let is_set = flags.text(name).is_some_and(|text| !["", "false"].contains(&text));
        if is_set && !config.has(isolator) && !(docker_heeds && has_docker) {
            return Err(flags.error(name, format!("it needs {} in --isolation", isolator.name())));
        }
    }
    Ok(())
}

pub(super) fn default_info(flags: &Flags) -> Result<Option<v1::ContainerInfo>, Error> {
    let info = flags.read("default_container_info", message)?;
    container::check_supported(info.as_ref()).map_err(|fault| flags.error("default_container_info", fault))?;
    Ok(info)
}

fn folders(text: &str) -> Result<Vec<PathBuf>, &'static str> {
    let folders: Vec<_> = text.split(':').map(str::trim).filter(|own| !own.is_empty()).map(PathBuf::from).collect();
    if folders.iter().all(|folder| folder.is_absolute()) { Ok(folders) } else { Err("expected absolute paths") }
}

/// A misspelt field would weaken isolation, so it is an error.
fn message<M: Wire>(text: &str) -> Result<Option<M>, String> {
    if text.is_empty() {
        return Ok(None);
    }
    let decoded = json::from_slice::<M>(text.as_bytes()).map_err(|fault| fault.to_string())?;
    decoded.ignored.first().map_or(Ok(Some(decoded.message)), |unknown| Err(unknown.to_string()))
}
