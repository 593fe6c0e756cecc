//! The agent's stores, under `meta` in its work_dir.

use std::{
    fs,
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
};

use mesolith_access::TokenKey;
use mesolith_model::Invalid;
use mesolith_runtime::store::{self, DirLock, Durability, Fault, Options, Store};
use tracing::warn;
use uuid::Uuid;

use crate::{Agent, Config, RecoveryError, Stored};

/// 2 has added operations, drains, held launches and an identity without an id; 3 groups, checks and nested containers.
const FORMAT: u32 = 3;
const DURABLE: &str = "agent.db";
const TASKS: &str = "tasks.db";
const BOOT: &str = "boot_id";
const KEY: &str = "jwt_secret_key";

/// Why an agent cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The work_dir is in use, or a store cannot be opened.
    #[error(transparent)]
    Store(#[from] store::Error),
    /// A store holds what this version cannot read.
    #[error(
        "{}: cannot read the agent's records: {fault}. Restore them, or start with --no-strict to go on with what is left",
        folder.display()
    )]
    Damaged {
        /// Where the stores are.
        folder: PathBuf,
        /// What is wrong.
        fault: Invalid,
    },
    /// The flags describe another agent than the one whose tasks, reservations or volumes are stored.
    #[error(
        "the agent has tasks, reservations or volumes from its last run, and its {change}. Start it with the earlier \
         flags or a --reconfiguration_policy that allows the change, or remove {} to give those up",
        folder.join("{agent,tasks}.db*").display()
    )]
    Reconfigured {
        /// Where the stores are.
        folder: PathBuf,
        /// What differs.
        change: String,
    },
    /// The keeper cannot be started.
    #[error(transparent)]
    Containerizer(#[from] mesolith_containerizer::StartError),
    /// Docker cannot be used.
    #[error(transparent)]
    Docker(#[from] mesolith_containerizer::docker::StartError),
    /// The provider manager cannot read its store.
    #[error(transparent)]
    Providers(#[from] mesolith_providers::StartError),
    /// A folder, a thread or the HTTP server cannot be set up.
    #[error("cannot start the agent: {0}")]
    Io(#[from] io::Error),
}

pub(crate) struct Stores {
    pub lock: DirLock,
    pub folder: PathBuf,
    /// Survives a power loss.
    pub durable: Store,
    /// Survives the end of the process, as tasks do, and costs a launch no wait for the disk.
    pub tasks: Store,
    /// An operator who has removed the store of tasks has given them up.
    had_tasks: bool,
    moved_aside: u64,
}

impl Stores {
    pub fn open(config: &Config) -> Result<Self, StartError> {
        let (lock, folder) = (store::lock_dir(&config.work_dir)?, config.work_dir.join("meta"));
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(|fault| at(&folder, fault))?;
        // It may have been there before, and open to all.
        fs::set_permissions(&folder, fs::Permissions::from_mode(0o700)).map_err(|fault| at(&folder, fault))?;
        let (had_tasks, mut moved_aside) = (folder.join(TASKS).exists(), 0);
        let mut open = |name, durability| {
            let path = folder.join(name);
            let open = || Ok(Store::open(&path, Options { durability, format: FORMAT })?);
            open_or_set_aside(&path, config, &mut moved_aside, open)
        };
        let (durable, tasks) = (open(DURABLE, Durability::PowerLoss)?, open(TASKS, Durability::ProcessCrash)?);
        Ok(Self { lock, folder, durable, tasks, had_tasks, moved_aside })
    }

    /// The key of an agent that is given none. Executors outlive the agent, and their tokens must stay valid.
    pub fn token_key(&self) -> Result<TokenKey, store::Error> {
        let (path, next) = (self.folder.join(KEY), self.folder.join(KEY).with_extension("new"));
        let make = || {
            let secret = format!("{}{}", Uuid::new_v4().simple(), Uuid::new_v4().simple()).into_bytes();
            let mut file = fs::File::options().write(true).create(true).truncate(true).mode(0o600).open(&next)?;
            file.write_all(&secret).and_then(|()| file.sync_all())?;
            fs::rename(&next, &path).map(|()| secret)
        };
        let secret = match fs::read(&path) {
            Ok(secret) if secret.is_empty() => make(),
            Err(fault) if fault.kind() == io::ErrorKind::NotFound => make(),
            outcome => outcome,
        };
        secret.map(|secret| TokenKey::new(&secret)).map_err(|fault| at(&path, fault))
    }

    /// Gives a new agent what its last run has left. A refusal changes no record.
    pub fn recover(&self, new: Agent, config: &Config) -> Result<Agent, StartError> {
        let read = |path: &Path| fs::read_to_string(path).map(|text| text.trim().to_owned()).unwrap_or_default();
        let (last, boot) = (read(&self.folder.join(BOOT)), read(Path::new("/proc/sys/kernel/random/boot_id")));
        let stored = Stored {
            durable: self.durable.load()?.into_iter().collect(),
            tasks: self.tasks.load()?.into_iter().collect(),
            rebooted: !last.is_empty() && !boot.is_empty() && last != boot,
        };
        let folder = self.folder.clone();
        let mut agent = new.recover(&stored).map_err(|error| match error {
            RecoveryError::Damaged(fault) => StartError::Damaged { folder, fault },
            RecoveryError::Reconfigured(change) => StartError::Reconfigured { folder, change },
        })?;
        agent.count_recovery_errors(self.moved_aside);
        if self.had_tasks && agent.id().is_some() && !stored.rebooted {
            self.check_complete(&mut agent, config)?;
        }
        if last != boot {
            let (path, next) = (self.folder.join(BOOT), self.folder.join(BOOT).with_extension("new"));
            fs::write(&next, boot).and_then(|()| fs::rename(next, &path)).map_err(|fault| at(&path, fault))?;
        }
        Ok(agent)
    }

    /// A store that has lost its log, or was put back from a copy, is sound and lacks the latest tasks.
    fn check_complete(&self, agent: &mut Agent, config: &Config) -> Result<(), StartError> {
        match mesolith_containerizer::unexpected_survivors(&config.work_dir, agent.processes()) {
            0 => Ok(()),
            count => agent
                .tolerate(Invalid(format!("{TASKS} lacks {count} of the tasks that still run")))
                .map_err(|fault| StartError::Damaged { folder: self.folder.clone(), fault }),
        }
    }
}

/// Unless the agent is strict, a store that is damaged is set aside and counted, and `open` gets an empty one.
pub(crate) fn open_or_set_aside<T>(
    path: &Path,
    config: &Config,
    count: &mut u64,
    open: impl Fn() -> Result<T, StartError>,
) -> Result<T, StartError> {
    use mesolith_providers::StartError as Providers;
    match open() {
        Err(
            fault @ (StartError::Store(store::Error { fault: Fault::Damaged(_), .. })
            | StartError::Providers(
                Providers::Damaged { .. } | Providers::Store(store::Error { fault: Fault::Damaged(_), .. }),
            )),
        ) if !config.recovery.strict => {
            warn!(%fault, "moving a store to *.damaged, since --strict is off");
            store::set_aside(path)?;
            *count += 1;
            open()
        }
        outcome => outcome,
    }
}

fn at(path: &Path, fault: io::Error) -> store::Error {
    store::Error { path: path.into(), fault: fault.into() }
}
