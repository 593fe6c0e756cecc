//! A map by the ids of offers, oldest first.

use std::{collections::BTreeMap, ops::Index};

use mesolith_model::OfferId;

/// The ids of one master's offers differ only in the number at their end, which is much quicker to compare.
#[derive(Clone, Debug)]
pub(super) struct ByOffer<V>(BTreeMap<u64, (OfferId, V)>);

impl<V> Default for ByOffer<V> {
    fn default() -> Self {
        Self(BTreeMap::new())
    }
}

fn number(id: &str) -> Option<u64> {
    id.rsplit_once('O')?.1.parse().ok()
}

impl<V> ByOffer<V> {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    pub fn get(&self, id: &str) -> Option<&V> {
        self.0.get(&number(id)?).filter(|(own, _)| own.as_str() == id).map(|(_, value)| value)
    }

    pub fn insert(&mut self, id: OfferId, value: V) {
        self.0.insert(number(id.as_str()).expect("this master has issued the id"), (id, value));
    }

    pub fn remove(&mut self, id: &str) -> Option<V> {
        self.get(id)?;
        self.0.remove(&number(id)?).map(|(_, value)| value)
    }

    pub fn keys(&self) -> impl Iterator<Item = &OfferId> {
        self.0.values().map(|(id, _)| id)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.after(None)
    }

    /// The values of the offers that are newer than this one, which may be gone.
    pub fn after(&self, id: Option<&OfferId>) -> impl Iterator<Item = &V> + use<'_, V> {
        let first = id.and_then(|id| number(id.as_str())).map_or(0, |number| number + 1);
        self.0.range(first..).map(|(_, (_, value))| value)
    }
}

impl<V> Index<&OfferId> for ByOffer<V> {
    type Output = V;

    fn index(&self, id: &OfferId) -> &V {
        self.get(id.as_str()).expect("the offer is open")
    }
}

#[cfg(test)]
mod tests {
    use mesolith_model::OfferId;
    use uuid::Uuid;

    use super::ByOffer;

    #[test]
    fn only_the_whole_id_finds_an_offer_and_the_oldest_comes_first() {
        let (id, mut offers) = (|master, number| OfferId::issue(Uuid::from_u128(master), number), ByOffer::default());
        [10, 9, 11].into_iter().for_each(|number| offers.insert(id(1, number), number));
        for stranger in [id(2, 9).as_str(), "O9", "", "O", "O99999999999999999999"] {
            assert_eq!(offers.remove(stranger), None);
        }
        assert_eq!(offers.remove(id(1, 10).as_str()), Some(10));
        assert!(offers.values().eq(&[9, 11]) && offers.after(Some(&id(1, 10))).eq(&[11]));
    }
}
