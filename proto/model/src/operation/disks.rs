//! CREATE_DISK and DESTROY_DISK, which a resource provider carries out.

use std::slice;

use mesolith_wire::v1::{
    self,
    offer::operation::{CreateDisk, DestroyDisk},
    resource::disk_info::{Source, source::Type},
};

use super::{Conversion, read};
use crate::{Invalid, Resource, Resources, invalid::refuse};

pub(super) fn create(wire: &CreateDisk) -> Result<Conversion, Invalid> {
    let (conversion, source) = consume(&wire.source)?;
    if source.r#type() != Type::Raw {
        refuse!("source: it must be a RAW disk, and is {}", source.r#type().as_str_name());
    }
    if !matches!(wire.target_type(), Type::Mount | Type::Block) {
        refuse!("'target_type' must be MOUNT or BLOCK");
    }
    match (&source.profile, &wire.target_profile) {
        (Some(_), Some(_)) => refuse!("'target_profile' must be absent, since the source has a profile"),
        (None, None) => refuse!("'target_profile' is needed, since the source has no profile"),
        _ => Ok(conversion),
    }
}

pub(super) fn destroy(wire: &DestroyDisk) -> Result<Conversion, Invalid> {
    let (conversion, source) = consume(&wire.source)?;
    match source.r#type() {
        Type::Path | Type::Unknown => refuse!("source: it must be a MOUNT, BLOCK or RAW disk"),
        _ if source.id.is_none() => refuse!("source: it has no 'disk.source.id', so it is no disk that was created"),
        _ => Ok(conversion),
    }
}

fn consume(wire: &v1::Resource) -> Result<(Conversion, &Source), Invalid> {
    let consumed = read("source", slice::from_ref(wire), check)?;
    match wire.disk.as_ref().and_then(|disk| disk.source.as_ref()) {
        Some(source) => Ok((Conversion { consumed, produced: Resources::default() }, source)),
        None => refuse!("source: 'disk.source' is missing"),
    }
}

fn check(disk: &Resource) -> Result<(), Invalid> {
    if disk.provider().is_none() {
        refuse!("it must come from a resource provider, and has no 'provider_id'");
    }
    if disk.volume_id().is_some() {
        refuse!("it holds a persistent volume; DESTROY that first");
    }
    Ok(())
}
