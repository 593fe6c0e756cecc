//! Resources to and from messages, in the formats from before and after reservations could be refined.

use mesolith_wire::v1::{
    self,
    resource::{ReservationInfo, disk_info::source::Type as Source, reservation_info::Type as ReservationType},
    value::Type,
};

use super::{Amount, Name, Reservation, Resource, Resources, traits::Details};
use crate::{Invalid, Ranges, Role, Scalar, Set, invalid::refuse, quoted};

/// How a message states reservations.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Format {
    /// In `reservations`, for frameworks with the RESERVATION_REFINEMENT capability.
    Refined,
    /// In `role` and `reservation`. A refined reservation does not fit there, and stays in `reservations`.
    Legacy,
    /// In both ways at once, for endpoints.
    Both,
}

impl Resources {
    /// Reads and adds up resources in any [`Format`]. Their `allocation_info` plays no part.
    pub fn from_wire(list: &[v1::Resource]) -> Result<Self, Invalid> {
        let mut all = Vec::with_capacity(list.len());
        for wire in list {
            all.push(Resource::from_wire(wire).map_err(|fault| fault.within(quoted(&wire.name)))?);
        }
        Ok(Self::merged(all))
    }

    /// The resources as messages, marked as allocated to a role if one is given.
    pub fn to_wire(&self, format: Format, allocation: Option<&Role>) -> Vec<v1::Resource> {
        let mut list = Vec::with_capacity(self.0.len());
        for resource in &self.0 {
            let mut wire = resource.to_wire(format);
            wire.allocation_info =
                allocation.map(|role| v1::resource::AllocationInfo { role: Some(role.as_str().into()) });
            let copies = if let Amount::Whole { copies, .. } = resource.amount { copies } else { 1 };
            list.extend(std::iter::repeat_n(wire, copies as usize));
        }
        list
    }
}

impl Resource {
    /// Reads one resource in any [`Format`].
    pub fn from_wire(wire: &v1::Resource) -> Result<Self, Invalid> {
        let name = Name::parse(&wire.name)?;
        let details = Details {
            reservations: reservations(wire)?,
            disk: wire.disk.clone().filter(|disk| disk.source.is_some() || disk.persistence.is_some()),
            provider: wire.provider_id.clone(),
            revocable: wire.revocable.is_some(),
            shared: wire.shared.is_some(),
        };
        check_disk(&name, wire)?;
        Self::checked(name, details, amount(wire)?)
    }

    fn to_wire(&self, format: Format) -> v1::Resource {
        let mut wire = self.traits.details().to_wire();
        wire.name = self.name.as_str().into();
        let kind = match &self.amount {
            Amount::Scalar(scalar) | Amount::Whole { size: scalar, .. } => {
                wire.scalar = Some(v1::value::Scalar { value: scalar.to_f64() });
                Type::Scalar
            }
            Amount::Ranges(ranges) => {
                wire.ranges = Some(ranges.to_wire());
                Type::Ranges
            }
            Amount::Set(set) => {
                wire.set = Some(set.to_wire());
                Type::Set
            }
        };
        wire.r#type = kind.into();
        if format != Format::Refined && self.reservations().len() <= 1 {
            wire.role = Some(self.role().map_or("*", Role::as_str).into());
            let dynamic = self.reservations().first().filter(|reservation| reservation.dynamic);
            wire.reservation =
                dynamic.map(|own| Box::new(ReservationInfo { r#type: None, role: None, ..own.to_wire() }));
            if format == Format::Legacy {
                wire.reservations.clear();
            }
        }
        wire
    }
}

fn amount(wire: &v1::Resource) -> Result<Amount, Invalid> {
    match (wire.r#type(), &wire.scalar, &wire.ranges, &wire.set) {
        (Type::Scalar, Some(scalar), None, None) => Scalar::new(scalar.value).map(Amount::Scalar),
        (Type::Ranges, None, Some(ranges), None) => Ranges::from_wire(ranges).map(Amount::Ranges),
        (Type::Set, None, None, Some(set)) => Set::new(set.item.iter().map(String::as_str)).map(Amount::Set),
        (Type::Text, ..) => refuse!("a resource cannot have the type TEXT: use SCALAR, RANGES or SET"),
        (kind, ..) => {
            let kind = kind.as_str_name();
            refuse!("a resource of type {kind} needs the field '{}', and no other value", kind.to_lowercase())
        }
    }
}

fn reservations(wire: &v1::Resource) -> Result<Vec<Reservation>, Invalid> {
    let legacy = legacy_reservation(wire);
    if wire.reservations.is_empty() {
        return Ok(legacy?.into_iter().collect());
    }
    let stack = wire.reservations.iter().map(refined_reservation).collect::<Result<Vec<_>, _>>()?;
    for pair in stack.windows(2) {
        let (outer, inner) = (&pair[0].role, &pair[1].role);
        if !pair[1].dynamic || inner == outer || !inner.is_within(outer) {
            refuse!(
                "a reservation that refines one for {outer} must be DYNAMIC and for a role beneath it, unlike {inner}"
            );
        }
    }
    // A message from an endpoint has both formats, which must then say the same.
    let agrees = |only: &Reservation| match &wire.reservation {
        Some(_) => legacy.as_ref().is_ok_and(|legacy| legacy.as_ref() == Some(only)),
        None => !only.dynamic && wire.role() == only.role.as_str(),
    };
    if (wire.role.is_some() || wire.reservation.is_some()) && !matches!(&stack[..], [only] if agrees(only)) {
        refuse!("'role' and 'reservation' contradict 'reservations'; send one format or the other");
    }
    Ok(stack)
}

fn legacy_reservation(wire: &v1::Resource) -> Result<Option<Reservation>, Invalid> {
    match (wire.role(), wire.reservation.as_deref()) {
        ("*", None) => Ok(None),
        ("*", Some(_)) => refuse!("'reservation' needs a 'role' other than *"),
        (role, None) => Ok(Some(Reservation::fixed(Role::parse(role)?))),
        (_, Some(info)) if info.r#type.is_some() || info.role.is_some() => {
            refuse!("'type' and 'role' belong in the entries of 'reservations', not in 'reservation'")
        }
        (role, Some(info)) => reservation(role, true, info).map(Some),
    }
}

fn refined_reservation(info: &ReservationInfo) -> Result<Reservation, Invalid> {
    match (info.r#type(), info.role.as_deref()) {
        (ReservationType::Unknown, _) => refuse!("each of 'reservations' needs the 'type' STATIC or DYNAMIC"),
        (_, None | Some("*")) => refuse!("each of 'reservations' needs a 'role' other than *"),
        (kind, Some(role)) => reservation(role, kind == ReservationType::Dynamic, info),
    }
}

fn reservation(role: &str, dynamic: bool, info: &ReservationInfo) -> Result<Reservation, Invalid> {
    Ok(Reservation {
        role: Role::parse(role)?,
        dynamic,
        principal: info.principal.clone(),
        labels: info.labels.clone(),
    })
}

fn check_disk(name: &Name, wire: &v1::Resource) -> Result<(), Invalid> {
    let disk = wire.disk.as_deref();
    if disk.is_some() && *name != Name::DISK {
        refuse!("only the resource named disk may have the field 'disk'");
    }
    if wire.shared.is_some() && disk.is_none_or(|disk| disk.persistence.is_none()) {
        refuse!("only a persistent volume can be shared");
    }
    if disk.is_some_and(|disk| disk.volume.is_some() && disk.persistence.is_none()) {
        refuse!("'disk.volume' needs 'disk.persistence'");
    }
    match disk.and_then(|disk| disk.source.as_ref()).map(|source| (source.r#type(), source)) {
        Some((Source::Unknown, _)) => refuse!("'disk.source.type' must be PATH, MOUNT, BLOCK or RAW"),
        Some((Source::Block | Source::Raw, source)) if source.path.is_some() || source.mount.is_some() => {
            refuse!("a BLOCK or RAW disk has neither 'path' nor 'mount'")
        }
        _ => Ok(()),
    }
}
