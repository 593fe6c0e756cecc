//! What a container may use, as its tasks come and go, and what the containerizer reports of its confinement.

use std::{
    collections::{BTreeMap, BTreeSet, VecDeque},
    net::IpAddr,
};

use mesolith_containerizer::{Allowance, Command, Confinement, Limit, Limitation, Parent, Volume};
use mesolith_model::{ContainerId, Name, Resource, Resources, Run, Task, TaskStateExt, docker, mount_point};
use mesolith_wire::{
    store,
    v1::{self, TaskState, agent::response::WaitContainer, network_info, task_status::Reason},
};

use super::{Agent, Effect, container::Phase, updates::News};

const MEGABYTE: f64 = (1 << 20) as f64;

/// A sum of requests and limits of one resource, in thousandths, from which a part can be taken again exactly.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
struct Sum {
    request: i128,
    /// The finite limits, and the requests of the parts that state none.
    cap: i128,
    /// How many parts state a limit.
    limits: i128,
    /// How many of those are infinite.
    infinite: i128,
}

impl Sum {
    fn add(&mut self, request: f64, limit: Option<f64>, sign: i128) {
        let thousandths = |value: f64| i128::from((value * 1000.0).round() as u64);
        self.request += sign * thousandths(request);
        self.cap += sign * thousandths(limit.filter(|limit| limit.is_finite()).unwrap_or(request));
        self.limits += sign * i128::from(limit.is_some());
        self.infinite += sign * i128::from(limit.is_some_and(f64::is_infinite));
    }

    fn request(&self) -> f64 {
        self.request as f64 / 1000.0
    }

    fn limit(&self) -> Option<f64> {
        (self.limits > 0).then(|| if self.infinite > 0 { f64::INFINITY } else { self.cap as f64 / 1000.0 })
    }
}

/// What some tasks and executors ask for together.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) struct Demand {
    cpus: Sum,
    memory: Sum,
    /// In sandboxes, without volumes.
    disk: Sum,
}

impl Demand {
    /// With the `sign` -1, takes away.
    pub fn add(&mut self, resources: &Resources, limits: Option<&BTreeMap<String, v1::value::Scalar>>, sign: i128) {
        let limit = |name| Some(limits?.get(name)?.value);
        let in_sandbox = resources.iter().filter(|own| *own.name() == Name::DISK && own.disk().is_none());
        self.cpus.add(resources.quantity(&Name::CPUS).to_f64(), limit("cpus"), sign);
        self.memory.add(resources.quantity(&Name::MEM).to_f64(), limit("mem"), sign);
        self.disk.add(in_sandbox.map(|own| own.quantity().to_f64()).sum(), None, sign);
    }

    fn add_task(&mut self, task: &Task, sign: i128) {
        self.add(&task.resources, task.details().map(|own| &own.limits), sign);
    }

    pub fn allowance(&self) -> Allowance {
        Allowance {
            cpus: self.cpus.request(),
            memory: bytes(self.memory.request()),
            disk: bytes(self.disk.request()),
            cpu_limit: self.cpus.limit(),
            memory_limit: self.memory.limit().map(bytes),
        }
    }
}

/// Infinity becomes `u64::MAX`.
fn bytes(megabytes: f64) -> u64 {
    (megabytes * MEGABYTE) as u64
}

/// The tasks of an executor that have not ended. It is kept up step by step, since there may be thousands.
#[derive(Debug, Default)]
pub(super) struct Load {
    pub tasks: usize,
    demand: Demand,
    with_volumes: BTreeSet<Run>,
    /// The volumes that an executor in an image was started with.
    pub mounted: Vec<Volume>,
    /// How the latest members of a pod have ended, for callers who wait late.
    pub ends: VecDeque<(ContainerId, WaitContainer)>,
}

impl Load {
    pub fn is_empty(&self) -> bool {
        self.tasks == 0
    }
}

impl Agent {
    /// Makes a task one of an executor's.
    pub(super) fn join(&mut self, executor: Run, run: Run) {
        let (task, Some(container)) = (&self.tasks[&run].record, self.containers.get_mut(&executor)) else { return };
        container.tasks.insert(task.id.clone(), run);
        let Some(load) = container.load.as_mut().filter(|_| !task.state.is_terminal()) else { return };
        load.tasks += 1;
        load.demand.add_task(task, 1);
        load.with_volumes.extend(task.resources.volumes().next().map(|_| run));
        self.resized.insert(executor);
    }

    /// Takes a task that has just ended off its executor's load.
    pub(super) fn relieve(&mut self, run: Run) {
        let Some(executor) = self.executor_of(run) else { return };
        let Some(load) = self.containers.get_mut(&executor).and_then(|own| own.load.as_mut()) else { return };
        load.tasks -= 1;
        load.demand.add_task(&self.tasks[&run].record, -1);
        load.with_volumes.remove(&run);
        self.resized.insert(executor);
    }

    /// The executor that a task has been given to.
    pub(super) fn executor_of(&self, task: Run) -> Option<Run> {
        match self.tasks.get(&task)?.container? {
            own if own == task => self.containers.get(&own)?.pod(),
            executor => Some(executor),
        }
    }

    /// One for each container that has changed in a step. They go before the launches that need the room.
    pub(super) fn take_resizes(&mut self) -> Vec<Effect> {
        let resize = |run| {
            let container = self.containers.get(&run).filter(|own| matches!(own.phase, Phase::Running(_)))?;
            Some(Effect::Container(Command::Resize(container.facts.id.clone(), self.allowance(run), self.mounts(run))))
        };
        let resizes = self.resized.iter().copied().filter_map(resize).collect();
        self.resized.clear();
        resizes
    }

    /// `stated` is a task's own container, whose secrets its record lacks.
    pub(super) fn confinement(&self, run: Run, stated: Option<&v1::ContainerInfo>) -> Confinement {
        let membership = self.containers[&run].facts.membership.as_ref();
        Confinement {
            info: stated.or(self.container_info(run)).map(|info| info.clone().into()),
            allowance: self.allowance(run),
            parent: membership.map(|own| Parent { container: own.parent.clone(), is_visit: false }),
            volumes: self.mounts(run),
            ..Default::default()
        }
    }

    /// The agent's default is for what stands on its own, and gives a pod no image.
    pub(super) fn container_info(&self, run: Run) -> Option<&v1::ContainerInfo> {
        let container = &self.containers[&run];
        let own = match &container.facts.executor {
            Some(executor) => executor.info.container.as_deref(),
            None => self.tasks.get(&run).and_then(|task| task.record.details()?.container.as_ref()),
        };
        let fits = |info: &&_| container.pod().is_none() && !(container.is_pod() && docker::has_image(info));
        own.or_else(|| self.config.containers.default_info.as_ref().filter(fits))
    }

    pub(super) fn has_image(&self, run: Run) -> bool {
        self.container_info(run).is_some_and(docker::has_image)
    }

    pub(super) fn allowance(&self, run: Run) -> Allowance {
        let container = &self.containers[&run];
        let mut demand = container.load.as_ref().map(|load| load.demand).unwrap_or_default();
        match &container.facts.executor {
            Some(executor) => demand.add(&executor.resources, None, 1),
            None => self.tasks.get(&run).into_iter().for_each(|task| demand.add_task(&task.record, 1)),
        }
        demand.allowance()
    }

    /// The persistent volumes of a container and its tasks. A pod has those of its members only so that the others can
    /// mount them, and is not to fail for one.
    pub(super) fn mounts(&self, run: Run) -> Vec<Volume> {
        let container = &self.containers[&run];
        let has_tasks = !container.is_pod() || container.phase != Phase::Starting;
        let tasks = container.load.iter().filter(|_| has_tasks).flat_map(|load| &load.with_volumes);
        let mut all = self.volumes_for(run);
        for volume in tasks.flat_map(|task| self.volumes_for(*task)) {
            if !all.contains(&volume) {
                all.push(volume);
            }
        }
        all
    }

    /// Those of a task, or of an executor itself.
    pub(super) fn volumes_for(&self, run: Run) -> Vec<Volume> {
        let describe = |volume: &Resource| {
            Some(Volume {
                folder: volume.volume_folder(&self.config.work_dir)?,
                mount_point: mount_point(volume).ok()?,
                read_only: volume.disk()?.volume.as_ref()?.mode() == v1::volume::Mode::Ro,
                size: bytes(volume.quantity().to_f64()),
            })
        };
        self.resources_of(run).into_iter().flat_map(Resources::volumes).filter_map(describe).collect()
    }

    pub(super) fn note_mounts(&mut self, run: Run, volumes: &[Volume]) {
        if let Some(load) = self.containers.get_mut(&run).and_then(|own| own.load.as_mut()) {
            volumes.clone_into(&mut load.mounted);
        }
    }

    pub(super) fn networked(&mut self, run: Run, addresses: Vec<(String, IpAddr)>) {
        let mut by_name = BTreeMap::<_, Vec<_>>::new();
        addresses.into_iter().for_each(|(name, ip)| by_name.entry(name).or_default().push(ip_address(ip)));
        let describe = |(name, ip_addresses)| v1::NetworkInfo { name: Some(name), ip_addresses, ..Default::default() };
        self.containers.entry(run).and_modify(|own| own.networks = by_name.into_iter().map(describe).collect());
        self.store_container(run);
    }

    /// A container's own networks, or else the agent's address.
    pub(super) fn networks(&self, run: Run) -> Vec<v1::NetworkInfo> {
        match &self.containers[&run].networks[..] {
            [] => {
                let ip_addresses = vec![ip_address(self.config.node.address.ip())];
                vec![v1::NetworkInfo { ip_addresses, ..Default::default() }]
            }
            own => own.into(),
        }
    }

    pub(super) fn limited(&mut self, run: Run, limitation: Limitation) {
        self.containers.entry(run).and_modify(|own| own.limitation = Some(describe_limitation(limitation).into()));
        self.stop_checks(run);
        self.store_container(run);
    }
}

fn ip_address(ip: IpAddr) -> network_info::IpAddress {
    let protocol = if ip.is_ipv4() { network_info::Protocol::IPv4 } else { network_info::Protocol::IPv6 };
    network_info::IpAddress { protocol: Some(protocol.into()), ip_address: Some(ip.to_string()) }
}

/// It names the most that was used.
pub(super) fn describe_limitation(Limitation { kind, used, message }: Limitation) -> store::Limitation {
    let (reason, name) = match kind {
        Limit::Memory => (Reason::ContainerLimitationMemory, "mem"),
        Limit::Disk => (Reason::ContainerLimitationDisk, "disk"),
    };
    let resource = v1::Resource {
        name: name.into(),
        r#type: v1::value::Type::Scalar.into(),
        scalar: Some(v1::value::Scalar { value: (used as f64 / MEGABYTE).ceil() }),
        ..Default::default()
    };
    store::Limitation {
        reason: reason.into(),
        message,
        exceeded: v1::TaskResourceLimitation { resources: vec![resource] },
    }
}

impl News {
    pub fn of_limitation(limitation: &store::Limitation) -> Self {
        Self {
            limitation: Some(limitation.exceeded.clone()),
            ..Self::from_agent(TaskState::TaskFailed, limitation.reason(), &limitation.message)
        }
    }
}
