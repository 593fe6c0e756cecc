//! What an agent offers: the resources that its flags give, and those that it finds on the machine.

use std::{
    fs, io,
    ops::RangeInclusive,
    path::{Path, PathBuf},
};

use mesolith_model::{Amount, Format, Invalid, Name, Ranges, Resource, Resources, Role, Scalar, quoted};
use mesolith_wire::{json, v1};

/// The ports that an agent offers unless it is told others.
pub const PORTS: RangeInclusive<u64> = 31000..=32000;
const MB: u64 = 1 << 20;

/// The resources that the flags give.
pub struct Declared {
    listed: Vec<Resource>,
    default_role: Role,
}

impl Declared {
    /// Reads `--resources`, and refuses what only an operation or a provider may bring about.
    pub fn parse(text: &str, default_role: Role) -> Result<Self, Invalid> {
        let listed = Resource::parse_list(text, &default_role)?;
        for resource in &listed {
            let name = resource.name().as_str();
            // " cpus" would be a resource of its own, beside the detected cpus.
            if name != name.trim() || name.contains(char::is_control) {
                return Err(Invalid(format!("the name {} has a stray space or control character", quoted(name))));
            }
            let wire = Resources::from_iter([resource.clone()]).to_wire(Format::Refined, None);
            let fault = match resource.amount() {
                _ if resource.reservations().iter().any(|own| own.dynamic) => "a dynamic reservation",
                _ if resource.disk().is_some_and(|disk| disk.persistence.is_some()) => "a persistent volume",
                _ if resource.is_revocable() => "a revocable resource",
                _ if wire.iter().any(|wire| wire.provider_id.is_some()) => "a provider_id",
                Amount::Ranges(ranges) if *resource.name() == Name::PORTS && exceeds_tcp(ranges) => {
                    "a port above 65535"
                }
                _ => continue,
            };
            return Err(Invalid(format!("{name}: an agent cannot start with {fault}")));
        }
        Ok(Self { listed, default_role })
    }

    /// Reads the resources that a hook has given, by the rules of the flag. Nothing is added to them.
    pub fn from_wire(list: &[v1::Resource]) -> Result<Resources, Invalid> {
        let text = format!("[{}]", list.iter().map(json::to_string).collect::<Vec<_>>().join(","));
        Ok(Self::parse(&text, Role::any())?.listed.into_iter().collect())
    }

    /// Adds what the machine has of each usual resource that was not named.
    pub fn complete(self, machine: &Machine) -> Result<Resources, Invalid> {
        let whole = |count| Amount::Scalar(Scalar::whole(count));
        let found = [
            (Name::CPUS, whole(machine.cpus)),
            (Name::MEM, whole(spare(machine.mem / MB, 1024))),
            (Name::DISK, whole(spare(machine.disk / MB, 5 * 1024))),
            (Name::PORTS, Amount::Ranges(Ranges::new(vec![machine.ports.clone().into_inner()])?)),
        ];
        let mut all = self.listed;
        for (name, amount) in found {
            if all.iter().all(|resource| *resource.name() != name) {
                all.push(Resource::new(name, &self.default_role, amount)?);
            }
        }
        Ok(all.into_iter().collect())
    }
}

fn exceeds_tcp(ports: &Ranges) -> bool {
    ports.spans().last().is_some_and(|(_, last)| *last > u16::MAX.into())
}

/// Leaves `kept` to the system, but never more than half.
fn spare(total: u64, kept: u64) -> u64 {
    total.saturating_sub(kept).max(total / 2)
}

/// What this process may use of the machine. Memory and disk are in bytes.
pub struct Machine {
    cpus: u64,
    mem: u64,
    disk: u64,
    ports: RangeInclusive<u64>,
}

impl Machine {
    /// Measures within the limits of this process's cgroup and affinity, and on the file system of `work_dir`.
    pub fn measure(work_dir: &Path, ports: RangeInclusive<u64>) -> io::Result<Self> {
        let (system, disk) = (rustix::system::sysinfo(), rustix::fs::statvfs(work_dir)?);
        let installed = u128::from(system.totalram) * u128::from(system.mem_unit);
        let installed = u64::try_from(installed).unwrap_or(u64::MAX);
        let membership = fs::read_to_string("/proc/self/cgroup").unwrap_or_default();
        Ok(Self {
            cpus: std::thread::available_parallelism().map_or(1, |count| count.get() as u64),
            mem: memory_limit(&membership, Path::new("/sys/fs/cgroup")).map_or(installed, |limit| limit.min(installed)),
            disk: disk.f_blocks.saturating_mul(disk.f_frsize),
            ports,
        })
    }
}

/// The lowest limit on the cgroups in `membership` and their ancestors, in version 1 or 2 of cgroups.
fn memory_limit(membership: &str, mount: &Path) -> Option<u64> {
    let mut files: Vec<PathBuf> = Vec::new();
    for line in membership.lines() {
        let (root, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => (mount.to_owned(), "memory.max", group),
            [_, "memory", group] => (mount.join("memory"), "memory.limit_in_bytes", group),
            _ => continue,
        };
        files.extend(Path::new(group.trim_start_matches('/')).ancestors().map(|group| root.join(group).join(file)));
    }
    files.iter().filter_map(|file| fs::read_to_string(file).ok()?.trim().parse().ok()).min()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn offered(text: &str, role: &str, mem_mb: u64, disk_mb: u64) -> String {
        let machine = Machine { cpus: 8, mem: mem_mb * MB, disk: disk_mb * MB, ports: PORTS };
        Declared::parse(text, role.parse().unwrap()).unwrap().complete(&machine).unwrap().to_string()
    }

    #[test]
    fn detection_leaves_memory_and_disk_to_the_system_but_never_more_than_half() {
        assert_eq!(offered("", "*", 4096, 20480), "cpus:8;mem:3072;disk:15360;ports:[31000-32000]");
        assert_eq!(offered("", "*", 1500, 8000), "cpus:8;mem:750;disk:4000;ports:[31000-32000]");
    }

    #[test]
    fn any_mention_of_a_name_switches_its_detection_off() {
        assert_eq!(offered("cpus(web):2;disk:0;ports:[]", "*", 4096, 20480), "cpus(web):2;mem:3072");
    }

    #[test]
    fn the_default_role_reserves_what_is_detected_too() {
        assert_eq!(
            offered("cpus(*):2;disk:1", "db", 4096, 0),
            "cpus:2;mem(db):3072;disk(db):1;ports(db):[31000-32000]"
        );
    }

    #[test]
    fn what_only_operations_and_providers_bring_about_is_refused() {
        for (fields, fault) in [
            (r#""reservations": [{"type": "DYNAMIC", "role": "web"}]"#, "a dynamic reservation"),
            (r#""role": "web", "disk": {"persistence": {"id": "v"}}"#, "a persistent volume"),
            (r#""revocable": {}"#, "a revocable resource"),
            (r#""provider_id": {"value": "p"}"#, "a provider_id"),
        ] {
            let text = format!(r#"[{{"name": "disk", "type": "SCALAR", "scalar": {{"value": 1}}, {fields}}}]"#);
            let error = Declared::parse(&text, Role::any()).err().unwrap();
            assert_eq!(error.0, format!("disk: an agent cannot start with {fault}"));
        }
        assert!(Declared::parse("ports:[31000-320000]", Role::any()).err().unwrap().0.ends_with("above 65535"));
    }

    #[test]
    fn a_name_with_stray_characters_is_refused() {
        for name in [" cpus ", "cpus\\u0000"] {
            let text = format!(r#"[{{"name": "{name}", "type": "SCALAR", "scalar": {{"value": 1}}}}]"#);
            assert!(Declared::parse(&text, Role::any()).err().unwrap().0.contains("stray space"));
        }
    }

    #[test]
    fn the_memory_limit_is_the_lowest_on_the_way_to_the_root() {
        let mount = tempfile::tempdir().unwrap();
        let limits =
            [("a/b/memory.max", "max\n"), ("a/memory.max", "300\n"), ("memory/memory.limit_in_bytes", "200\n")];
        for (file, limit) in limits {
            fs::create_dir_all(mount.path().join(file).parent().unwrap()).unwrap();
            fs::write(mount.path().join(file), limit).unwrap();
        }
        assert_eq!(memory_limit("0::/a/b\n", mount.path()), Some(300));
        assert_eq!(memory_limit("5:cpu:/a\n4:memory:/docker/x\n", mount.path()), Some(200));
        assert_eq!(memory_limit("0::/\n", mount.path()), None);
    }

    #[test]
    fn this_machine_has_some_of_everything() {
        let machine = Machine::measure(&std::env::temp_dir(), PORTS).unwrap();
        assert!(machine.cpus > 0 && machine.mem > 0 && machine.disk > 0);
    }
}
