//! The agent's two stores, under `meta` in its work_dir.

use std::{fs, io, os::unix::fs::DirBuilderExt, path::PathBuf};

use mesolith_model::{AgentId, Format, Invalid, Resources};
use mesolith_runtime::store::{self, DirLock, Durability, Entry, Options, Store, Write};
use mesolith_wire::{
    store::{Record, record::Value},
    v1,
};
use prost::Message;
use tracing::warn;

use crate::Config;

const FORMAT: u32 = 1;

/// Why an agent cannot start.
#[derive(Debug, thiserror::Error)]
pub enum StartError {
    /// The work_dir is in use, or a store cannot be opened.
    #[error(transparent)]
    Store(#[from] store::Error),
    /// A store holds what this version cannot read.
    #[error("{}: cannot read the agent's records: {fault}", folder.display())]
    Damaged {
        /// Where the stores are.
        folder: PathBuf,
        /// What is wrong.
        fault: Invalid,
    },
    /// The flags describe another agent than the one whose tasks are stored.
    #[error(
        "the agent has tasks from its last run, and its {change}. Start it with the earlier flags, or remove {} to \
         give those tasks up",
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
    /// A folder, a thread or the HTTP server cannot be set up.
    #[error("cannot start the agent: {0}")]
    Io(#[from] io::Error),
}

pub(crate) struct Stores {
    pub lock: DirLock,
    pub folder: PathBuf,
    /// Survives a power loss.
    pub identity: Store,
    /// Survives the end of the process, as tasks do, and costs a launch no wait for the disk.
    pub tasks: Store,
}

impl Stores {
    pub fn open(config: &Config) -> Result<Self, StartError> {
        let (lock, folder) = (store::lock_dir(&config.work_dir)?, config.work_dir.join("meta"));
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let open = |name, durability| Store::open(folder.join(name), Options { durability, format: FORMAT });
        let (identity, tasks) = (open("agent.db", Durability::PowerLoss)?, open("tasks.db", Durability::ProcessCrash)?);
        Ok(Self { lock, folder, identity, tasks })
    }

    /// The id of the last run, and its tasks. An agent that has changed and has no tasks starts as a new one.
    pub fn load(&self, config: &Config) -> Result<(Option<AgentId>, Vec<Entry>), StartError> {
        let tasks = self.tasks.load()?;
        let identity = self.identity.load()?.pop().map(|(_, bytes)| Record::decode(&*bytes).ok()?.value);
        let earlier = match identity {
            Some(Some(Value::Identity(info))) => info,
            None if tasks.is_empty() => return Ok((None, tasks)),
            _ => return Err(self.damaged(Invalid("its identity is missing".into()))),
        };
        let id = AgentId::parse(earlier.id.as_ref().map_or("", |id| &id.value)).map_err(|fault| self.damaged(fault))?;
        match difference(&earlier, config) {
            None => Ok((Some(id), tasks)),
            Some(change) if tasks.is_empty() => {
                warn!(earlier_id = %id, "starting as a new agent, since its {change}");
                Ok((None, tasks))
            }
            Some(change) => Err(StartError::Reconfigured { folder: self.folder.clone(), change }),
        }
    }

    pub fn damaged(&self, fault: Invalid) -> StartError {
        StartError::Damaged { folder: self.folder.clone(), fault }
    }
}

pub(crate) fn identity_write(info: v1::AgentInfo) -> Write {
    Write::Put(b"identity".into(), Record { value: Some(Value::Identity(info)) }.encode_to_vec())
}

fn difference(earlier: &v1::AgentInfo, config: &Config) -> Option<String> {
    let (now, resources) =
        (config.info(None, Format::Refined), Resources::from_wire(&earlier.resources).unwrap_or_default());
    if earlier.hostname != now.hostname {
        Some(format!("hostname has changed from {} to {}", earlier.hostname, now.hostname))
    } else if earlier.port != now.port {
        Some(format!("port has changed from {} to {}", earlier.port(), now.port()))
    } else if resources != config.resources {
        Some(format!("resources have changed from {resources} to {}", config.resources))
    } else {
        (earlier.attributes != now.attributes).then(|| "attributes have changed".into())
    }
}
