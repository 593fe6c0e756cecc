//! Collections of resources, and exact arithmetic on them.

mod amount;
mod cap;
mod convert;
mod name;
mod quantities;
mod resource;
mod text;
mod traits;
mod wire;

use std::{
    fmt,
    iter::Sum,
    ops::{AddAssign, SubAssign},
};

pub use amount::Amount;
pub use name::Name;
pub use quantities::Quantities;
pub use resource::Resource;
pub use traits::Reservation;
pub use wire::Format;

use crate::Scalar;

const FEW: usize = 4;
const RUNNING_TOTALS: usize = 16;

/// Resources of any kinds. Each kind occurs once, in a fixed order, and none is empty, so equal amounts are `==`.
///
/// ```
/// use mesolith_model::{Name, Resources};
///
/// let mut total: Resources = "cpus:1;cpus(web):2".parse()?;
/// total += &"cpus:0.5;mem:64".parse()?;
/// assert_eq!(total.quantity(&Name::CPUS).to_f64(), 3.5);
/// assert!(!total.contains(&"cpus:2".parse()?), "reserved cpus are another kind");
/// # Ok::<(), mesolith_model::Invalid>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Resources(Vec<Resource>);

impl Resources {
    /// Whether there is nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// One entry for each kind, grouped by name.
    pub fn iter(&self) -> std::slice::Iter<'_, Resource> {
        self.0.iter()
    }

    /// The entries of each name.
    pub fn by_name(&self) -> impl Iterator<Item = &[Resource]> {
        self.0.chunk_by(|a, b| a.name == b.name)
    }

    /// The entries that pass a test.
    #[must_use]
    pub fn filter(&self, mut keep: impl FnMut(&Resource) -> bool) -> Self {
        Self(self.0.iter().filter(|resource| keep(resource)).cloned().collect())
    }

    /// The entries that are reserved for no role.
    #[must_use]
    pub fn unreserved(&self) -> Self {
        self.filter(|resource| resource.role().is_none())
    }

    /// How much there is of one name, reserved or not. Ranges and sets count their members.
    pub fn quantity(&self, name: &Name) -> Scalar {
        let from = self.0.partition_point(|resource| resource.name < *name);
        self.0[from..].iter().take_while(|resource| resource.name == *name).map(Resource::quantity).sum()
    }

    /// Whether all of `other` is here.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.iter().all(|wanted| self.find(wanted).is_ok_and(|at| self.0[at].amount.contains(&wanted.amount)))
    }

    /// Subtracts `other` if all of it is here, and otherwise changes nothing and returns false.
    #[must_use]
    pub fn take(&mut self, other: &Self) -> bool {
        let present = self.contains(other);
        if present {
            *self -= other;
        }
        present
    }

    /// What `other` lacks of these.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        let mut rest = self.clone();
        rest -= other;
        rest
    }

    fn merged(mut all: Vec<Resource>) -> Self {
        all.retain(|resource| !resource.amount.is_empty());
        if !all.is_sorted_by(|a, b| a.compare_kind(b).is_lt()) {
            all.sort_by(Resource::compare_kind);
            let kinds = all.chunk_by(|a, b| a.compare_kind(b).is_eq()).map(|same| {
                let mut sum = same[0].clone();
                sum.amount.add_all(same[1..].iter().map(|resource| &resource.amount));
                sum
            });
            all = kinds.collect();
        }
        // Every task keeps its resources, so spare capacity would add up.
        all.shrink_to_fit();
        Self(all)
    }

    fn find(&self, resource: &Resource) -> Result<usize, usize> {
        self.0.binary_search_by(|own| own.compare_kind(resource))
    }
}

impl AddAssign<&Self> for Resources {
    fn add_assign(&mut self, other: &Self) {
        let mut new = Vec::new();
        for resource in &other.0 {
            match self.find(resource) {
                Ok(at) => self.0[at].amount.add_all([&resource.amount].into_iter()),
                Err(_) => new.push(resource.clone()),
            }
        }
        // Moving entries aside is far cheaper than comparing them, but it is done for each new kind.
        if new.len() > FEW {
            self.0.append(&mut new);
            self.0.sort_by(Resource::compare_kind);
        }
        for resource in new {
            self.0.insert(self.find(&resource).unwrap_or_else(|at| at), resource);
        }
    }
}

impl SubAssign<&Self> for Resources {
    /// Removes as much of `other` as is here.
    fn sub_assign(&mut self, other: &Self) {
        let mut emptied = false;
        for resource in &other.0 {
            if let Ok(at) = self.find(resource) {
                self.0[at].amount.remove(&resource.amount);
                emptied = emptied || self.0[at].amount.is_empty();
            }
        }
        if emptied {
            self.0.retain(|resource| !resource.amount.is_empty());
        }
    }
}

impl FromIterator<Resource> for Resources {
    /// Adds them up.
    fn from_iter<I: IntoIterator<Item = Resource>>(resources: I) -> Self {
        Self::merged(resources.into_iter().collect())
    }
}

impl<'a> Sum<&'a Resources> for Resources {
    fn sum<I: Iterator<Item = &'a Resources>>(parts: I) -> Self {
        // Most sums are of many numbers of a few kinds, which need be neither copied nor sorted.
        let (mut numbers, mut rest) = (Self::default(), Vec::new());
        for resource in parts.flat_map(Self::iter) {
            match numbers.find(resource) {
                Ok(at) => numbers.0[at].amount.add_all([&resource.amount].into_iter()),
                Err(at) if numbers.0.len() < RUNNING_TOTALS && matches!(resource.amount, Amount::Scalar(_)) => {
                    numbers.0.insert(at, resource.clone());
                }
                Err(_) => rest.push(resource.clone()),
            }
        }
        numbers.0.append(&mut rest);
        Self::merged(numbers.0)
    }
}

impl fmt::Display for Resources {
    /// The notation of `--resources`, as far as that reaches.
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for (index, resource) in self.0.iter().enumerate() {
            write!(f, "{}{resource}", if index == 0 { "" } else { ";" })?;
        }
        Ok(())
    }
}
