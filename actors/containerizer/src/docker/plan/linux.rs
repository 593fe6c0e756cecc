//! Resource limits, namespaces and capabilities. The agent's rules for them bind MESOS containers, as in Mesos.

use mesolith_wire::v1::{self, container_info::Type, linux_info::IpcMode};
use serde_json::{Value, json};

use super::Outer;
use crate::isolation::{Config, Isolator};

pub fn describe(info: &v1::ContainerInfo, outer: &Outer, config: &Config, settings: &mut Value) -> Result<(), String> {
    let rlimits = info.rlimit_info.iter().flat_map(|info| &info.rlimits).map(|limit| {
        let name = limit.r#type().as_str_name().trim_start_matches("RLMT_").to_ascii_lowercase();
        let amount = |amount: Option<u64>| amount.and_then(|amount| i64::try_from(amount).ok()).unwrap_or(-1);
        json!({"Name": name, "Soft": amount(limit.soft), "Hard": amount(limit.hard)})
    });
    settings["Ulimits"] = rlimits.collect();
    settings["PidsLimit"] = json!(config.pids_limit);
    let (linux, none) = (info.linux_info.clone().unwrap_or_default(), Config::default());
    let rules = if info.r#type() == Type::Mesos { config } else { &none };
    settings["ShmSize"] = json!(linux.shm_size.map(|size| u64::from(size) << 20).or(rules.default_shm_size));
    if rules.has(Isolator::NoNewPrivileges) {
        settings["SecurityOpt"] = json!(["no-new-privileges"]);
    }
    let namespaces = [
        ("PidMode", "pid", linux.share_pid_namespace(), rules.disallow_sharing_pids, Isolator::PidNamespace),
        (
            "IpcMode",
            "ipc",
            linux.ipc_mode() == IpcMode::ShareParent,
            rules.disallow_sharing_ipc,
            Isolator::IpcNamespace,
        ),
    ];
    for (field, kind, _, is_forbidden, isolator) in namespaces.into_iter().filter(|(_, _, is_shared, ..)| *is_shared) {
        settings[field] = match &outer.name {
            Some(name) => json!(format!("container:{name}")),
            None if outer.exists && config.has(isolator) => {
                return Err(format!("sharing the {kind} namespace of a parent without an image is not supported"));
            }
            None if is_forbidden => return Err(format!("this agent has --disallow_sharing_agent_{kind}_namespace")),
            None => json!("host"),
        };
    }
    describe_capabilities(&linux, rules, settings)
}

/// Docker has one set, which only root holds. So that is the effective one, or else the bounding one.
#[allow(deprecated)]
fn describe_capabilities(linux: &v1::LinuxInfo, rules: &Config, settings: &mut Value) -> Result<(), String> {
    let effective = [&linux.effective_capabilities, &linux.capability_info, &rules.effective_capabilities];
    let bounds = [&linux.bounding_capabilities, &rules.bounding_capabilities];
    let Some(set) = effective.into_iter().chain(bounds).flatten().next() else { return Ok(()) };
    let is_beyond = |number: &i32| bounds.into_iter().flatten().any(|bound| !bound.capabilities.contains(number));
    if let Some(beyond) = set.capabilities().find(|own| is_beyond(&(*own as i32))) {
        return Err(format!("the bounding capabilities lack {}", beyond.as_str_name()));
    }
    settings["CapDrop"] = json!(["ALL"]);
    settings["CapAdd"] = set.capabilities().map(|capability| capability.as_str_name()).collect();
    Ok(())
}
