//! Exact amounts.

use std::{
    fmt,
    iter::Sum,
    ops::{Add, AddAssign},
    str::FromStr,
};

use crate::{Invalid, invalid::refuse, quoted};

/// Up to here a double keeps all three decimals, and no sum of such amounts overflows.
const LARGEST: f64 = 1e12;

/// An amount that is not negative, in thousandths, so that sums are exact.
///
/// ```
/// use mesolith_model::Scalar;
///
/// assert_eq!((Scalar::new(0.1)? + Scalar::new(0.2)?).to_f64(), 0.3);
/// # Ok::<(), mesolith_model::Invalid>(())
/// ```
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Scalar(u128);

impl Scalar {
    /// Nothing.
    pub const ZERO: Self = Self(0);

    /// Rounds to three decimals. Refuses what is negative, above 10^12, or so small that nothing would be left.
    pub fn new(value: f64) -> Result<Self, Invalid> {
        if !(0.0..=LARGEST).contains(&value) {
            refuse!("{value:?} is not between 0 and {LARGEST:e}");
        }
        match (value * 1000.0).round() as u64 {
            0 if value > 0.0 => refuse!("{value:?} rounds to nothing: the smallest amount is 0.001"),
            thousandths => Ok(Self(thousandths.into())),
        }
    }

    /// A whole number.
    pub fn whole(count: u64) -> Self {
        Self(u128::from(count) * 1000)
    }

    /// The nearest double.
    pub fn to_f64(self) -> f64 {
        // Converting 128 bits is a library call, and the allocator does this in its inner loop.
        u64::try_from(self.0).map_or_else(|_| self.0 as f64, |small| small as f64) / 1000.0
    }

    /// Whether this is nothing.
    pub fn is_zero(self) -> bool {
        self.0 == 0
    }

    /// Whether there are no decimals.
    pub fn is_whole(self) -> bool {
        self.0.is_multiple_of(1000)
    }

    /// What is left without `other`, which is nothing if that is larger.
    #[must_use]
    pub fn saturating_sub(self, other: Self) -> Self {
        Self(self.0.saturating_sub(other.0))
    }

    pub(crate) fn times(self, factor: u64) -> Self {
        Self(self.0.saturating_mul(factor.into()))
    }
}

impl Add for Scalar {
    type Output = Self;

    fn add(self, other: Self) -> Self {
        Self(self.0.saturating_add(other.0))
    }
}

impl AddAssign for Scalar {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl Sum for Scalar {
    fn sum<I: Iterator<Item = Self>>(amounts: I) -> Self {
        amounts.fold(Self::ZERO, Add::add)
    }
}

impl FromStr for Scalar {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text.trim().parse() {
            Ok(value) => Self::new(value),
            Err(_) => refuse!("{} is not a number", quoted(text)),
        }
    }
}

impl fmt::Display for Scalar {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let text = format!("{}.{:03}", self.0 / 1000, self.0 % 1000);
        f.write_str(text.trim_end_matches('0').trim_end_matches('.'))
    }
}
