//! CREATE, DESTROY, GROW_VOLUME and SHRINK_VOLUME.

use std::{collections::BTreeSet, path::Path, slice};

use mesolith_wire::v1::{self, resource::disk_info::source::Type as Source};

use super::{Conversion, read};
use crate::{Amount, Invalid, Resource, Resources, Scalar, id, invalid::refuse, task::mount_point};

const LONGEST_FOLDER_NAME: usize = 255;

pub(super) fn create(volumes: &[v1::Resource]) -> Result<Conversion, Invalid> {
    let produced = read_distinct(volumes, check_new)?;
    Ok(Conversion { consumed: disks(&produced), produced })
}

pub(super) fn destroy(volumes: &[v1::Resource]) -> Result<Conversion, Invalid> {
    let consumed = read_distinct(volumes, check_is_volume)?;
    Ok(Conversion { produced: disks(&consumed), consumed })
}

pub(super) fn grow(volume: &v1::Resource, addition: &v1::Resource) -> Result<Conversion, Invalid> {
    let (volume, addition) = (resizable(volume)?, read("addition", slice::from_ref(addition), |_| Ok(()))?);
    let more: Scalar = addition.iter().map(Resource::quantity).sum();
    if addition != Resources::from_iter([volume.without_volume().resized(more)]) {
        refuse!("'addition' must be disk with the same reservation and source as the volume, and {addition} is not");
    }
    let produced = Resources::from_iter([volume.resized(volume.quantity() + more)]);
    Ok(Conversion { consumed: addition.iter().cloned().chain([volume]).collect(), produced })
}

pub(super) fn shrink(volume: &v1::Resource, subtract: v1::value::Scalar) -> Result<Conversion, Invalid> {
    let (volume, less) = (resizable(volume)?, Scalar::new(subtract.value).map_err(|fault| fault.within("subtract"))?);
    if less.is_zero() || less >= volume.quantity() {
        refuse!("'subtract' is {less}; it must lie between 0 and the size of the volume, {}", volume.quantity());
    }
    let produced = [volume.resized(volume.quantity().saturating_sub(less)), volume.without_volume().resized(less)];
    Ok(Conversion { produced: produced.into_iter().collect(), consumed: Resources::from_iter([volume]) })
}

fn disks(volumes: &Resources) -> Resources {
    volumes.iter().map(Resource::without_volume).collect()
}

fn read_distinct(wire: &[v1::Resource], check: fn(&Resource) -> Result<(), Invalid>) -> Result<Resources, Invalid> {
    let (volumes, mut seen) = (read("volumes", wire, check)?, BTreeSet::new());
    let is_repeated = |volume: &Resource| matches!(volume.amount(), Amount::Whole { copies: 2.., .. });
    match volumes.iter().find(|volume| is_repeated(volume) || !seen.insert((volume.role(), volume.volume_id()))) {
        Some(twice) => refuse!("volumes: the id of {twice} occurs twice"),
        None => Ok(volumes.clone()),
    }
}

fn check_is_volume(resource: &Resource) -> Result<(), Invalid> {
    resource.volume_id().map(drop).ok_or_else(|| Invalid("it is no volume: 'disk.persistence' is missing".into()))
}

fn check_new(volume: &Resource) -> Result<(), Invalid> {
    check_is_volume(volume)?;
    id::check(volume.volume_id().unwrap_or_default()).map_err(|fault| fault.within("disk.persistence.id"))?;
    mount_point(volume)?;
    if volume.disk().and_then(|disk| disk.volume.as_ref()).is_some_and(|own| own.mode() == v1::volume::Mode::Ro) {
        refuse!("a volume cannot be created read-only; a task can use it so");
    }
    match volume.role() {
        None => refuse!("a volume must lie on reserved disk"),
        Some(role) if role.as_str().len() > LONGEST_FOLDER_NAME => {
            refuse!("its role names a folder, and may have at most {LONGEST_FOLDER_NAME} bytes")
        }
        _ if volume.is_revocable() => refuse!("a volume cannot lie on revocable disk"),
        _ if matches!(volume.source_type(), Some(Source::Block | Source::Raw)) => {
            refuse!("a volume needs a file system, which a BLOCK or RAW disk lacks")
        }
        _ if volume.volume_folder(Path::new("/")).is_none() => refuse!("its MOUNT disk has no 'root'"),
        _ => Ok(()),
    }
}

fn resizable(wire: &v1::Resource) -> Result<Resource, Invalid> {
    let check = |volume: &Resource| match check_is_volume(volume) {
        Ok(()) if volume.is_shared() || volume.is_mount() => {
            refuse!("a shared volume, or one on a MOUNT disk, cannot change its size")
        }
        outcome => outcome,
    };
    read("volume", slice::from_ref(wire), check)?;
    Resource::from_wire(wire)
}
