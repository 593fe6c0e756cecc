//! The provider's folder: its lock, its store, and a folder for each disk. Each change can be made twice.

use std::{
    fs::File,
    io,
    path::{Path, PathBuf},
};

use mesolith_containerizer::volumes;
use mesolith_runtime::store::{self, DirLock, Durability, Options, Store, Write};
use mesolith_wire::providers::DiskPool;
use prost::Message;
use tracing::warn;

use super::pool::Chore;
use crate::{Error, work_dir};

const OPTIONS: Options = Options { durability: Durability::PowerLoss, format: 1 };
const STORE: &str = "provider.db";

pub(super) struct Folder {
    /// The `root` of every MOUNT disk.
    pub disks: String,
    store: Store,
    _lock: DirLock,
}

impl Folder {
    pub fn open(root: &Path) -> Result<Self, Error> {
        let failed = |fault: &dyn std::fmt::Display| Error(format!("--root: {root:?}: {fault}"));
        // Tasks of any user must get through to their disks. If this fails, the next line says why.
        _ = volumes::make(root);
        let root = work_dir::create(root).map_err(|fault| failed(&fault))?;
        let (lock, store) = (store::lock_dir(&root).map_err(explain)?, Store::open(root.join(STORE), OPTIONS));
        let disks = root.join("disks").into_os_string().into_string().map_err(|_| failed(&"it is not UTF-8"))?;
        volumes::make(disks.as_ref()).map_err(|fault| failed(&fault))?;
        let folder = Self { disks, store: store.map_err(explain)?, _lock: lock };
        // No disk has this name, so it only takes up the deletions that the last run has left.
        if let Err(fault) = volumes::remove(&folder.of(".none")) {
            warn!("cannot delete the data of destroyed disks: {fault}");
        }
        Ok(folder)
    }

    pub fn load(&self) -> Result<DiskPool, Error> {
        let Some((_, bytes)) = self.store.load().map_err(explain)?.pop() else { return Ok(DiskPool::default()) };
        DiskPool::decode(&*bytes).map_err(|fault| self.damaged(fault))
    }

    pub fn damaged(&self, fault: impl std::fmt::Display) -> Error {
        Error(format!("{}: cannot read it: {fault}", Path::new(&self.disks).with_file_name(STORE).display()))
    }

    pub fn save(&self, pool: &DiskPool) -> Result<(), Error> {
        self.store.write_now(&[Write::Put(b"pool".into(), pool.encode_to_vec())]).map_err(explain)
    }

    /// The size in MB of the file system that it lies on.
    pub fn room(&self) -> Option<u64> {
        rustix::fs::statvfs(&self.disks).ok().map(|own| own.f_blocks.saturating_mul(own.f_frsize) >> 20)
    }

    fn of(&self, disk: &str) -> PathBuf {
        Path::new(&self.disks).join(disk)
    }

    /// Where an agent looks for the data of a disk.
    pub fn data(&self, disk: &str) -> PathBuf {
        self.of(disk).join("target")
    }

    /// Data is out of reach when this returns, and is deleted in the background.
    pub fn carry_out(&self, chore: &Chore) -> io::Result<()> {
        let (Chore::Make(disk) | Chore::Empty(disk) | Chore::Remove(disk)) = chore;
        if !matches!(chore, Chore::Make(_)) {
            volumes::remove(&self.of(disk))?;
        }
        if !matches!(chore, Chore::Remove(_)) {
            volumes::make(&self.data(disk))?;
            File::open(self.of(disk))?.sync_all()?;
        }
        File::open(&self.disks)?.sync_all()
    }
}

fn explain(fault: store::Error) -> Error {
    Error(fault.to_string())
}
