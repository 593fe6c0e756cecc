//! Lets routes wait for a container's start and end.

use std::{collections::BTreeMap, sync::Arc};

use mesolith_model::ContainerId;
use mesolith_wire::v1::agent::response::WaitContainer;
use tokio::sync::watch;

use crate::{Life, console::Console, state::nested::Site};

/// The containers that are watched, until they end.
#[derive(Default)]
pub(crate) struct Watches(BTreeMap<ContainerId, (watch::Sender<Life>, Option<Arc<Console>>)>);

/// A view of one container.
pub(crate) struct Watch {
    pub site: Site,
    pub console: Option<Arc<Console>>,
    life: watch::Receiver<Life>,
}

impl Watches {
    /// The state must have begun to watch it. A `console` is given with the launch.
    pub fn open(&mut self, site: Site, console: Option<Arc<Console>>) -> Watch {
        let new = || (watch::Sender::new(site.life.clone()), console);
        let (life, console) = match site.life {
            Life::Ended(_) => &new(),
            _ => &*self.0.entry(site.id.clone()).or_insert_with(new),
        };
        Watch { life: life.subscribe(), console: console.clone(), site }
    }

    pub fn tell(&mut self, id: &ContainerId, life: Life) {
        let has_ended = matches!(life, Life::Ended(_));
        self.0.get(id).into_iter().for_each(|(sender, _)| _ = sender.send_replace(life.clone()));
        if has_ended {
            self.0.remove(id);
        }
    }

    /// How many containers have a console.
    pub fn consoles(&self) -> usize {
        self.0.values().filter(|(_, console)| console.is_some()).count()
    }
}

impl Watch {
    /// Waits until it runs or has ended. None if the agent stops first.
    pub async fn started(&self) -> Option<Life> {
        self.life.clone().wait_for(|life| *life != Life::Starting).await.ok().map(|life| life.clone())
    }

    /// Waits for its end, likewise.
    pub async fn ended(&self) -> Option<WaitContainer> {
        let mut life = self.life.clone();
        let life = life.wait_for(|life| matches!(life, Life::Ended(_))).await.ok()?;
        if let Life::Ended(end) = &*life { Some((**end).clone()) } else { None }
    }
}
