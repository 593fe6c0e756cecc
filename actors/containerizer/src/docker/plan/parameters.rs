//! The `parameters` of a DOCKER container: options of `docker run`, put into the daemon's terms.

use std::net::IpAddr;

use mesolith_model::quoted;
use serde_json::{Value, json};

use self::Form::*;
use super::limits::PERIOD;

/// How a value is read, and how it joins its field.
#[derive(Clone, Copy)]
enum Form {
    /// It replaces the field.
    One(Reader),
    /// It is added to a list.
    Item(Reader),
    /// `KEY=VALUE` is added to an object.
    Pair,
    /// The function sets what it likes.
    Own(fn(&str, &mut Value) -> Result<(), &'static str>),
}

type Reader = fn(&str) -> Result<Value, &'static str>;

/// Names, the form, and the field, whose leading dot stands for `HostConfig`.
#[rustfmt::skip]
const PARAMETERS: &[(&str, Form, &str)] = &[
    ("add-host", Item(text), ".ExtraHosts"),
    ("blkio-weight", One(number), ".BlkioWeight"),
    ("cap-add", Item(text), ".CapAdd"),
    ("cap-drop", Item(text), ".CapDrop"),
    ("cgroup-parent", One(text), ".CgroupParent"),
    ("cgroupns", One(text), ".CgroupnsMode"),
    ("cpu-period", One(number), ".CpuPeriod"),
    ("cpu-quota", One(number), ".CpuQuota"),
    ("cpu-shares c", One(number), ".CpuShares"),
    ("cpus", One(quota), ".CpuQuota"),
    ("cpuset-cpus", One(text), ".CpusetCpus"),
    ("cpuset-mems", One(text), ".CpusetMems"),
    ("device", Item(device), ".Devices"),
    ("device-cgroup-rule", Item(text), ".DeviceCgroupRules"),
    ("dns", Item(address), ".Dns"),
    ("dns-option dns-opt", Item(text), ".DnsOptions"),
    ("dns-search", Item(text), ".DnsSearch"),
    ("domainname", One(text), "Domainname"),
    ("entrypoint", One(|program| Ok(json!([program]))), "Entrypoint"),
    ("env e", Pair, "Env"),
    ("expose", Own(|port, body| expose(port, body).map(drop)), ""),
    ("group-add", Item(text), ".GroupAdd"),
    ("hostname h", One(text), "Hostname"),
    ("init", One(switch), ".Init"),
    ("interactive i", One(switch), "OpenStdin"),
    ("ip", One(address), "Endpoint.IPAMConfig.IPv4Address"),
    ("ip6", One(address), "Endpoint.IPAMConfig.IPv6Address"),
    ("ipc", One(text), ".IpcMode"),
    ("label l", Pair, "Labels"),
    ("link", Item(text), ".Links"),
    ("log-driver", One(text), ".LogConfig.Type"),
    ("log-opt", Pair, ".LogConfig.Config"),
    ("memory m", One(size), ".Memory"),
    ("memory-reservation", One(size), ".MemoryReservation"),
    ("memory-swap", One(size), ".MemorySwap"),
    ("memory-swappiness", One(number), ".MemorySwappiness"),
    ("mount", Item(mount), ".Mounts"),
    ("network net", One(network), ".NetworkMode"),
    ("network-alias net-alias", Item(text), "Endpoint.Aliases"),
    ("no-healthcheck", One(|on| Ok(if switch(on)? == true { json!(["NONE"]) } else { Value::Null })), "Healthcheck.Test"),
    ("oom-kill-disable", One(switch), ".OomKillDisable"),
    ("oom-score-adj", One(number), ".OomScoreAdj"),
    ("pid", One(text), ".PidMode"),
    ("pids-limit", One(number), ".PidsLimit"),
    ("privileged", One(switch), ".Privileged"),
    ("publish p", Own(publish), ""),
    ("publish-all P", One(switch), ".PublishAllPorts"),
    ("read-only", One(switch), ".ReadonlyRootfs"),
    ("restart", Own(|policy, _| (policy == "no").then_some(()).ok_or("\"no\": frameworks restart tasks")), ""),
    // The agent removes it, once it has read how it ended.
    ("rm", Own(|on, _| switch(on).map(drop)), ""),
    ("runtime", One(text), ".Runtime"),
    ("security-opt", Item(text), ".SecurityOpt"),
    ("shm-size", One(size), ".ShmSize"),
    ("stop-signal", One(text), "StopSignal"),
    ("stop-timeout", One(number), "StopTimeout"),
    ("storage-opt", Pair, ".StorageOpt"),
    ("sysctl", Pair, ".Sysctls"),
    ("tmpfs", Own(tmpfs), ""),
    ("tty t", One(switch), "Tty"),
    ("ulimit", Item(ulimit), ".Ulimits"),
    ("user u", One(text), "User"),
    ("userns", One(text), ".UsernsMode"),
    ("uts", One(text), ".UTSMode"),
    ("volume v", Own(volume), ""),
    ("volume-driver", One(text), ".VolumeDriver"),
    ("volumes-from", Item(text), ".VolumesFrom"),
    ("workdir w", One(text), "WorkingDir"),
];

pub fn apply(key: &str, value: &str, body: &mut Value) -> Result<(), String> {
    let Some((_, form, path)) = PARAMETERS.iter().find(|(names, ..)| names.split(' ').any(|name| name == key)) else {
        let hint = if key == "gpus" { ", as GPUs are not" } else { "" };
        return Err(format!("the Docker parameter {} is not supported{hint}", quoted(key)));
    };
    let outcome = match form {
        One(read) => read(value).map(|value| *field(body, path) = value),
        Item(read) => read(value).map(|value| push(field(body, path), value)),
        Pair => {
            let (key, value) = value.split_once('=').unwrap_or((value, ""));
            (!key.is_empty()).then(|| field(body, path)[key] = json!(value)).ok_or("KEY=VALUE")
        }
        Own(set) => set(value, body),
    };
    outcome.map_err(|expected| format!("the Docker parameter {key:?} is {}: expected {expected}", quoted(value)))
}

fn field<'a>(body: &'a mut Value, path: &str) -> &'a mut Value {
    path.split('.').fold(body, |object, name| &mut object[if name.is_empty() { "HostConfig" } else { name }])
}

fn push(list: &mut Value, item: Value) {
    match list {
        Value::Array(items) => items.push(item),
        _ => *list = json!([item]),
    }
}

fn text(value: &str) -> Result<Value, &'static str> {
    Ok(value.into())
}

fn switch(value: &str) -> Result<Value, &'static str> {
    match value.trim().to_ascii_lowercase().as_str() {
        "" | "true" | "t" | "1" => Ok(true.into()),
        "false" | "f" | "0" => Ok(false.into()),
        _ => Err("true or false"),
    }
}

fn number(value: &str) -> Result<Value, &'static str> {
    value.trim().parse::<i64>().map(Value::from).map_err(|_| "a whole number")
}

fn quota(value: &str) -> Result<Value, &'static str> {
    let cpus = value.trim().parse::<f64>().ok().filter(|cpus| (0.0..1e6).contains(cpus));
    cpus.map(|cpus| json!((cpus * PERIOD).round() as i64)).ok_or("a number of processors, such as 1.5")
}

fn size(value: &str) -> Result<Value, &'static str> {
    let value = value.trim().to_ascii_lowercase();
    let rest = value.strip_suffix("ib").or(value.strip_suffix('b')).unwrap_or(&value);
    let power = "kmgtp".chars().position(|unit| rest.ends_with(unit)).map_or(0, |index| index + 1);
    let amount = rest[..rest.len() - power.min(1)].trim().parse::<f64>().ok();
    let bytes = amount.map(|amount| amount * 1024_f64.powi(power as i32));
    bytes.filter(|bytes| (-1.0..1e18).contains(bytes)).map(|bytes| json!(bytes as i64)).ok_or("a size, such as 64m")
}

fn address(value: &str) -> Result<Value, &'static str> {
    value.trim().parse::<IpAddr>().map(|address| json!(address.to_string())).map_err(|_| "an IP address")
}

fn network(value: &str) -> Result<Value, &'static str> {
    let is_name = !value.is_empty() && !value.contains(['/', '?', '#', '%', '\\', '=']) && !value.starts_with('.');
    is_name.then(|| value.into()).ok_or("the name of a network")
}

fn ulimit(value: &str) -> Result<Value, &'static str> {
    const FORM: &str = "NAME=SOFT[:HARD]";
    let (name, amounts) = value.split_once('=').ok_or(FORM)?;
    let (soft, hard) = amounts.split_once(':').unwrap_or((amounts, amounts));
    Ok(json!({"Name": name, "Soft": number(soft).or(Err(FORM))?, "Hard": number(hard).or(Err(FORM))?}))
}

fn device(value: &str) -> Result<Value, &'static str> {
    let (outside, inside, permissions) = match value.split(':').collect::<Vec<_>>()[..] {
        [path] => (path, path, "rwm"),
        [path, permissions] if !permissions.starts_with('/') => (path, path, permissions),
        [outside, inside] => (outside, inside, "rwm"),
        [outside, inside, permissions] => (outside, inside, permissions),
        _ => return Err("HOST_PATH[:PATH][:PERMISSIONS]"),
    };
    Ok(json!({"PathOnHost": outside, "PathInContainer": inside, "CgroupPermissions": permissions}))
}

fn mount(value: &str) -> Result<Value, &'static str> {
    let mut mount = json!({"Type": "volume"});
    for (key, value) in value.split(',').map(|option| option.split_once('=').unwrap_or((option, ""))) {
        match key {
            "type" => mount["Type"] = json!(value),
            "source" | "src" => mount["Source"] = json!(value),
            "target" | "destination" | "dst" => mount["Target"] = json!(value),
            "readonly" | "ro" => mount["ReadOnly"] = switch(value)?,
            "bind-propagation" => mount["BindOptions"]["Propagation"] = json!(value),
            "volume-driver" => mount["VolumeOptions"]["DriverConfig"]["Name"] = json!(value),
            "tmpfs-size" => mount["TmpfsOptions"]["SizeBytes"] = size(value)?,
            _ => return Err("only type, source, target, readonly, bind-propagation, volume-driver and tmpfs-size"),
        }
    }
    Ok(mount)
}

fn volume(value: &str, body: &mut Value) -> Result<(), &'static str> {
    match value.contains(':') {
        true => push(field(body, ".Binds"), value.into()),
        false if value.starts_with('/') => body["Volumes"][value] = json!({}),
        false => return Err("[SOURCE:]PATH[:OPTIONS]"),
    }
    Ok(())
}

fn tmpfs(value: &str, body: &mut Value) -> Result<(), &'static str> {
    let (path, options) = value.split_once(':').unwrap_or((value, ""));
    path.starts_with('/').then(|| field(body, ".Tmpfs")[path] = json!(options)).ok_or("PATH[:OPTIONS]")
}

/// Returns the port as the daemon spells it.
fn expose(value: &str, body: &mut Value) -> Result<String, &'static str> {
    let (port, protocol) = value.split_once('/').unwrap_or((value, "tcp"));
    let port = format!("{}/{protocol}", port.parse::<u16>().or(Err("PORT[/PROTOCOL], with a single port"))?);
    body["ExposedPorts"][&port] = json!({});
    Ok(port)
}

fn publish(value: &str, body: &mut Value) -> Result<(), &'static str> {
    const FORM: &str = "[[IP:]HOST_PORT:]PORT[/PROTOCOL], with single ports";
    let mut parts = value.rsplitn(3, ':');
    let port = expose(parts.next().unwrap_or_default(), body).or(Err(FORM))?;
    let (outside, ip) = (parts.next().unwrap_or_default(), parts.next().unwrap_or_default().trim_matches(['[', ']']));
    if !outside.is_empty() && outside.parse::<u16>().is_err() {
        return Err(FORM);
    }
    push(&mut field(body, ".PortBindings")[&port], json!({"HostIp": ip, "HostPort": outside}));
    Ok(())
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, test_runner::RngSeed};

    use super::*;

    fn applied(key: &str, value: &str, path: &str) -> Value {
        let mut body = json!({});
        apply(key, value, &mut body).unwrap();
        field(&mut body, path).take()
    }

    /// bollard drops a field that it does not know.
    #[test]
    fn every_field_of_the_table_reaches_the_daemon() {
        let samples = ["private", "1", "10.0.0.1", "a=1", "target=/a"];
        for (names, _, path) in PARAMETERS.iter().filter(|(.., path)| !["", "Env"].contains(path)) {
            let (key, mut body) = (names.split(' ').next().unwrap(), json!({}));
            assert!(samples.iter().any(|sample| apply(key, sample, &mut body).is_ok()), "{key}");
            let path = path.replace("Endpoint", "NetworkingConfig.EndpointsConfig.own");
            body["NetworkingConfig"]["EndpointsConfig"]["own"] =
                json!(body["Endpoint"].as_object().cloned().unwrap_or_default());
            let mut sent = json!(serde_json::from_value::<bollard::models::ContainerCreateBody>(body.clone()).unwrap());
            assert!(!field(&mut body, &path).is_null(), "{key}");
            assert_eq!(field(&mut sent, &path), field(&mut body, &path), "{key}");
        }
    }

    #[test]
    fn values_are_read_as_docker_run_reads_them() {
        assert_eq!(
            ["64m", "1.5GiB", "10", "-1"].map(|text| applied("m", text, ".Memory")),
            [64 << 20, 3 << 29, 10, -1]
        );
        assert_eq!(applied("cpus", "1.5", ".CpuQuota"), 150_000);
        assert_eq!(applied("ulimit", "nofile=10:20", ".Ulimits"), json!([{"Name": "nofile", "Soft": 10, "Hard": 20}]));
        assert_eq!(applied("label", "a=b=c", "Labels"), json!({"a": "b=c"}));
        assert_eq!(
            applied("p", "[::1]:8:9/udp", ".PortBindings"),
            json!({"9/udp": [{"HostIp": "::1", "HostPort": "8"}]})
        );
        assert_eq!(applied("device", "/dev/a:r", ".Devices")[0]["PathInContainer"], "/dev/a");
        assert_eq!(applied("tmpfs", "/run:size=1m", ".Tmpfs"), json!({"/run": "size=1m"}));
    }

    #[test]
    fn a_fault_names_the_parameter() {
        let fault = |key, value| apply(key, value, &mut json!({})).unwrap_err();
        assert_eq!(fault("colour", "red"), "the Docker parameter \"colour\" is not supported");
        assert_eq!(
            fault("shm-size", "big"),
            "the Docker parameter \"shm-size\" is \"big\": expected a size, such as 64m"
        );
        assert!(fault("restart", "always").contains("frameworks restart tasks"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), failure_persistence: None, ..Default::default() })]

        #[test]
        fn any_values_are_taken_or_refused_by_name(
            given in prop::collection::vec((0..PARAMETERS.len(), "[/:=,.é0-9a-ckm-]{0,8}"), 0..40),
        ) {
            let mut body = json!({});
            for (index, value) in given {
                let key = PARAMETERS[index].0.split(' ').next().unwrap();
                prop_assert!(apply(key, &value, &mut body).err().is_none_or(|fault| fault.contains(key)));
            }
        }
    }
}
