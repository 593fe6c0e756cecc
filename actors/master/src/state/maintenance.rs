//! The maintenance schedule. A machine is up, then scheduled, then down, and then up again.

use std::{
    collections::{BTreeMap, BTreeSet},
    fmt,
    net::IpAddr,
    sync::Arc,
};

use mesolith_model::{Node, quoted};
use mesolith_registry::Fact;
use mesolith_wire::{
    registry,
    v1::{
        self,
        maintenance::{ClusterStatus, Schedule, cluster_status::DrainingMachine},
    },
};

use super::{Master, loss::Fate};

/// It covers the agents that match all that it states. A host's name is in lower case.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct Machine(Option<String>, Option<IpAddr>);

#[derive(Debug, Default)]
pub(super) struct Maintenance {
    record: registry::Maintenance,
    scheduled: BTreeMap<Machine, v1::Unavailability>,
    down: BTreeSet<Machine>,
}

impl Machine {
    fn parse(wire: &v1::MachineId) -> Result<Self, String> {
        let hostname = Some(wire.hostname().to_lowercase()).filter(|name| !name.is_empty());
        let ip = Some(wire.ip()).filter(|ip| !ip.is_empty()).map(str::parse).transpose();
        match (hostname, ip.map_err(|_| format!("the machine's 'ip', {}, is no IP address", quoted(wire.ip())))?) {
            (None, None) => Err("a machine needs a 'hostname', an 'ip' or both".into()),
            (hostname, ip) => Ok(Self(hostname, ip)),
        }
    }

    fn parse_all<'a>(wire: impl IntoIterator<Item = &'a v1::MachineId>) -> Result<BTreeSet<Self>, String> {
        let mut all = BTreeSet::new();
        for machine in wire {
            if let Some(twice) = all.replace(Self::parse(machine)?) {
                return Err(format!("the machine {twice} is named twice"));
            }
        }
        Ok(all)
    }

    /// The names that cover an agent, the most exact first.
    fn of(node: &Node) -> [Self; 3] {
        let (hostname, ip) = (Some(node.hostname.to_lowercase()), Some(node.address.ip()));
        [Self(hostname.clone(), ip), Self(hostname, None), Self(None, ip)]
    }
}

impl fmt::Display for Machine {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let parts = [self.0.as_deref().map(quoted), self.1.map(|ip| ip.to_string())];
        f.write_str(&parts.into_iter().flatten().collect::<Vec<_>>().join(" at "))
    }
}

impl From<registry::Maintenance> for Maintenance {
    fn from(record: registry::Maintenance) -> Self {
        let windows = record.schedule.windows.iter();
        let named = windows.flat_map(|window| window.machine_ids.iter().map(|id| (id, window.unavailability)));
        Self {
            scheduled: named.filter_map(|(id, window)| Some((Machine::parse(id).ok()?, window))).collect(),
            down: record.down.iter().filter_map(|id| Machine::parse(id).ok()).collect(),
            record,
        }
    }
}

impl Maintenance {
    pub fn unavailability(&self, node: &Node) -> Option<v1::Unavailability> {
        let names = (!self.scheduled.is_empty()).then(|| Machine::of(node))?;
        names.iter().find_map(|machine| self.scheduled.get(machine)).copied()
    }

    pub fn is_down(&self, node: &Node) -> bool {
        !self.down.is_empty() && Machine::of(node).iter().any(|machine| self.down.contains(machine))
    }

    /// Reads the machines of a START_MAINTENANCE or STOP_MAINTENANCE.
    fn subjects(&self, wire: &[v1::MachineId], must_be_down: bool) -> Result<BTreeSet<Machine>, String> {
        let machines = Machine::parse_all(wire)?;
        for machine in &machines {
            match (self.scheduled.contains_key(machine), self.down.contains(machine)) {
                (false, _) => return Err(format!("the machine {machine} is not in the maintenance schedule")),
                (true, true) if !must_be_down => return Err(format!("the machine {machine} is down already")),
                (true, false) if must_be_down => return Err(format!("the machine {machine} is not down")),
                _ => {}
            }
        }
        if machines.is_empty() { Err("no machine is named".into()) } else { Ok(machines) }
    }
}

impl Master {
    pub(crate) fn maintenance_schedule(&self) -> Schedule {
        self.maintenance.record.schedule.clone()
    }

    pub(crate) fn maintenance_status(&self) -> ClusterStatus {
        let mut answers = BTreeMap::<_, Vec<_>>::new();
        for (agent, status) in self.notices.statuses() {
            let names = self.agents.get(agent).into_iter().flat_map(|agent| Machine::of(&agent.facts.node));
            names.for_each(|machine| answers.entry(machine).or_default().push(status.clone()));
        }
        let Maintenance { record, down, .. } = &self.maintenance;
        let draining = record.schedule.windows.iter().flat_map(|window| &window.machine_ids).filter_map(|id| {
            let machine = Machine::parse(id).ok().filter(|machine| !down.contains(machine))?;
            Some(DrainingMachine { id: id.clone(), statuses: answers.remove(&machine).unwrap_or_default() })
        });
        ClusterStatus { draining_machines: draining.collect(), down_machines: record.down.clone() }
    }

    pub(super) fn schedule(&mut self, schedule: Schedule) -> Result<(), String> {
        for (index, window) in schedule.windows.iter().enumerate() {
            if window.machine_ids.is_empty() {
                return Err(format!("windows[{index}] names no machine"));
            }
            if window.unavailability.duration.is_some_and(|duration| duration.nanoseconds < 0) {
                return Err(format!("windows[{index}] has a negative duration"));
            }
        }
        let machines = Machine::parse_all(schedule.windows.iter().flat_map(|window| &window.machine_ids))?;
        if let Some(machine) = self.maintenance.down.difference(&machines).next() {
            return Err(format!("the machine {machine} is down, and must stay in the schedule until it is up"));
        }
        self.enforce_maintenance(registry::Maintenance { schedule, down: self.maintenance.record.down.clone() });
        Ok(())
    }

    pub(super) fn start_maintenance(&mut self, machines: Vec<v1::MachineId>) -> Result<(), String> {
        self.maintenance.subjects(&machines, false)?;
        let mut record = self.maintenance.record.clone();
        record.down.extend(machines);
        self.enforce_maintenance(record);
        Ok(())
    }

    pub(super) fn stop_maintenance(&mut self, machines: Vec<v1::MachineId>) -> Result<(), String> {
        let (up, mut record) = (self.maintenance.subjects(&machines, true)?, self.maintenance.record.clone());
        let stays = |id: &v1::MachineId| !Machine::parse(id).is_ok_and(|machine| up.contains(&machine));
        record.down.retain(stays);
        record.schedule.windows.iter_mut().for_each(|window| window.machine_ids.retain(stays));
        record.schedule.windows.retain(|window| !window.machine_ids.is_empty());
        self.enforce_maintenance(record);
        Ok(())
    }

    fn enforce_maintenance(&mut self, record: registry::Maintenance) {
        self.outbox.commit(Fact::Maintenance(record.clone()));
        self.maintenance = record.into();
        let all = self.agents.values().map(|agent| &agent.facts).chain(self.roll.absent.values());
        for facts in all.cloned().collect::<Vec<_>>() {
            let (id, unavailability) = (&facts.id, self.maintenance.unavailability(&facts.node));
            if self.maintenance.is_down(&facts.node) {
                self.remove_agent(
                    id,
                    Fate::Maintenance,
                    format!("The machine of the agent {id} is down for maintenance"),
                );
            } else if let Some(agent) = self.agents.get_mut(id).filter(|_| unavailability != facts.unavailability) {
                Arc::make_mut(&mut agent.facts).unavailability = unavailability;
                self.rescind_all_on(id);
                self.forget_notices_on(id);
                self.watch_notices(id);
            }
        }
    }
}
