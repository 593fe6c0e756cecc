//! What sets a resource apart from others of its name: reservations, a disk, a provider.

use std::{cmp::Ordering, sync::Arc};

use mesolith_wire::v1::{
    self,
    resource::{disk_info::source::Type as Source, reservation_info::Type},
};
use prost::Message;

use crate::Role;

/// A claim of a role on a resource.
#[derive(Clone, Debug, PartialEq)]
pub struct Reservation {
    /// The role, never `*`.
    pub role: Role,
    /// Made by an operation, and not by the agent's flags.
    pub dynamic: bool,
    /// Who made it.
    pub principal: Option<String>,
    /// Reservations with different labels never merge.
    pub labels: Option<v1::Labels>,
}

impl Reservation {
    /// A reservation from the agent's flags.
    pub fn fixed(role: Role) -> Self {
        Self { role, dynamic: false, principal: None, labels: None }
    }

    pub(super) fn to_wire(&self) -> v1::resource::ReservationInfo {
        v1::resource::ReservationInfo {
            r#type: Some(if self.dynamic { Type::Dynamic } else { Type::Static }.into()),
            role: Some(self.role.to_string()),
            principal: self.principal.clone(),
            labels: self.labels.clone(),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Details {
    /// Each one refines the one before.
    pub reservations: Vec<Reservation>,
    pub disk: Option<Box<v1::resource::DiskInfo>>,
    pub provider: Option<v1::ResourceProviderId>,
    pub revocable: bool,
    pub shared: bool,
}

static PLAIN: Details =
    Details { reservations: Vec::new(), disk: None, provider: None, revocable: false, shared: false };

impl Details {
    /// Whether the resource can only be used whole.
    pub fn is_indivisible(&self) -> bool {
        self.disk.as_ref().is_some_and(|disk| {
            let exclusive = |source: &v1::resource::disk_info::Source| match source.r#type() {
                Source::Mount | Source::Block => true,
                Source::Raw => source.id.is_some(),
                Source::Path | Source::Unknown => false,
            };
            disk.persistence.is_some() || disk.source.as_ref().is_some_and(exclusive)
        })
    }

    /// A resource message that has these details and nothing else.
    pub fn to_wire(&self) -> v1::Resource {
        v1::Resource {
            reservations: self.reservations.iter().map(Reservation::to_wire).collect(),
            disk: self.disk.clone(),
            provider_id: self.provider.clone(),
            revocable: self.revocable.then(Default::default),
            shared: self.shared.then(Default::default),
            ..Default::default()
        }
    }

    /// Bytes that are equal for interchangeable resources. The order of labels does not count, nor where a task
    /// mounts a volume, nor who created it.
    pub fn identity(&self) -> Box<[u8]> {
        let mut wire = self.to_wire();
        let mut labels: Vec<_> = wire.reservations.iter_mut().map(|reservation| &mut reservation.labels).collect();
        if let Some(disk) = &mut wire.disk {
            disk.volume = None;
            disk.persistence.iter_mut().for_each(|persistence| persistence.principal = None);
            labels.extend(disk.source.as_mut().map(|source| &mut source.metadata));
        }
        for labels in labels.into_iter().flatten() {
            labels.labels.sort_by(|a, b| (&a.key, &a.value).cmp(&(&b.key, &b.value)));
        }
        wire.encode_to_vec().into()
    }
}

/// [`Details`] that are cheap to clone and to compare. A plain resource has none, and sorts first.
#[derive(Clone, Debug, Default)]
pub(super) struct Traits(Option<Arc<(Box<[u8]>, Details)>>);

impl Traits {
    pub fn new(details: Details) -> Self {
        Self((details != PLAIN).then(|| Arc::new((details.identity(), details))))
    }

    pub fn details(&self) -> &Details {
        self.0.as_ref().map_or(&PLAIN, |traits| &traits.1)
    }

    fn identity(&self) -> Option<&[u8]> {
        self.0.as_ref().map(|traits| &*traits.0)
    }

    pub fn compare(&self, other: &Self) -> Ordering {
        self.identity().cmp(&other.identity())
    }
}

impl PartialEq for Traits {
    fn eq(&self, other: &Self) -> bool {
        self.compare(other).is_eq()
    }
}

impl Eq for Traits {}
