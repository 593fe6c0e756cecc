//! The agent's two stores, under `meta` in its work_dir.

use std::{fs, io, os::unix::fs::DirBuilderExt, path::PathBuf};

use mesolith_model::{AgentId, Format, Invalid, Resources};
use mesolith_runtime::store::{self, DirLock, Durability, Entry, Options, Store, Write};
use mesolith_wire::{
    store::{Estate, Record, record::Value},
    v1,
};
use prost::Message;
use tracing::warn;

use crate::Config;

const FORMAT: u32 = 1;

/// The keys of the store that survives a power loss.
const IDENTITY: &[u8] = b"identity";
pub(crate) const ESTATE: &[u8] = b"estate";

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
    /// The flags describe another agent than the one whose tasks, reservations or volumes are stored.
    #[error(
        "the agent has tasks, reservations or volumes from its last run, and its {change}. Start it with the earlier flags, or remove {} to \
         give those up",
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

pub(crate) struct Stored {
    pub id: Option<AgentId>,
    pub estate: Option<Estate>,
    pub records: Vec<Entry>,
}

impl Stores {
    pub fn open(config: &Config) -> Result<Self, StartError> {
        let (lock, folder) = (store::lock_dir(&config.work_dir)?, config.work_dir.join("meta"));
        fs::DirBuilder::new().recursive(true).mode(0o700).create(&folder)?;
        let open = |name, durability| Store::open(folder.join(name), Options { durability, format: FORMAT });
        let (identity, tasks) = (open("agent.db", Durability::PowerLoss)?, open("tasks.db", Durability::ProcessCrash)?);
        Ok(Self { lock, folder, identity, tasks })
    }

    /// What the last run has left. An agent that has changed, and has nothing to lose, starts as a new one.
    pub fn load(&self, config: &Config) -> Result<Stored, StartError> {
        let (records, mut identity, mut estate) = (self.tasks.load()?, None, None);
        for (_, bytes) in self.identity.load()? {
            match Record::decode(&*bytes).ok().and_then(|record| record.value) {
                Some(Value::Identity(info)) => identity = Some(info),
                Some(Value::Estate(own)) => estate = Some(own),
                _ => return Err(self.damaged(Invalid("a record is of an unknown kind".into()))),
            }
        }
        // An estate whose operations have all been undone says nothing that the flags do not.
        let differs = |own: &Estate, info: &v1::AgentInfo| {
            Resources::from_wire(&own.estate.total) != Resources::from_wire(&info.resources)
        };
        let has_estate = estate
            .as_ref()
            .is_some_and(|own| !own.chores.is_empty() || identity.as_ref().is_none_or(|info| differs(own, info)));
        let mut stored = Stored { id: None, estate: estate.filter(|_| has_estate), records };
        let is_bare = stored.records.is_empty() && !has_estate;
        let Some(earlier) = identity else {
            return if is_bare { Ok(stored) } else { Err(self.damaged(Invalid("its identity is missing".into()))) };
        };
        let id = AgentId::parse(earlier.id.as_ref().map_or("", |id| &id.value)).map_err(|fault| self.damaged(fault))?;
        match difference(&earlier, config) {
            None => stored.id = Some(id),
            Some(change) if is_bare => {
                warn!(earlier_id = %id, "starting as a new agent, since its {change}");
                self.identity.write_now(&[Write::Delete(IDENTITY.into()), Write::Delete(ESTATE.into())])?;
            }
            Some(change) => return Err(StartError::Reconfigured { folder: self.folder.clone(), change }),
        }
        Ok(stored)
    }

    pub fn damaged(&self, fault: Invalid) -> StartError {
        StartError::Damaged { folder: self.folder.clone(), fault }
    }
}

pub(crate) fn identity_write(info: v1::AgentInfo) -> Write {
    Write::Put(IDENTITY.into(), Record { value: Some(Value::Identity(info)) }.encode_to_vec())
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
