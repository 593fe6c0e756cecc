//! Cutting resources down to what a quota allows.

use super::{Amount, Name, Resource, Resources};
use crate::Scalar;

impl Resource {
    /// Whether using it consumes quota. A reservation has consumed it already, and revocable resources never do.
    pub fn counts_toward_quota(&self) -> bool {
        self.role().is_none() && !self.is_revocable()
    }
}

impl Resources {
    /// These, with at most `most` of `name` among the scalars that count toward quota. What is indivisible stays
    /// whole or goes, and gpus stay whole numbers.
    ///
    /// ```
    /// use mesolith_model::{Name, Resources, Scalar};
    ///
    /// let free: Resources = "cpus:4;cpus(web):2;gpus:2".parse()?;
    /// let most = Scalar::new(1.5)?;
    /// assert_eq!(free.capped(&Name::CPUS, most).capped(&Name::GPUS, most).to_string(), "cpus:1.5;cpus(web):2;gpus:1");
    /// # Ok::<(), mesolith_model::Invalid>(())
    /// ```
    #[must_use]
    pub fn capped(mut self, name: &Name, most: Scalar) -> Self {
        let mut left = if *name == Name::GPUS { Scalar::whole(most.to_f64() as u64) } else { most };
        for resource in self.0.iter_mut().filter(|own| own.name == *name && own.counts_toward_quota()) {
            match &mut resource.amount {
                Amount::Scalar(amount) => *amount = left.min(*amount),
                Amount::Whole { size, copies } => {
                    *copies = (0..=*copies).rfind(|n| size.times(*n) <= left).unwrap_or(0)
                }
                Amount::Ranges(_) | Amount::Set(_) => {}
            }
            left = left.saturating_sub(resource.scalar().unwrap_or_default());
        }
        self.0.retain(|resource| !resource.amount.is_empty());
        self
    }
}
