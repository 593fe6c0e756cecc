//! Operations that turn resources into others: reserving them, and making volumes and disks of them.

mod disks;
mod ledger;
mod reservations;
mod volumes;

pub use ledger::{Claim, Ledger};
use mesolith_wire::{
    link,
    v1::{self, OperationState, offer::operation::Type},
};
use prost::Message;

use crate::{Capability, Format, Framework, FrameworkId, Invalid, Resource, Resources, Role, invalid::refuse, quoted};

/// An agent's resources are searched, copied and stored whole, so their kinds are bounded.
const MOST_KINDS: usize = 10_000;
/// With that, it keeps an agent's resources and ledger within what one message of its link may hold.
const LARGEST_KIND: usize = 8 * 1024;

/// Resources that become others of the same size.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Conversion {
    /// What is there before.
    pub consumed: Resources,
    /// What is there afterwards.
    pub produced: Resources,
}

impl Conversion {
    /// Reads what a message of the link converts.
    pub fn from_wire(wire: &link::Convert) -> Result<Self, Invalid> {
        Ok(Self { consumed: Resources::from_wire(&wire.consumed)?, produced: Resources::from_wire(&wire.produced)? })
    }

    /// The conversion as a message of the link. `time` is in nanoseconds since 1970.
    pub fn to_wire(&self, caller: Option<&FrameworkId>, time: u64) -> link::Convert {
        let [consumed, produced] = [&self.consumed, &self.produced].map(|own| own.to_wire(Format::Refined, None));
        link::Convert { consumed, produced, framework_id: caller.map(ToString::to_string), time, operation: None }
    }

    /// The provider of the resources, unless they are the agent's own.
    pub fn provider(&self) -> Option<&str> {
        self.consumed.iter().next()?.provider()
    }

    /// Carries it out if `resources` hold all that it consumes, and otherwise changes nothing and returns false.
    #[must_use]
    pub fn apply(&self, resources: &mut Resources) -> bool {
        let fits = resources.take(&self.consumed);
        if fits {
            *resources += &self.produced;
        }
        fits
    }

    /// The volumes that begin with it. One that only changes its size is not among them.
    pub fn created(&self) -> impl Iterator<Item = &Resource> {
        self.produced.volumes().filter(|_| self.consumed.volumes().next().is_none())
    }

    /// The volumes that end with it, and their data.
    pub fn destroyed(&self) -> impl Iterator<Item = &Resource> {
        self.consumed.volumes().filter(|_| self.produced.volumes().next().is_none())
    }
}

/// Questions about an [`OperationState`].
pub trait OperationStateExt {
    /// Whether an operation in this state has ended for good.
    fn is_terminal(&self) -> bool;
}

impl OperationStateExt for OperationState {
    fn is_terminal(&self) -> bool {
        use OperationState::*;
        matches!(
            self,
            OperationFinished | OperationFailed | OperationError | OperationDropped | OperationGoneByOperator
        )
    }
}

/// An operation other than a launch, checked. All its resources are the agent's own, or all are one provider's.
#[derive(Clone, Debug, PartialEq)]
pub struct Operation {
    /// Which of them it is.
    pub kind: Type,
    /// What it does. Unless it [is speculative](Self::is_speculative), only `consumed` is known.
    pub conversion: Conversion,
    /// As it was asked for.
    pub info: Box<v1::offer::Operation>,
}

impl Operation {
    /// Checks all that can be checked without knowing the agent or the caller.
    pub fn parse(wire: &v1::offer::Operation) -> Result<Self, Invalid> {
        let kind = wire.r#type();
        let conversion = match kind {
            Type::Reserve => wire.reserve.as_ref().map(|own| reservations::reserve(&own.source, &own.resources)),
            Type::Unreserve => wire.unreserve.as_ref().map(|own| reservations::unreserve(&own.resources)),
            Type::Create => wire.create.as_ref().map(|own| volumes::create(&own.volumes)),
            Type::Destroy => wire.destroy.as_ref().map(|own| volumes::destroy(&own.volumes)),
            Type::GrowVolume => wire.grow_volume.as_ref().map(|own| volumes::grow(&own.volume, &own.addition)),
            Type::ShrinkVolume => wire.shrink_volume.as_ref().map(|own| volumes::shrink(&own.volume, own.subtract)),
            Type::CreateDisk => wire.create_disk.as_deref().map(disks::create),
            Type::DestroyDisk => wire.destroy_disk.as_deref().map(disks::destroy),
            _ => refuse!("'type' is missing, or is no operation on reservations, volumes or disks"),
        };
        let name = kind.as_str_name();
        let missing = || Invalid(format!("an operation of type {name} needs the field '{}'", name.to_lowercase()));
        let conversion = conversion.ok_or_else(missing)??;
        if matches!(kind, Type::Reserve | Type::Create)
            && conversion.produced.to_wire(Format::Refined, None).iter().any(|own| own.encoded_len() > LARGEST_KIND)
        {
            refuse!("a reservation or volume may take at most {LARGEST_KIND} bytes, its labels included");
        }
        let provider = conversion.provider();
        if conversion.consumed.iter().chain(conversion.produced.iter()).any(|own| own.provider() != provider) {
            refuse!("its resources must all be the agent's own, or all come from one resource provider");
        }
        if provider.is_some() && matches!(kind, Type::GrowVolume | Type::ShrinkVolume) {
            refuse!("a volume on the disk of a resource provider cannot change its size");
        }
        Ok(Self { kind, conversion, info: wire.clone().into() })
    }

    /// The UNRESERVE of resources that have a dynamic reservation, no volume, and one provider or none.
    pub fn unreserving(resources: Resources) -> Self {
        let unreserve = v1::offer::operation::Unreserve { resources: resources.to_wire(Format::Refined, None) };
        let info = v1::offer::Operation {
            r#type: Some(Type::Unreserve.into()),
            unreserve: Some(unreserve),
            ..Default::default()
        };
        Self { kind: Type::Unreserve, conversion: Conversion::unreserving(resources), info: info.into() }
    }

    /// The operation as providers expect it: its resources in the refined format, and allocated to the role if a
    /// framework asks.
    pub fn to_wire(&self, role: Option<&Role>) -> v1::offer::Operation {
        let mut wire = (*self.info).clone();
        let lists = [
            wire.reserve.as_mut().map(|own| own.source.iter_mut().chain(&mut own.resources).collect()),
            wire.unreserve.as_mut().map(|own| own.resources.iter_mut().collect()),
            wire.create.as_mut().map(|own| own.volumes.iter_mut().collect()),
            wire.destroy.as_mut().map(|own| own.volumes.iter_mut().collect()),
            wire.grow_volume.as_mut().map(|own| vec![&mut own.volume, &mut own.addition]),
            wire.shrink_volume.as_mut().map(|own| vec![&mut own.volume]),
            wire.create_disk.as_mut().map(|own| vec![&mut own.source]),
            wire.destroy_disk.as_mut().map(|own| vec![&mut own.source]),
        ];
        for resource in lists.into_iter().flatten().flatten() {
            let read = Resources::from_wire(std::slice::from_ref(resource)).unwrap_or_default();
            if let Some(refined) = read.to_wire(Format::Refined, role).pop() {
                *resource = refined;
            }
        }
        wire
    }

    /// Whether its outcome is known beforehand. Only the provider can say what CREATE_DISK and DESTROY_DISK produce.
    pub fn is_speculative(&self) -> bool {
        !matches!(self.kind, Type::CreateDisk | Type::DestroyDisk)
    }

    /// Checks it against all of an agent's resources. Whether what it consumes is free is left to the caller.
    pub fn check_on(&self, total: &Resources) -> Result<(), Invalid> {
        let Conversion { consumed, produced } = &self.conversion;
        if let Some(absent) = consumed.without(total).volumes().next() {
            refuse!("the agent has no volume {absent}; its role, reservation and size must all be stated exactly");
        }
        if self.kind == Type::Create {
            let new: std::collections::BTreeSet<_> =
                produced.volumes().map(|own| (own.volume_id(), own.role())).collect();
            if let Some(twin) = total.volumes().find(|own| new.contains(&(own.volume_id(), own.role()))) {
                refuse!("the role already has a volume {} on this agent", quoted(twin.volume_id().unwrap_or_default()));
            }
        }
        if matches!(self.kind, Type::Reserve | Type::Create) && total.iter().len() + produced.iter().len() > MOST_KINDS
        {
            refuse!("an agent can have at most {MOST_KINDS} different reservations and volumes");
        }
        Ok(())
    }

    /// Checks that a framework may ask for it, on an offer in that role.
    pub fn check_for(&self, framework: &Framework, role: &Role) -> Result<(), Invalid> {
        let check = |resource: &Resource| match self.kind {
            Type::Reserve => reservations::check_for(resource, framework, role),
            Type::Create if resource.is_shared() && !framework.can(Capability::SharedResources) => {
                refuse!("a shared volume needs the capability SHARED_RESOURCES")
            }
            _ => Ok(()),
        };
        self.conversion.produced.iter().try_for_each(|own| check(own).map_err(|fault| fault.within(own)))?;
        self.check_principal(framework.info().principal.as_deref(), "framework")
    }

    /// Checks that the reservations or volumes that it makes name the principal of its `maker`, if that has one.
    pub fn check_principal(&self, principal: Option<&str>, maker: &str) -> Result<(), Invalid> {
        let Some(principal) = principal else { return Ok(()) };
        for resource in self.conversion.produced.iter() {
            let stated = match self.kind {
                Type::Reserve => resource.reservations().last().and_then(|own| own.principal.as_deref()),
                Type::Create => resource.disk().and_then(|disk| disk.persistence.as_ref()?.principal.as_deref()),
                _ => break,
            };
            if stated != Some(principal) {
                let fault = Invalid(format!("its 'principal' must be that of the {maker}, {}", quoted(principal)));
                return Err(fault.within(resource));
            }
        }
        Ok(())
    }
}

/// Reads the resources of one field, each of which must pass a check.
fn read(field: &str, wire: &[v1::Resource], check: fn(&Resource) -> Result<(), Invalid>) -> Result<Resources, Invalid> {
    let resources = Resources::from_wire(wire).map_err(|fault| fault.within(field))?;
    if resources.is_empty() {
        refuse!("'{field}' is empty");
    }
    resources.iter().try_for_each(|resource| check(resource).map_err(|fault| fault.within(resource).within(field)))?;
    Ok(resources)
}

/// The resources in an operation's message, unchecked.
pub fn named_resources(operation: &v1::offer::Operation) -> impl Iterator<Item = &v1::Resource> {
    (operation.reserve.iter().flat_map(|own| own.source.iter().chain(&own.resources)))
        .chain(operation.unreserve.iter().flat_map(|own| &own.resources))
        .chain(operation.create.iter().flat_map(|own| &own.volumes))
        .chain(operation.destroy.iter().flat_map(|own| &own.volumes))
        .chain(operation.grow_volume.iter().map(|own| &own.volume))
        .chain(operation.shrink_volume.iter().map(|own| &own.volume))
        .chain(operation.create_disk.iter().map(|own| &own.source))
        .chain(operation.destroy_disk.iter().map(|own| &own.source))
}
