//! The allocator alone, with 10,000 agents and 1,000 frameworks: `cargo bench --bench allocator`.
//!
//! A word after `--` chooses the groups whose names hold it. The group `declined` takes a minute to set up.

use std::{
    collections::BTreeSet,
    sync::Arc,
    time::{Duration, Instant},
};

use mesolith_allocator::{AgentKey, Allocator, Change, Config, Holding, Proposal, Question, Refusal};
use mesolith_model::{AgentId, Capability, Framework, FrameworkId, Name, Quota, Resources, Role, Scalar};
use mesolith_runtime::Time;
use mesolith_wire::v1;

const AGENTS: u64 = 10_000;
const FRAMEWORKS: usize = 1000;
const TOTAL: &str = "cpus:24;mem:65536;disk:409600;ports:[31000-32000]";
const NOW: Time = Time::from_nanos(0);

/// How the frameworks are spread over roles.
#[derive(Clone, Copy, Debug)]
enum Layout {
    OneRole,
    RoleEach,
    /// Ten frameworks to a top-level role, each in a child of its own.
    Nested,
    /// As `RoleEach`, each with a guarantee and a limit.
    Quota,
}

impl Layout {
    fn role(self, number: usize) -> String {
        match self {
            Self::OneRole => "all".into(),
            Self::RoleEach | Self::Quota => format!("role-{number}"),
            Self::Nested => format!("team-{}/role-{number}", number / 10),
        }
    }
}

fn id(number: usize) -> FrameworkId {
    format!("framework-{number}").parse().unwrap()
}

fn activate(number: usize, roles: Vec<String>) -> Change {
    let capabilities = vec![v1::framework_info::Capability { r#type: Some(Capability::MultiRole.into()) }];
    let framework =
        Arc::new(Framework::parse(v1::FrameworkInfo { roles, capabilities, ..Default::default() }).unwrap());
    Change::Activate { id: id(number), framework, suppressed: BTreeSet::new(), constraints: Default::default() }
}

/// A cluster whose first round is still to run.
fn cluster(layout: Layout) -> Allocator {
    let mut allocator = Allocator::new(Config {
        allocation_interval: Duration::from_secs(1),
        min_allocatable_resources: vec!["cpus:0.01".parse().unwrap(), "mem:32".parse().unwrap()],
        filter_gpu_resources: true,
        fair_sharing_excluded_resource_names: BTreeSet::new(),
    });
    if let Layout::Quota = layout {
        let quota = Quota { guarantees: "cpus:48".parse().unwrap(), limits: [(Name::CPUS, Scalar::whole(480))].into() };
        let quotas = (0..FRAMEWORKS).map(|number| (layout.role(number).parse().unwrap(), quota.clone()));
        allocator.apply(Change::SetQuotas(quotas.collect()), NOW);
    }
    (0..FRAMEWORKS).for_each(|number| allocator.apply(activate(number, vec![layout.role(number)]), NOW));
    for key in (0..AGENTS).map(AgentKey) {
        let (id, total) = (AgentId::parse(&format!("agent-{}", key.0)).unwrap(), TOTAL.parse().unwrap());
        let profile = Default::default();
        allocator.apply(Change::AddAgent { key, id, profile, remote: false, total, used: Vec::new() }, NOW);
    }
    allocator
}

/// The time that `work` takes, less that in which other programs kept this thread from a processor.
fn measure<T>(work: impl FnOnce() -> T) -> (Duration, T) {
    let waited = || {
        let figures = std::fs::read_to_string("/proc/thread-self/schedstat").unwrap_or_default();
        Duration::from_nanos(figures.split(' ').nth(1).and_then(|nanos| nanos.parse().ok()).unwrap_or(0))
    };
    let (before, start) = (waited(), Instant::now());
    let outcome = work();
    (start.elapsed().saturating_sub(waited() - before), outcome)
}

/// Applies changes and runs a round, which must make so many proposals.
fn timed(allocator: &mut Allocator, changes: Vec<Change>, expected: u64) -> (Duration, Vec<Proposal>) {
    let (taken, proposals) = measure(|| {
        changes.into_iter().for_each(|change| allocator.apply(change, NOW));
        allocator.round(NOW)
    });
    assert_eq!(proposals.len() as u64, expected);
    (taken, proposals)
}

fn report(what: &str, samples: usize, sample: impl FnMut(usize) -> Duration) {
    let mut times: Vec<_> = (0..samples).map(sample).collect();
    times.sort();
    println!("{what:<58} median {:>10.1?}   99th percentile {:>10.1?}", times[samples / 2], times[samples * 99 / 100]);
}

fn busy(layout: Layout) {
    report(&format!("{layout:?}: a full round"), 11, |_| timed(&mut cluster(layout), Vec::new(), AGENTS).0);
    let mut allocator = cluster(layout);
    let (offers, task) = (allocator.round(NOW), "cpus:1;mem:128".parse::<Resources>().unwrap());
    offers.iter().for_each(|own| allocator.apply(Change::CloseOffer(own.key, own.holding.clone()), NOW));
    report(&format!("{layout:?}: one freed task"), offers.len(), |at| {
        let holding = Holding { resources: task.clone(), ..offers[at].holding.clone() };
        timed(&mut allocator, vec![Change::Recover { agent: offers[at].key, holding, refusal: None }], 1).0
    });
    if let Layout::RoleEach = layout {
        let roles = |count: usize| (0..count).map(|number| format!("tenant-{number}")).collect();
        report("RoleEach: adding a role to a framework that has 1,000", 200, |_| {
            timed(&mut allocator, vec![activate(FRAMEWORKS, roles(1000))], 0);
            timed(&mut allocator, vec![activate(FRAMEWORKS, roles(1001))], 0).0
        });
    }
}

/// Every framework has declined every agent: ten million refusals.
fn declined() {
    let (mut allocator, total) = (cluster(Layout::RoleEach), TOTAL.parse::<Resources>().unwrap());
    let role = |number| Role::parse(&Layout::RoleEach.role(number)).unwrap();
    let holdings: Vec<_> = (0..FRAMEWORKS)
        .map(|number| Holding { framework: id(number), role: role(number), resources: total.clone() })
        .collect();
    let refusal = Some(Refusal { duration: Duration::from_secs(3600), launched: true });
    let reset = |agent, held| Change::Reset { agent, generation: 0, total: total.clone(), held };
    for agent in (0..AGENTS).map(AgentKey) {
        for holding in &holdings {
            allocator.apply(reset(agent, vec![holding.clone()]), NOW);
            allocator.apply(Change::Recover { agent, holding: holding.clone(), refusal }, NOW);
        }
    }
    let touch = |agent| reset(AgentKey(agent), Vec::new());
    report("declined: a full round, which offers nothing", 5, |_| {
        timed(&mut allocator, (0..AGENTS).map(touch).collect(), 0).0
    });
    report("declined: one agent changes", 1000, |at| timed(&mut allocator, vec![touch(at as u64)], 0).0);
    let (last, mut offers) = (FRAMEWORKS - 1, Vec::new());
    report("declined: a full round, with one framework that takes all", 1, |_| {
        let changes = (0..AGENTS).map(touch).chain([Change::Revive(id(last), vec![role(last)])]);
        let (taken, made) = timed(&mut allocator, changes.collect(), AGENTS);
        offers = made;
        taken
    });
    let decline = |own: Proposal| Change::Recover { agent: own.key, holding: own.holding, refusal };
    timed(&mut allocator, offers.into_iter().map(decline).collect(), 0);
    report("declined: explaining one role", 11, |number| {
        let question = Question { framework: id(number), roles: vec![role(number)], offers: Vec::new() };
        measure(|| allocator.explain(&question)).0
    });
    report("declined: one framework revives, and is offered all", 11, |number| {
        let (taken, offers) = timed(&mut allocator, vec![Change::Revive(id(number), vec![role(number)])], AGENTS);
        timed(&mut allocator, offers.into_iter().map(decline).collect(), 0);
        taken
    });
}

/// Every role is at its limit, and 8,000 agents stand idle.
fn capped() {
    let mut allocator = cluster(Layout::RoleEach);
    let quota = Quota { limits: [(Name::CPUS, Scalar::whole(48))].into(), ..Quota::default() };
    let quotas = (0..FRAMEWORKS).map(|number| (Layout::RoleEach.role(number).parse().unwrap(), quota.clone()));
    let change = Change::SetQuotas(quotas.collect());
    let offers = timed(&mut allocator, vec![change.clone()], 2000).1;
    offers.iter().for_each(|own| allocator.apply(Change::CloseOffer(own.key, own.holding.clone()), NOW));
    report("capped: a full round, which offers nothing", 3, |_| timed(&mut allocator, vec![change.clone()], 0).0);
    report("capped: one freed task", offers.len(), |at| {
        let holding = Holding { resources: "cpus:1;mem:128".parse().unwrap(), ..offers[at].holding.clone() };
        timed(&mut allocator, vec![Change::Recover { agent: offers[at].key, holding, refusal: None }], 1).0
    });
}

fn main() {
    // `cargo test --all-targets` runs this too, without optimization.
    if std::env::args().all(|word| word != "--bench") {
        return;
    }
    let filter = std::env::args().skip(1).find(|word| !word.starts_with('-')).unwrap_or_default();
    let layouts = [Layout::OneRole, Layout::RoleEach, Layout::Nested, Layout::Quota];
    layouts.into_iter().filter(|layout| format!("busy {layout:?}").contains(&filter)).for_each(busy);
    if "capped".contains(&filter) {
        capped();
    }
    if "declined".contains(&filter) {
        declined();
    }
}
