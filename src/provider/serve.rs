//! Answers the agent, one event at a time, so that a task is published to only after the operations before it.
//!
//! An operation is stored as pending, then carried out in the folder, and then stored with its result. One that is
//! pending at the start is carried out again.

use std::time::Duration;

use mesolith_driver::{self as driver, ProviderEvent, ResourceProviderDriver, end_operation};
use mesolith_model::{Format, Invalid, OperationStateExt, Resources};
use mesolith_wire::{providers::DiskPool, v1};
use tracing::{info, warn};

use super::{
    Folder, Settings, Whereabouts,
    pool::{Origin, disk_id},
};
use crate::Error;

const TYPE: &str = "mesolith.disk";
/// The pause after a lost subscription, so that something else on the agent's port is not dialled in a loop.
const LOOK_AGAIN: Duration = Duration::from_millis(200);

pub(super) struct Provider {
    folder: Folder,
    settings: Settings,
    id: Option<String>,
    pub total: Resources,
    pub operations: Vec<v1::Operation>,
}

impl Provider {
    pub fn open(folder: Folder, settings: Settings) -> Result<Self, Error> {
        let DiskPool { provider_id: id, resources, operations } = folder.load()?;
        let total = Resources::from_wire(&resources).map_err(|fault| folder.damaged(fault))?;
        if let Some(room) = folder.room().filter(|room| (*room as f64) < settings.capacity.to_f64()) {
            warn!("--capacity is {} MB, and the file system of --root has only {room} MB", settings.capacity);
        }
        let mut provider = Self { folder, settings, id, total, operations };
        for index in 0..provider.operations.len() {
            if !provider.operations[index].latest_status.state().is_terminal() {
                provider.carry_out(index)?;
            }
        }
        provider.rehome()?;
        Ok(provider)
    }

    fn origin(&self) -> Origin<'_> {
        let provider = self.id.as_deref().unwrap_or_default();
        Origin { provider, profile: &self.settings.profile, root: &self.folder.disks }
    }

    fn rehome(&mut self) -> Result<(), Error> {
        let total = self.origin().rehome(&self.total, self.settings.capacity);
        self.total = total.map_err(|fault| Error(format!("--capacity: {fault}")))?;
        self.save()
    }

    fn save(&self) -> Result<(), Error> {
        let resources = self.total.to_wire(Format::Refined, None);
        self.folder.save(&DiskPool { provider_id: self.id.clone(), resources, operations: self.operations.clone() })
    }

    /// Runs until it cannot go on.
    pub async fn serve(mut self, agent: &Whereabouts) -> Error {
        let (mut is_known, mut last) = (true, None);
        let access = match agent.access() {
            Ok(access) => access,
            Err(error) => return error,
        };
        loop {
            let address = match agent.find(last.as_deref()).await {
                Ok(address) => last.insert(address),
                Err(error) => return error,
            };
            let id = self.id.clone().filter(|_| is_known).map(|value| v1::ResourceProviderId { value });
            let (name, r#type) = (self.settings.name.clone(), TYPE.into());
            let info = v1::ResourceProviderInfo { id, name, r#type, ..Default::default() };
            let driver = ResourceProviderDriver::start_with(address, info, access.clone());
            let ended = self.converse(driver, agent, &mut is_known).await;
            match ended {
                Ok(None) => tokio::time::sleep(LOOK_AGAIN).await,
                Ok(Some(end)) if end.is_denial() => return Error(end.to_string()),
                Ok(Some(refusal @ driver::Error::Refused { status, .. }))
                    if is_known && self.id.is_some() && (status == 403 || status == 409 && self.settings.rejoin) =>
                {
                    warn!("offering the disks under a new id, since {refusal}");
                    is_known = false;
                }
                Ok(Some(end @ (driver::Error::Refused { status: 409, .. } | driver::Error::Ended(_)))) => {
                    return Error(format!("{end}. Its disks are kept; --rejoin offers them under a new id"));
                }
                Ok(Some(other)) => return Error(other.to_string()),
                Err(error) => return error,
            }
        }
    }

    /// Returns the driver's last word, or None if the agent should be looked for again.
    async fn converse(
        &mut self,
        mut driver: ResourceProviderDriver,
        agent: &Whereabouts,
        is_known: &mut bool,
    ) -> Result<Option<driver::Error>, Error> {
        loop {
            match driver.next().await {
                Err(end) => return Ok(Some(end)),
                Ok(ProviderEvent::Subscribed(id)) => {
                    self.take_id(id.value)?;
                    *is_known = true;
                    let resources = self.total.to_wire(Format::Refined, None);
                    match driver.update_state(resources, self.operations.clone()).await {
                        Ok(()) => info!(id = self.origin().provider, "offering {}", self.total),
                        Err(fault) => warn!("{fault}"),
                    }
                }
                Ok(ProviderEvent::Disconnected { reason }) => {
                    warn!("waiting for the agent: {reason}");
                    if matches!(agent, Whereabouts::Listed { .. }) {
                        return Ok(None);
                    }
                }
                Ok(ProviderEvent::Apply(operation)) => driver.update_operation(self.apply(*operation)?.clone()),
                Ok(ProviderEvent::Publish { uuid, resources }) => {
                    let ready = self.check_ready(&resources).inspect_err(|fault| warn!("cannot publish: {fault}"));
                    driver.published(uuid, ready.is_ok());
                }
                // Not stored: after a restart the agent would acknowledge it again.
                Ok(ProviderEvent::Acknowledged(uuid)) => self.operations.retain(|own| own.uuid != uuid),
                Ok(_) => {}
            }
        }
    }

    pub fn take_id(&mut self, id: String) -> Result<(), Error> {
        if self.id.as_ref() == Some(&id) {
            return Ok(());
        }
        // They have all ended, and mean nothing under the new id.
        self.operations.clear();
        self.id = Some(id);
        self.rehome()
    }

    pub fn apply(&mut self, operation: v1::Operation) -> Result<&v1::Operation, Error> {
        self.operations.push(operation);
        self.save()?;
        self.carry_out(self.operations.len() - 1)
    }

    fn carry_out(&mut self, index: usize) -> Result<&v1::Operation, Error> {
        let plan = self.origin().plan(&self.total, &self.operations[index]).map_err(|fault| fault.0);
        let outcome = plan.and_then(|plan| {
            let done = plan.chores.iter().try_for_each(|chore| self.folder.carry_out(chore));
            done.map_err(|fault| format!("cannot change {:?}: {fault}", self.folder.disks))?;
            self.total = plan.total;
            Ok(plan.produced)
        });
        let operation = &mut self.operations[index];
        match (&outcome, operation.info.r#type().as_str_name()) {
            (Ok(_), kind) => info!("{kind} has finished"),
            (Err(cause), kind) => warn!("{kind} has failed: {cause}"),
        }
        end_operation(operation, outcome);
        self.save().map(|()| &self.operations[index])
    }

    /// A disk is a folder that is always in place. To make a missing one anew would hide the loss of its data.
    pub fn check_ready(&self, resources: &[v1::Resource]) -> Result<(), Invalid> {
        for resource in Resources::from_wire(resources)?.iter() {
            if !self.total.contains(&Resources::from_iter([resource.clone()])) {
                return Err(Invalid(format!("the provider does not have {resource}")));
            }
            if let Some(data) = disk_id(resource).map(|id| self.folder.data(id)).filter(|data| !data.is_dir()) {
                return Err(Invalid(format!("the folder {data:?} of a disk is missing")));
            }
        }
        Ok(())
    }
}
