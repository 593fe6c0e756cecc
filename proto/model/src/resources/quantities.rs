//! Plain numbers by resource name.

use std::{
    collections::BTreeMap,
    ops::{AddAssign, SubAssign},
    str::FromStr,
};

use mesolith_wire::v1;

use super::{Name, Resources};
use crate::{Invalid, Scalar, invalid::refuse, quoted};

/// How much there is of each name, whatever its reservations. Shares and minimums are stated in these.
///
/// ```
/// use mesolith_model::Quantities;
///
/// let minimum: Quantities = "cpus:0.5;mem:32".parse()?;
/// assert!(minimum.are_met_by(&"cpus:0.25;cpus(web):0.25;mem:64".parse()?));
/// # Ok::<(), mesolith_model::Invalid>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quantities(BTreeMap<Name, Scalar>);

impl Quantities {
    /// Reads a map of names to amounts from a message.
    pub fn from_wire(map: &BTreeMap<String, v1::value::Scalar>) -> Result<Self, Invalid> {
        let mut all = Self::default();
        for (name, amount) in map {
            all.add(&Name::parse(name)?, Scalar::new(amount.value).map_err(|fault| fault.within(quoted(name)))?);
        }
        Ok(all)
    }

    /// The amount of one name, which is zero if it is absent.
    pub fn get(&self, name: &Name) -> Scalar {
        self.0.get(name).copied().unwrap_or_default()
    }

    /// The names that have an amount, with that amount.
    pub fn iter(&self) -> impl Iterator<Item = (&Name, Scalar)> {
        self.0.iter().map(|(name, amount)| (name, *amount))
    }

    /// Whether `resources` have at least these amounts.
    pub fn are_met_by(&self, resources: &Resources) -> bool {
        self.iter().all(|(name, amount)| resources.quantity(name) >= amount)
    }

    /// Whether there is nothing.
    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Takes away as much of `amount` as there is.
    pub fn subtract(&mut self, name: &Name, amount: Scalar) {
        if let Some(own) = self.0.get_mut(name) {
            *own = own.saturating_sub(amount);
            if own.is_zero() {
                self.0.remove(name);
            }
        }
    }

    /// Adds to the amount of one name.
    pub fn add(&mut self, name: &Name, amount: Scalar) {
        if !amount.is_zero() {
            *self.0.entry(name.clone()).or_default() += amount;
        }
    }
}

impl AddAssign<&Resources> for Quantities {
    /// Counts the scalars in; ranges and sets play no part in shares.
    fn add_assign(&mut self, resources: &Resources) {
        for resource in resources.iter() {
            self.add(resource.name(), resource.scalar().unwrap_or_default());
        }
    }
}

impl SubAssign<&Resources> for Quantities {
    fn sub_assign(&mut self, resources: &Resources) {
        for resource in resources.iter() {
            self.subtract(resource.name(), resource.scalar().unwrap_or_default());
        }
    }
}

impl AddAssign<&Self> for Quantities {
    fn add_assign(&mut self, other: &Self) {
        other.iter().for_each(|(name, amount)| self.add(name, amount));
    }
}

impl SubAssign<&Self> for Quantities {
    fn sub_assign(&mut self, other: &Self) {
        other.iter().for_each(|(name, amount)| self.subtract(name, amount));
    }
}

impl FromStr for Quantities {
    type Err = Invalid;

    /// Reads `name:number` pairs that are separated by `;`.
    fn from_str(text: &str) -> Result<Self, Invalid> {
        let mut all = Self::default();
        for pair in text.split(';').map(str::trim).filter(|pair| !pair.is_empty()) {
            let Some((name, amount)) = pair.split_once(':') else {
                refuse!("{}: expected a name and a number, such as cpus:0.5", quoted(pair));
            };
            let within = |fault: Invalid| fault.within(quoted(pair));
            all.add(&Name::parse(name.trim()).map_err(within)?, amount.parse().map_err(within)?);
        }
        Ok(all)
    }
}
