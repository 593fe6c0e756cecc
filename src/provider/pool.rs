//! The provider's resources, and what operations make of them. It does no I/O.

use mesolith_model::{Conversion, Format, Invalid, Name, Operation, Resource, Resources, Role, Scalar};
use mesolith_wire::v1::{
    self,
    offer::operation::Type,
    resource::{
        DiskInfo,
        disk_info::{Source, source},
    },
};
use prost::Message;
use uuid::Uuid;

/// An agent takes 1 MiB in one state. The rest is room for a longer `--root` or `--profile`.
const LARGEST_STATE: usize = 768 << 10;

/// What an operation needs done to the folder of a disk.
#[derive(Debug, PartialEq)]
pub(super) enum Chore {
    Make(String),
    Empty(String),
    Remove(String),
}

/// An operation that fits.
#[derive(Debug)]
pub(super) struct Plan {
    pub chores: Vec<Chore>,
    /// Its `converted_resources`.
    pub produced: Vec<v1::Resource>,
    /// All resources afterwards.
    pub total: Resources,
}

/// What each resource says about where it comes from.
pub(super) struct Origin<'a> {
    pub provider: &'a str,
    pub profile: &'a str,
    pub root: &'a str,
}

impl Origin<'_> {
    /// Marks a resource as RAW capacity, or as the MOUNT disk with that id.
    fn mark(&self, mut resource: v1::Resource, disk: Option<String>) -> v1::Resource {
        let kind = if disk.is_some() { source::Type::Mount } else { source::Type::Raw };
        let mount = disk.is_some().then(|| source::Mount { root: Some(self.root.into()) });
        let profile = Some(self.profile.into());
        let source = Source { r#type: kind.into(), mount, id: disk, profile, ..Default::default() };
        resource.disk.get_or_insert_with(Box::<DiskInfo>::default).source = Some(source);
        resource.provider_id = Some(v1::ResourceProviderId { value: self.provider.into() });
        resource
    }

    /// The disks and reservations in `total` with this origin, and what they leave of `capacity` as RAW.
    pub fn rehome(&self, total: &Resources, capacity: Scalar) -> Result<Resources, Invalid> {
        let kept = total.filter(|own| own.role().is_some() || disk_id(own).is_some());
        let used = kept.quantity(&Name::DISK);
        if used > capacity {
            return Err(Invalid(format!("disks and reservations take {used} MB, which is more than {capacity} MB")));
        }
        let scalar = Some(v1::value::Scalar { value: capacity.saturating_sub(used).to_f64() });
        let free = v1::Resource { name: Name::DISK.to_string(), scalar, ..Default::default() };
        let all = kept.to_wire(Format::Refined, None).into_iter().chain([free]).map(|own| {
            let id = own.disk.as_ref().and_then(|disk| disk.source.as_ref()?.id.clone());
            self.mark(own, id)
        });
        Resources::from_wire(&all.collect::<Vec<_>>())
    }

    /// The same operation always has the same plan, so one that was interrupted can be carried out again.
    pub fn plan(&self, total: &Resources, operation: &v1::Operation) -> Result<Plan, Invalid> {
        let Operation { kind, mut conversion, .. } = Operation::parse(&operation.info)?;
        let source = || conversion.consumed.to_wire(Format::Refined, None).swap_remove(0);
        let disks = || conversion.consumed.iter().filter_map(disk_id).map(String::from);
        let (chores, produced) = match kind {
            Type::CreateDisk => {
                if operation.info.create_disk.as_ref().is_some_and(|own| own.target_type() != source::Type::Mount) {
                    return Err(Invalid("this provider makes only MOUNT disks".into()));
                }
                let id = Uuid::from_slice(&operation.uuid.value).map_err(|fault| Invalid(fault.to_string()))?;
                (vec![Chore::Make(id.to_string())], Some(self.mark(source(), Some(id.to_string()))))
            }
            Type::DestroyDisk => (disks().map(Chore::Remove).collect(), Some(self.mark(source(), None))),
            Type::Destroy => (disks().map(Chore::Empty).collect(), None),
            _ => (Vec::new(), None),
        };
        if let Some(produced) = produced {
            conversion.produced = Resources::from_wire(&[produced])?;
        }
        let produced = conversion.produced.to_wire(Format::Refined, allocation(&operation.info).as_ref());
        Ok(Plan { chores, produced, total: converted(total, &conversion)? })
    }
}

fn converted(total: &Resources, conversion: &Conversion) -> Result<Resources, Invalid> {
    let size = |all: &Resources| all.to_wire(Format::Refined, None).iter().map(Message::encoded_len).sum::<usize>();
    let mut after = total.clone();
    if !conversion.apply(&mut after) {
        return Err(Invalid(format!("the provider does not have {}", conversion.consumed)));
    }
    if size(&after) > LARGEST_STATE.max(size(total)) {
        return Err(Invalid("the provider has as many disks and reservations as it can list".into()));
    }
    Ok(after)
}

/// The role of the offer that an operation was made on.
fn allocation(info: &v1::offer::Operation) -> Option<Role> {
    let first = (info.create_disk.as_ref().map(|own| &own.source))
        .or(info.destroy_disk.as_ref().map(|own| &own.source))
        .or(info.reserve.as_ref().and_then(|own| own.resources.first()))
        .or(info.unreserve.as_ref().and_then(|own| own.resources.first()))
        .or(info.create.as_ref().and_then(|own| own.volumes.first()))
        .or(info.destroy.as_ref().and_then(|own| own.volumes.first()));
    Role::parse(first?.allocation_info.as_ref()?.role.as_ref()?).ok()
}

pub(super) fn disk_id(resource: &Resource) -> Option<&str> {
    resource.disk()?.source.as_ref()?.id.as_deref()
}
