//! The same resource with another reservation, or with and without a volume on it.

use std::path::{Path, PathBuf};

use mesolith_wire::v1::resource::disk_info::source::Type as Source;

use super::{
    Amount, Resource, Resources,
    traits::{Details, Traits},
};
use crate::Scalar;

impl Resource {
    /// The id of its persistent volume, if it is one.
    pub fn volume_id(&self) -> Option<&str> {
        Some(&self.disk()?.persistence.as_ref()?.id)
    }

    /// Where an agent keeps the data of this volume.
    pub fn volume_folder(&self, work_dir: &Path) -> Option<PathBuf> {
        // No role holds a space, and with it a child role's volumes cannot lie within its parent's.
        let own = format!("volumes/roles/{}/{}", self.role()?.as_str().replace('/', " "), self.volume_id()?);
        let source = self.disk()?.source.as_ref();
        let mut root = match source {
            Some(source) if self.is_mount() => work_dir.join(source.mount.as_ref()?.root.as_ref()?),
            source => work_dir.join(source.and_then(|own| own.path.as_ref()).map_or("", |path| path.root())),
        };
        // The disks of one provider share a root.
        if let Some(disk) = source.and_then(|own| own.id.as_deref()).filter(|_| self.provider().is_some()) {
            root.extend([folder_name(disk).as_str(), "target"]);
        }
        Some(if self.is_mount() { root } else { root.join(own) })
    }

    /// Whether it is a whole file system, which a volume on it shares with nothing.
    pub fn is_mount(&self) -> bool {
        self.source_type() == Some(Source::Mount)
    }

    pub(crate) fn source_type(&self) -> Option<Source> {
        Some(self.disk()?.source.as_ref()?.r#type())
    }

    pub(crate) fn is_dynamically_reserved(&self) -> bool {
        self.reservations().last().is_some_and(|reservation| reservation.dynamic)
    }

    /// Equal for resources with the same reservations.
    pub(crate) fn reservation_key(&self) -> Box<[u8]> {
        Details { reservations: self.reservations().to_vec(), ..Details::default() }.identity()
    }

    pub(crate) fn without_last_reservation(&self) -> Self {
        self.changed(|details| _ = details.reservations.pop())
    }

    pub(crate) fn without_dynamic_reservations(&self) -> Self {
        self.changed(|details| details.reservations.retain(|reservation| !reservation.dynamic))
    }

    /// The disk that a volume lies on.
    pub(crate) fn without_volume(&self) -> Self {
        self.changed(|details| {
            details.shared = false;
            details.disk = details.disk.take().filter(|disk| disk.source.is_some());
            details.disk.iter_mut().for_each(|disk| (disk.persistence, disk.volume) = (None, None));
        })
    }

    /// The same kind of disk or volume in another size.
    pub(crate) fn resized(&self, size: Scalar) -> Self {
        let amount = match self.amount {
            Amount::Whole { .. } => Amount::Whole { size, copies: 1 },
            _ => Amount::Scalar(size),
        };
        Self { amount, ..self.clone() }
    }

    fn changed(&self, change: impl FnOnce(&mut Details)) -> Self {
        let mut details = self.traits.details().clone();
        change(&mut details);
        let amount = match self.amount {
            Amount::Whole { size, copies } if !details.is_indivisible() => Amount::Scalar(size.times(copies)),
            _ => self.amount.clone(),
        };
        Self { name: self.name.clone(), traits: Traits::new(details), amount }
    }
}

impl Resources {
    /// The persistent volumes among them.
    pub fn volumes(&self) -> impl Iterator<Item = &Resource> {
        self.iter().filter(|resource| resource.volume_id().is_some())
    }

    /// All but the shared volumes: what is no longer free once somebody holds it.
    #[must_use]
    pub fn exclusive(mut self) -> Self {
        self.0.retain(|resource| !resource.is_shared());
        self
    }

    /// The shared volumes among them.
    #[must_use]
    pub fn shared(&self) -> Self {
        self.filter(Resource::is_shared)
    }
}

/// A disk's id as the name of one folder.
fn folder_name(id: &str) -> String {
    let has_only_dots = id.bytes().all(|byte| byte == b'.');
    let is_plain =
        |byte: u8| byte.is_ascii_alphanumeric() || b"_~-".contains(&byte) || (byte == b'.' && !has_only_dots);
    id.bytes().map(|byte| if is_plain(byte) { char::from(byte).into() } else { format!("%{byte:02X}") }).collect()
}
