//! RESERVE and UNRESERVE. Each adds or removes one reservation, the last of a resource's list.

use mesolith_wire::v1;

use super::{Conversion, read};
use crate::{Capability, Framework, Invalid, Resource, Resources, Role, invalid::refuse};

/// With a `source`, resources move from one dynamic reservation to another.
pub(super) fn reserve(source: &[v1::Resource], resources: &[v1::Resource]) -> Result<Conversion, Invalid> {
    let produced = read("resources", resources, check)?;
    if source.is_empty() {
        return Ok(Conversion { consumed: unreserved(&produced), produced });
    }
    let consumed = read("source", source, |_| Ok(()))?;
    let base =
        |resources: &Resources| resources.iter().map(Resource::without_dynamic_reservations).collect::<Resources>();
    if base(&consumed) != base(&produced) {
        refuse!("'source' and 'resources' must differ in nothing but their dynamic reservations");
    }
    Ok(Conversion { consumed, produced })
}

pub(super) fn unreserve(resources: &[v1::Resource]) -> Result<Conversion, Invalid> {
    read("resources", resources, check).map(Conversion::unreserving)
}

impl Conversion {
    /// Takes the last reservation off resources that have a dynamic one and no volume.
    pub fn unreserving(consumed: Resources) -> Self {
        Self { produced: unreserved(&consumed), consumed }
    }
}

fn unreserved(resources: &Resources) -> Resources {
    resources.iter().map(Resource::without_last_reservation).collect()
}

fn check(resource: &Resource) -> Result<(), Invalid> {
    if !resource.is_dynamically_reserved() {
        refuse!("it needs a DYNAMIC reservation; a static one comes only from the agent's --resources");
    }
    if resource.volume_id().is_some() {
        refuse!("the reservation of a volume cannot change; destroy the volume first");
    }
    if resource.is_revocable() {
        refuse!("revocable resources cannot be reserved");
    }
    Ok(())
}

pub(super) fn check_for(resource: &Resource, framework: &Framework, role: &Role) -> Result<(), Invalid> {
    if resource.role() != Some(role) {
        refuse!("a framework can reserve only for the role of the offer, {role}");
    }
    if resource.reservations().len() > 1 && !framework.can(Capability::ReservationRefinement) {
        refuse!("refining a reservation needs the capability RESERVATION_REFINEMENT");
    }
    Ok(())
}
