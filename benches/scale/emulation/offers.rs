//! The offers that a team holds. Those of one framework on one agent are used together, and the oldest first.

use std::collections::{HashMap, VecDeque};

use mesolith_wire::v1;

use super::events::Offer;

/// A framework's index in its team, and an agent's id.
type Place = (usize, String);

#[derive(Default)]
pub struct Offers {
    /// With the number of tasks that fit each.
    held: HashMap<Place, Vec<(v1::OfferId, usize)>>,
    /// May name places whose offers were rescinded.
    queue: VecDeque<Place>,
    slots: usize,
}

/// All that one framework holds on one agent.
pub struct Bundle {
    pub member: usize,
    pub agent: String,
    pub ids: Vec<v1::OfferId>,
    pub slots: usize,
}

impl Offers {
    /// How many tasks fit them all.
    pub fn slots(&self) -> usize {
        self.slots
    }

    pub fn add(&mut self, member: usize, offer: Offer) {
        let cpus = offer.resources.iter().filter(|own| own.name == "cpus").filter_map(|own| own.scalar);
        let slots = cpus.map(|own| own.value).sum::<f64>() as usize;
        self.slots += slots;
        let held = self.held.entry((member, offer.agent_id.value)).or_insert_with_key(|place| {
            self.queue.push_back(place.clone());
            Vec::new()
        });
        held.push((offer.id, slots));
    }

    /// Looks at all, since no scenario has many rescinded.
    pub fn rescind(&mut self, id: &v1::OfferId) {
        for offers in self.held.values_mut() {
            self.slots -= offers.extract_if(.., |(own, _)| own == id).map(|(_, slots)| slots).sum::<usize>();
        }
    }

    pub fn take_oldest(&mut self) -> Option<Bundle> {
        loop {
            let place = self.queue.pop_front()?;
            let offers = self.held.remove(&place)?;
            let slots = offers.iter().map(|(_, slots)| slots).sum();
            if slots > 0 {
                self.slots -= slots;
                let ids = offers.into_iter().map(|(id, _)| id).collect();
                return Some(Bundle { member: place.0, agent: place.1, ids, slots });
            }
        }
    }
}
