//! A framework's description of itself.

use std::{
    collections::{BTreeMap, BTreeSet},
    time::Duration,
};

use mesolith_wire::v1;
pub use v1::framework_info::capability::Type as Capability;

use crate::{Format, FrameworkId, Invalid, Quantities, Role, invalid::refuse, quoted};

/// Each level of each role is a node in the allocator.
const MOST_ROLES: usize = 100_000;

/// A `FrameworkInfo` that has been checked.
#[derive(Clone, Debug, PartialEq)]
pub struct Framework {
    info: v1::FrameworkInfo,
    id: Option<FrameworkId>,
    roles: BTreeSet<Role>,
    capabilities: BTreeSet<Capability>,
    failover_timeout: Duration,
    minimums: BTreeMap<Role, Vec<Quantities>>,
}

impl Framework {
    /// Checks the id, the roles, the failover timeout and the offer filters. An empty id counts as none.
    pub fn parse(mut info: v1::FrameworkInfo) -> Result<Self, Invalid> {
        info.id = info.id.filter(|id| !id.value.is_empty());
        let id = info.id.as_ref().map(|id| FrameworkId::parse(&id.value)).transpose();
        let capabilities: BTreeSet<_> = info.capabilities.iter().map(|capability| capability.r#type()).collect();
        let roles = roles(&info, capabilities.contains(&Capability::MultiRole))?;
        Ok(Self {
            id: id.map_err(|fault| fault.within("id"))?,
            failover_timeout: failover_timeout(info.failover_timeout())?,
            minimums: minimums(&info, &roles).map_err(|fault| fault.within("offer_filters"))?,
            roles,
            capabilities,
            info,
        })
    }

    /// The message, with the id once there is one.
    pub fn info(&self) -> &v1::FrameworkInfo {
        &self.info
    }

    /// The id, which a framework lacks before its first subscription.
    pub fn id(&self) -> Option<&FrameworkId> {
        self.id.as_ref()
    }

    /// Gives the framework its id.
    pub fn set_id(&mut self, id: FrameworkId) {
        self.info.id = Some(id.to_wire());
        self.id = Some(id);
    }

    /// Gives it the principal that has authenticated, if it names none. It is refused if it names another.
    pub fn claim(&mut self, principal: &str) -> Result<(), Invalid> {
        match self.info.principal.get_or_insert_with(|| principal.into()) {
            own if own == principal => Ok(()),
            own => refuse!("the authenticated principal {} is not the framework's, {}", quoted(principal), quoted(own)),
        }
    }

    /// Takes over the two fields that cannot change, `user` and `checkpoint`. Returns whether either differed.
    pub fn keep_fixed_fields(&mut self, earlier: &Self) -> bool {
        let differed = self.info.user != earlier.info.user || self.checkpoints() != earlier.checkpoints();
        self.info.user.clone_from(&earlier.info.user);
        self.info.checkpoint = earlier.info.checkpoint;
        differed
    }

    /// The roles that it wants offers for.
    pub fn roles(&self) -> &BTreeSet<Role> {
        &self.roles
    }

    /// Whether it declared a capability.
    pub fn can(&self, capability: Capability) -> bool {
        self.capabilities.contains(&capability)
    }

    /// The capabilities that it declared and that exist.
    pub fn capabilities(&self) -> impl Iterator<Item = Capability> {
        self.capabilities.iter().copied().filter(|capability| *capability != Capability::Unknown)
    }

    /// Whether its tasks outlive a restart of their agent.
    pub fn checkpoints(&self) -> bool {
        self.info.checkpoint()
    }

    /// How long its tasks outlive its connection.
    pub fn failover_timeout(&self) -> Duration {
        self.failover_timeout
    }

    /// The smallest offers that it wants for a role, of which one must be met, if it states its own.
    pub fn minimums(&self, role: &Role) -> Option<&[Quantities]> {
        self.minimums.get(role).map(Vec::as_slice)
    }

    /// The format in which it and its executors read resources.
    pub fn format(&self) -> Format {
        if self.can(Capability::ReservationRefinement) { Format::Refined } else { Format::Legacy }
    }

    /// The state to report to it: TASK_LOST stands in for the finer states unless it is PARTITION_AWARE.
    pub fn understood(&self, state: v1::TaskState) -> v1::TaskState {
        use v1::TaskState::*;
        let fine = matches!(state, TaskDropped | TaskUnreachable | TaskGone | TaskGoneByOperator | TaskUnknown);
        if fine && !self.can(Capability::PartitionAware) { TaskLost } else { state }
    }
}

fn roles(info: &v1::FrameworkInfo, multi_role: bool) -> Result<BTreeSet<Role>, Invalid> {
    if !multi_role {
        if !info.roles.is_empty() {
            refuse!("'roles' needs the capability MULTI_ROLE; without it, set 'role'");
        }
        return Ok([Role::parse(info.role()).map_err(|fault| fault.within("role"))?].into());
    }
    if info.role.is_some() {
        refuse!("a framework with the capability MULTI_ROLE sets 'roles', not 'role'");
    }
    if info.roles.iter().map(|name| name.split('/').count()).sum::<usize>() > MOST_ROLES {
        refuse!("roles: a framework may have at most {MOST_ROLES}, where a nested role counts once for each level");
    }
    let mut roles = BTreeSet::new();
    for name in &info.roles {
        if !roles.insert(Role::parse(name).map_err(|fault| fault.within("roles"))?) {
            refuse!("roles: {} is listed twice", quoted(name));
        }
    }
    Ok(roles)
}

fn failover_timeout(seconds: f64) -> Result<Duration, Invalid> {
    const LONGEST: f64 = i64::MAX as f64 / 1e9;
    if !(-LONGEST..=LONGEST).contains(&seconds) {
        refuse!("failover_timeout: {seconds:?} is not a number of seconds up to {LONGEST:.0}");
    }
    Ok(Duration::from_secs_f64(seconds.max(0.0)))
}

fn minimums(info: &v1::FrameworkInfo, roles: &BTreeSet<Role>) -> Result<BTreeMap<Role, Vec<Quantities>>, Invalid> {
    let mut minimums = BTreeMap::new();
    for (name, filters) in &info.offer_filters {
        let Some(stated) = &filters.min_allocatable_resources else { continue };
        let list: Result<Vec<_>, _> =
            stated.quantities.iter().map(|one| Quantities::from_wire(&one.quantities)).collect();
        let list = list.map_err(|fault| fault.within(quoted(name)))?;
        minimums.extend(roles.get(name.as_str()).map(|role| (role.clone(), list)));
    }
    Ok(minimums)
}
