//! The actions of `--acls` that each change demands. The matches name every case, so a new one needs a decision.

use mesolith_access::{Action, Caller, Denied};
use mesolith_model::{Conversion, Operation, Reservation, Resource, Role};
use mesolith_wire::v1::{offer::operation::Type, resource::disk_info::source::Type as Disk};

use crate::{Command, PolicyChange, Registration};

/// `owner` is the principal of the framework that the command names.
pub(crate) fn permit_command(caller: &Caller, command: &Command, owner: Option<&str>) -> Result<(), Denied> {
    let actions: &[Action] = match command {
        Command::Teardown(_) | Command::Kill { .. } => return caller.check(Action::TeardownFramework, owner),
        Command::MarkGone(_) => &[Action::MarkAgentGone],
        Command::Drain(_, config) if config.mark_gone() => &[Action::DrainAgent, Action::MarkAgentGone],
        Command::Drain(..) => &[Action::DrainAgent],
        Command::Deactivate(_) => &[Action::DeactivateAgent],
        Command::Reactivate(_) => &[Action::ReactivateAgent],
        Command::Schedule(_) => &[Action::UpdateSchedule],
        Command::StartMaintenance(_) => &[Action::StartMaintenance],
        Command::StopMaintenance(_) => &[Action::StopMaintenance],
    };
    actions.iter().try_for_each(|action| caller.check(*action, None))
}

pub(crate) fn permit_policy(caller: &Caller, change: &PolicyChange) -> Result<(), Denied> {
    let action = match change {
        PolicyChange::Weights(_) => Action::UpdateWeight,
        PolicyChange::Quotas { .. } | PolicyChange::FirstQuota { .. } | PolicyChange::RemoveQuota(_) => {
            Action::UpdateQuota
        }
    };
    match &change.roles()[..] {
        [] => caller.check(action, None),
        roles => roles.iter().try_for_each(|role| caller.check(action, Some(role.as_str()))),
    }
}

/// An agent's static reservations count as its own RESERVE. Its dynamic ones were judged when they were made.
pub(crate) fn permit_agent(caller: &Caller, registration: &Registration) -> Result<(), Denied> {
    caller.check(Action::RegisterAgent, None)?;
    let mut roles = registration.stated.iter().filter_map(Resource::role);
    roles.try_for_each(|role| caller.check(Action::ReserveResources, Some(role.as_str())))
}

pub(crate) fn permit_operation(caller: &Caller, operation: &Operation) -> Result<(), Denied> {
    let Conversion { consumed, produced } = &operation.conversion;
    let by_role =
        |action| consumed.iter().try_for_each(|own| caller.check(action, Some(own.role().map_or("*", Role::as_str))));
    let reserve = |own: &Reservation| caller.check(Action::ReserveResources, Some(own.role.as_str()));
    let unreserve = |own: &Reservation| caller.check(Action::UnreserveResources, own.principal.as_deref());
    let info = &operation.info;
    match operation.kind {
        Type::Reserve if info.reserve.as_ref().is_some_and(|own| !own.source.is_empty()) => {
            let kept = kept_reservations(&operation.conversion);
            consumed.iter().flat_map(|own| dynamic_after(own, kept)).try_for_each(unreserve)?;
            produced.iter().flat_map(|own| dynamic_after(own, kept)).try_for_each(reserve)
        }
        Type::Reserve => produced.iter().filter_map(|own| own.reservations().last()).try_for_each(reserve),
        Type::Unreserve => consumed.iter().filter_map(|own| own.reservations().last()).try_for_each(unreserve),
        Type::Create => by_role(Action::CreateVolume),
        Type::Destroy => consumed.iter().try_for_each(|own| caller.check(Action::DestroyVolume, creator(own))),
        Type::GrowVolume | Type::ShrinkVolume => by_role(Action::ResizeVolume),
        Type::CreateDisk => match info.create_disk.as_ref().map(|own| own.target_type()) {
            Some(Disk::Block) => by_role(Action::CreateBlockDisk),
            _ => by_role(Action::CreateMountDisk),
        },
        Type::DestroyDisk => match consumed.iter().find_map(|own| Some(own.disk()?.source.as_ref()?.r#type())) {
            Some(Disk::Block) => by_role(Action::DestroyBlockDisk),
            Some(Disk::Raw) => by_role(Action::DestroyRawDisk),
            _ => by_role(Action::DestroyMountDisk),
        },
        Type::Unknown | Type::Launch | Type::LaunchGroup => Err(caller.refuse("pass a launch off as an operation")),
    }
}

fn creator(volume: &Resource) -> Option<&str> {
    volume.disk()?.persistence.as_ref()?.principal.as_deref()
}

/// How many reservations all resources of a RESERVE with a `source` begin with. The last of a result counts as new.
fn kept_reservations(Conversion { consumed, produced }: &Conversion) -> usize {
    let outer = || produced.iter().filter_map(|own| Some(own.reservations().split_last()?.1));
    let first = outer().next().unwrap_or_default();
    let shared = |other: &[Reservation]| first.iter().zip(other).take_while(|(one, other)| one == other).count();
    outer().chain(consumed.iter().map(Resource::reservations)).map(shared).min().unwrap_or(0)
}

fn dynamic_after(resource: &Resource, kept: usize) -> impl Iterator<Item = &Reservation> {
    resource.reservations().iter().skip(kept).filter(|own| own.dynamic)
}
