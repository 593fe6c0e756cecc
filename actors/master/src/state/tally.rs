//! The figures of each framework and of each type of operation. They are copied on the actor's thread, and get their
//! names on another.

use std::{collections::BTreeMap, fmt::Write, sync::Arc};

use mesolith_model::{Framework, Role, TaskCounts, TaskStateExt};
use mesolith_runtime::metrics::Metrics;
use mesolith_wire::v1::{
    OperationState, TaskState,
    offer::operation::Type as OperationType,
    scheduler::{call::Type as CallType, event::Type as EventType},
};

use super::{Master, framework::FrameworkEntry};

/// Counts by the number of an enum's value.
pub(super) type ByType = [u64; 24];

const OFFER_ENDS: [&str; 4] = ["sent", "accepted", "declined", "rescinded"];

/// What has happened to an offer.
#[derive(Clone, Copy, Debug)]
pub(super) enum OfferEvent {
    Sent,
    Accepted,
    Declined,
    Rescinded,
}

/// One framework's counts.
#[derive(Clone, Debug, Default)]
pub(super) struct Tally {
    pub calls: ByType,
    pub events: ByType,
    pub operations: ByType,
    pub offers: [u64; OFFER_ENDS.len()],
    pub tasks: TaskCounts,
}

#[derive(Clone, Debug)]
pub(super) struct FrameworkTally {
    spec: Arc<Framework>,
    tally: Tally,
    subscribed: bool,
    unreachable: usize,
    suppressed: Vec<(Role, bool)>,
}

#[derive(Debug)]
pub(crate) struct Tallies {
    frameworks: Vec<FrameworkTally>,
    operations: BTreeMap<(OperationType, OperationState), u64>,
}

impl FrameworkEntry {
    pub(super) fn to_tally(&self) -> FrameworkTally {
        let suppressed = |role: &Role| self.stream().is_some_and(|stream| stream.suppressed.contains(role));
        FrameworkTally {
            spec: self.spec.clone(),
            tally: self.tally.clone(),
            subscribed: self.stream().is_some(),
            unreachable: self.unreachable.len(),
            suppressed: self.spec.roles().iter().map(|role| (role.clone(), suppressed(role))).collect(),
        }
    }
}

impl Master {
    pub(crate) fn tallies(&self) -> Tallies {
        let mut operations = self.counters.ended_operations.clone();
        for (agent, operation) in self.operations.all().filter(|(_, operation)| !operation.has_ended()) {
            let is_here = self.agents.contains_key(agent);
            let state = if is_here { OperationState::OperationPending } else { OperationState::OperationUnreachable };
            *operations.entry((operation.wire.info.r#type(), state)).or_default() += 1;
        }
        let live = self.frameworks.values().map(FrameworkEntry::to_tally);
        let all = live.chain(self.completed.iter().map(|(_, tally)| tally.clone()));
        Tallies { frameworks: all.take_while(|_| self.config.serving.per_framework_metrics).collect(), operations }
    }
}

impl Tallies {
    pub fn add_to(&self, metrics: &mut Metrics) {
        self.frameworks.iter().for_each(|framework| framework.add_to(metrics));
        let kinds = || values::<OperationType>().map(|(_, kind)| kind);
        let kinds = || kinds().filter(|kind| !matches!(kind, OperationType::Launch | OperationType::LaunchGroup));
        let states = values::<OperationState>().filter(|(_, state)| *state != OperationState::OperationUnknown);
        let mut totals = BTreeMap::<_, u64>::new();
        for (_, state) in states {
            let (name, mut sum) = (lower(state.as_str_name(), "OPERATION_"), 0);
            for kind in kinds() {
                let (count, kind) =
                    (self.operations.get(&(kind, state)).copied().unwrap_or(0), lower(kind.as_str_name(), ""));
                let labels = [("type", kind.as_str()), ("state", name.as_str())];
                metrics.gauge_with(
                    format!("master/operations/{kind}/{name}"),
                    "master_operations",
                    &labels,
                    count as f64,
                );
                *totals.entry(kind).or_default() += count;
                sum += count;
            }
            metrics.gauge_with(
                format!("master/operations/{name}"),
                "master_operations_by_state",
                &[("state", &name)],
                sum as f64,
            );
        }
        for (kind, total) in &totals {
            let name = format!("master/operations/{kind}/total");
            metrics.counter_with(name, "master_operations_by_type", &[("type", kind)], *total as f64);
        }
        metrics.counter_with(
            "master/operations/total",
            "master_operations_seen",
            &[],
            totals.values().sum::<u64>() as f64,
        );
    }
}

impl FrameworkTally {
    fn add_to(&self, metrics: &mut Metrics) {
        let (name, id) = (self.spec.info().name.as_str(), self.spec.id().map_or("", |id| id.as_str()));
        let prefix = format!("master/frameworks/{}/{id}", escaped(name));
        let mut add = |key: &str, family: &str, label: Option<(&str, &str)>, value: u64, rises: bool| {
            let labels: Vec<_> = [("framework", name), ("framework_id", id)].into_iter().chain(label).collect();
            let record = if rises { Metrics::counter_with } else { Metrics::gauge_with };
            record(metrics, format!("{prefix}/{key}"), &format!("master_framework_{family}"), &labels, value as f64);
        };
        add("subscribed", "subscribed", None, self.subscribed.into(), false);
        let Tally { calls, events, operations, offers, tasks } = &self.tally;
        let groups = [
            ("calls", named(calls, CallType::as_str_name)),
            ("events", named(events, EventType::as_str_name)),
            ("operations", named(operations, OperationType::as_str_name)),
        ];
        for (group, counts) in groups {
            add(group, &format!("all_{group}"), None, counts.iter().map(|(_, count)| count).sum(), true);
            counts
                .iter()
                .for_each(|(kind, count)| add(&format!("{group}/{kind}"), group, Some(("type", kind)), *count, true));
        }
        for (end, count) in OFFER_ENDS.into_iter().zip(*offers) {
            add(&format!("offers/{end}"), "offers", Some(("event", end)), count, true);
        }
        for state in (0..).map_while(|number| TaskState::try_from(number).ok()) {
            let (name, stage) =
                (lower(state.as_str_name(), ""), if state.is_terminal() { "terminal" } else { "active" });
            let count = if state == TaskState::TaskUnreachable { self.unreachable as u64 } else { tasks.get(state) };
            add(
                &format!("tasks/{stage}/{name}"),
                &format!("{stage}_tasks"),
                Some(("state", &name)),
                count,
                state.is_terminal(),
            );
        }
        for (role, suppressed) in &self.suppressed {
            let label = Some(("role", role.as_str()));
            add(&format!("roles/{role}/suppressed"), "role_suppressed", label, (*suppressed).into(), false);
        }
    }
}

/// The values of an enum, without the 0 that stands for an unknown one.
fn values<T: TryFrom<i32>>() -> impl Iterator<Item = (usize, T)> {
    (1..size_of::<ByType>() / size_of::<u64>()).filter_map(|number| Some((number, T::try_from(number as i32).ok()?)))
}

fn named<T: TryFrom<i32>>(counts: &ByType, name: fn(&T) -> &'static str) -> Vec<(String, u64)> {
    values().map(|(number, value)| (lower(name(&value), ""), counts[number])).collect()
}

fn lower(name: &str, prefix: &str) -> String {
    name.trim_start_matches(prefix).to_lowercase()
}

/// A framework's name as one segment of a key.
fn escaped(name: &str) -> String {
    name.bytes().fold(String::new(), |mut text, byte| {
        match byte.is_ascii_graphic() && !br##"$&+,/:;=?@"<>#%{}|\^~[]`"##.contains(&byte) {
            true => text.push(byte.into()),
            false => _ = write!(text, "%{byte:02X}"),
        }
        text
    })
}
