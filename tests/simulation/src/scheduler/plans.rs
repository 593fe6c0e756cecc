//! What a framework does with its offers.

use std::time::Duration;

use mesolith_model::{
    Amount, Format, Name, Operation, Resource, Resources,
    scheduler::{Accept, Call, NamedOperation, Step},
};
use mesolith_wire::v1::{
    self, OperationState, TaskState, executor_info,
    offer::operation::{self, Type},
    resource::{
        ReservationInfo,
        disk_info::{Persistence, source},
        reservation_info,
    },
};

use super::{Belief, Scheduler};
use crate::{
    env::Env,
    oracle::{TaskTruth, host_of, things},
};

/// The ids of each framework's executors: a custom one, a custom one for groups, and a DEFAULT one.
pub const EXECUTORS: [&str; 3] = ["e", "g", "pod"];

/// The offers of one agent, as the steps so far have left them.
struct Pool {
    agent: v1::AgentId,
    host: usize,
    left: Resources,
}

impl Scheduler {
    pub(super) fn accept(&mut self, env: &mut Env) -> Option<()> {
        let first = env.pick(&self.offers)?;
        let mut pool = Pool { agent: first.agent_id.clone(), host: host_of(first), left: Resources::default() };
        let mut offers = Vec::new();
        for offer in self.offers.extract_if(.., |offer| offer.agent_id == pool.agent) {
            let new = Resources::from_wire(&offer.resources).unwrap();
            pool.left += &new.without(&pool.left.shared());
            offers.push(offer.id.value);
        }
        let count = env.rng.u8(1..4);
        let step = |_| match env.rng.u8(..8) {
            0..3 => self.launch(&mut pool, env),
            3 => self.launch_group(&mut pool, env),
            _ => self.operate(&mut pool, env),
        };
        let steps = (0..count).filter_map(step).collect();
        self.send(Call::Accept(Accept { offers, steps, refusal: Duration::ZERO }), env);
        Some(())
    }

    fn launch(&mut self, pool: &mut Pool, env: &mut Env) -> Option<Step> {
        let is_command = env.rng.bool();
        let mut task = self.task(is_command, pool, env)?;
        if !is_command {
            task.executor = Some(executor(EXECUTORS[0], command(), &"mem:1".parse().unwrap()).into());
        }
        Some(Step::launch(task, self.id()))
    }

    fn launch_group(&mut self, pool: &mut Pool, env: &mut Env) -> Option<Step> {
        // Whether the executor runs already is not certain, so there is always room for it.
        let (needs, is_default) = ("cpus:1;mem:32;disk:1".parse().unwrap(), !env.one_in(4));
        pool.left.take(&needs).then_some(())?;
        let (id, command, kind) = match is_default {
            true => (EXECUTORS[2], None, executor_info::Type::Default),
            false => (EXECUTORS[1], command(), executor_info::Type::Custom),
        };
        let executor = v1::ExecutorInfo { r#type: Some(kind.into()), ..executor(id, command, &needs) };
        let tasks: Vec<_> = (0..env.rng.u8(1..4)).filter_map(|_| self.task(is_default, pool, env)).collect();
        let ids: Vec<_> = tasks.iter().map(|task| task.task_id.value.clone()).collect();
        for id in ids.iter().filter(|_| is_default) {
            env.oracle.tasks.get_mut(id).unwrap().group.clone_from(&ids);
        }
        let group = operation::LaunchGroup { executor, task_group: v1::TaskGroupInfo { tasks } };
        Step::group(group, self.id()).pop().filter(|_| !ids.is_empty())
    }

    /// Takes a task from the pool, and tells the oracle of it.
    fn task(&mut self, is_command: bool, pool: &mut Pool, env: &mut Env) -> Option<v1::TaskInfo> {
        let mut part =
            |is_wanted: fn(&Resource) -> bool| env.pick(pool.left.iter().filter(|own| is_wanted(own))).map(unit);
        let (cpu, port) = (part(|own| *own.name() == Name::CPUS)?, part(|own| *own.name() == Name::PORTS));
        let disk = part(|own| own.volume_id().is_some() || own.is_mount());
        disk.iter().for_each(|_| env.note("a task is given a volume or a disk"));
        let resources: Vec<_> = [cpu].into_iter().chain(port).chain(disk).collect();
        let (id, used) = (format!("t{:05}", env.serial()), Resources::from_wire(&resources).unwrap());
        pool.left -= &used.clone().exclusive();
        let (task_id, agent_id) = (v1::TaskId { value: id.clone() }, pool.agent.clone());
        let command = command().filter(|_| is_command);
        let agent = pool.agent.value.clone();
        self.tasks.insert(id.clone(), Belief { agent: agent.clone(), state: TaskState::TaskStaging, has_end: false });
        let truth = TaskTruth {
            framework: self.id().into(),
            checkpoints: self.info.checkpoint(),
            agent,
            host: pool.host,
            is_command,
            shared_volume: things(&used.shared()).pop(),
            things: things(&used.exclusive()),
            ..Default::default()
        };
        env.oracle.tasks.insert(id, truth);
        Some(v1::TaskInfo { task_id, agent_id, resources, command, ..Default::default() })
    }

    fn operate(&mut self, pool: &mut Pool, env: &mut Env) -> Option<Step> {
        let weight = |own: &Resource| match () {
            () if own.is_mount() && own.volume_id().is_some() => 6,
            () if own.provider().is_some() => 3,
            () => usize::from([Name::CPUS, Name::DISK].contains(own.name())),
        };
        let subject = env.pick(pool.left.iter().flat_map(|own| std::iter::repeat_n(own, weight(own))))?;
        let mut wire = operation_on(subject, &self.info.roles[0], env);
        let id = (!env.one_in(4)).then(|| format!("o{}", env.serial()));
        wire.id = id.clone().map(|value| v1::OperationId { value });
        let operation = Operation::parse(&wire).unwrap();
        let conversion = &operation.conversion;
        assert!(conversion.apply(&mut pool.left));
        env.oracle.intend(id.as_deref(), &pool.agent.value, pool.host, conversion);
        let Some(id) = id else { return Some(Step::Operate(operation.kind, Ok(operation))) };
        let (agent, provider) = (Some(pool.agent.value.clone()), conversion.provider().map(String::from));
        self.operations
            .insert(id.clone(), (NamedOperation { id: id.clone(), agent, provider }, OperationState::OperationPending));
        Some(Step::Follow(id, operation.kind, Ok(operation)))
    }
}

fn command() -> Option<v1::CommandInfo> {
    Some(v1::CommandInfo { value: Some("true".into()), ..Default::default() })
}

fn executor(id: &str, command: Option<v1::CommandInfo>, needs: &Resources) -> v1::ExecutorInfo {
    let (executor_id, resources) = (v1::ExecutorId { value: id.into() }, needs.to_wire(Format::Refined, None));
    v1::ExecutorInfo { executor_id, command, resources, ..Default::default() }
}

/// The least that can be taken of a resource. Each disk and volume has the size 1.
fn unit(resource: &Resource) -> v1::Resource {
    let mut wire = Resources::from_iter([resource.clone()]).to_wire(Format::Refined, None).swap_remove(0);
    match resource.amount() {
        Amount::Ranges(ports) => {
            let (port, _) = ports.spans()[0];
            wire.ranges = Some(v1::value::Ranges { range: vec![v1::value::Range { begin: port, end: port }] });
        }
        _ => wire.scalar = Some(v1::value::Scalar { value: 1.0 }),
    }
    wire
}

/// Whether its reservation ends with the framework that has made it.
pub fn is_bound(resource: &Resource) -> bool {
    resource.reservations().last().is_some_and(|own| own.labels.is_some())
}

/// Any operation that a unit of a resource is fit for.
pub fn operation_on(resource: &Resource, role: &str, env: &mut Env) -> v1::offer::Operation {
    let (is_reserved, is_provided) = (resource.role().is_some(), resource.provider().is_some());
    let holds_files = *resource.name() == Name::DISK && (!is_provided || resource.is_mount());
    let kinds = [
        resource.reservations().last().map_or(Some(Type::Reserve), |own| own.dynamic.then_some(Type::Unreserve)),
        is_provided.then_some(if resource.is_mount() { Type::DestroyDisk } else { Type::CreateDisk }),
        (holds_files && is_reserved && !is_bound(resource)).then_some(Type::Create),
    ];
    let kind =
        if resource.volume_id().is_some() { Type::Destroy } else { env.pick(kinds.into_iter().flatten()).unwrap() };
    let (mut source, mut wire) =
        (unit(resource), v1::offer::Operation { r#type: Some(kind.into()), ..Default::default() });
    match kind {
        Type::Reserve => {
            source.reservations = vec![reservation(role, env.one_in(3))];
            wire.reserve = Some(operation::Reserve { source: Vec::new(), resources: vec![source] });
        }
        Type::Unreserve => wire.unreserve = Some(operation::Unreserve { resources: vec![source] }),
        Type::Create => wire.create = Some(operation::Create { volumes: vec![volume_on(source, env)] }),
        Type::Destroy => wire.destroy = Some(operation::Destroy { volumes: vec![source] }),
        Type::CreateDisk => {
            let target_type = source::Type::Mount.into();
            wire.create_disk = Some(operation::CreateDisk { source, target_type, target_profile: None }.into());
        }
        _ => wire.destroy_disk = Some(operation::DestroyDisk { source }.into()),
    }
    wire
}

fn reservation(role: &str, is_bound: bool) -> ReservationInfo {
    let label = v1::Label { key: "mesolith.lifetime".into(), value: Some("framework".into()) };
    let (r#type, labels) =
        (Some(reservation_info::Type::Dynamic.into()), is_bound.then(|| v1::Labels { labels: vec![label] }));
    ReservationInfo { r#type, role: Some(role.into()), principal: None, labels }
}

fn volume_on(mut resource: v1::Resource, env: &mut Env) -> v1::Resource {
    let disk = resource.disk.get_or_insert_default();
    disk.persistence = Some(Persistence { id: format!("volume{}", env.serial()), principal: None });
    disk.volume =
        Some(v1::Volume { mode: v1::volume::Mode::Rw.into(), container_path: "data".into(), ..Default::default() });
    resource.shared = env.one_in(4).then(Default::default);
    resource
}
