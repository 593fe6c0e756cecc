//! Sets of integers, such as ports.

use std::{fmt, str::FromStr, sync::Arc};

use mesolith_wire::v1;

use super::{Scalar, bracketed};
use crate::{Invalid, invalid::refuse, quoted};

/// Inclusive ranges, kept in order with overlapping and adjacent ones joined.
///
/// ```
/// let ports: mesolith_model::Ranges = "[90-99, 80-89, 443-443]".parse()?;
/// assert_eq!(ports.to_string(), "[80-99, 443-443]");
/// # Ok::<(), mesolith_model::Invalid>(())
/// ```
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Ranges(Arc<[(u64, u64)]>);

impl Ranges {
    /// The union of `(first, last)` pairs. Refuses a pair that runs backwards.
    pub fn new(spans: Vec<(u64, u64)>) -> Result<Self, Invalid> {
        match spans.iter().find(|(begin, end)| begin > end) {
            Some((begin, end)) => refuse!("the range {begin}-{end} ends before it begins"),
            None => Ok(Self::joined(spans)),
        }
    }

    fn joined(mut spans: Vec<(u64, u64)>) -> Self {
        spans.sort();
        spans.dedup_by(|next, kept| {
            let touches = next.0 <= kept.1.saturating_add(1);
            if touches {
                kept.1 = kept.1.max(next.1);
            }
            touches
        });
        Self(spans.into())
    }

    /// Reads a message, in which no number may occur twice.
    pub fn from_wire(wire: &v1::value::Ranges) -> Result<Self, Invalid> {
        let mut spans: Vec<_> = wire.range.iter().map(|range| (range.begin, range.end)).collect();
        spans.sort_unstable();
        if let Some([(a, b), (c, d)]) = spans.windows(2).find(|pair| pair[1].0 <= pair[0].1) {
            refuse!("the ranges {a}-{b} and {c}-{d} overlap");
        }
        Self::new(spans)
    }

    /// The ranges as a message.
    pub fn to_wire(&self) -> v1::value::Ranges {
        v1::value::Ranges { range: self.0.iter().map(|&(begin, end)| v1::value::Range { begin, end }).collect() }
    }

    /// The `(first, last)` pairs, in order.
    pub fn spans(&self) -> &[(u64, u64)] {
        &self.0
    }

    /// How many numbers there are.
    pub fn count(&self) -> Scalar {
        self.0.iter().map(|(begin, end)| Scalar::whole(end - begin) + Scalar::whole(1)).sum()
    }

    /// Whether every number of `other` is here.
    pub fn contains(&self, other: &Self) -> bool {
        other.0.iter().all(|&(begin, end)| {
            let candidate = self.0.get(self.0.partition_point(|own| own.1 < begin));
            candidate.is_some_and(|own| own.0 <= begin && end <= own.1)
        })
    }

    /// The numbers of all the parts.
    pub fn union<'a>(parts: impl IntoIterator<Item = &'a Self>) -> Self {
        Self::joined(parts.into_iter().flat_map(|part| part.0.iter().copied()).collect())
    }

    /// The numbers that `other` lacks.
    #[must_use]
    pub fn without(&self, other: &Self) -> Self {
        let mut kept = Vec::with_capacity(self.0.len() + 1);
        for &(begin, end) in self.0.iter() {
            let cuts = &other.0[other.0.partition_point(|cut| cut.1 < begin)..];
            let mut from = Some(begin);
            for cut in cuts.iter().take_while(|cut| cut.0 <= end) {
                kept.extend(from.filter(|from| *from < cut.0).map(|from| (from, cut.0 - 1)));
                from = cut.1.checked_add(1);
            }
            kept.extend(from.filter(|from| *from <= end).map(|from| (from, end)));
        }
        Self(kept.into())
    }
}

impl FromStr for Ranges {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let Some(items) = bracketed(text, '[', ']') else {
            refuse!("expected ranges in square brackets, such as [80-90, 443-443]");
        };
        let span = |item: &str| {
            let bounds = item.split_once('-').map(|(begin, end)| (begin.trim().parse(), end.trim().parse()));
            match bounds {
                Some((Ok(begin), Ok(end))) => Ok((begin, end)),
                _ => refuse!("{} is not a range: expected two whole numbers, such as 80-90 or 80-80", quoted(item)),
            }
        };
        Self::new(items.map(span).collect::<Result<_, _>>()?)
    }
}

impl fmt::Display for Ranges {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("[")?;
        for (index, (begin, end)) in self.0.iter().enumerate() {
            write!(f, "{}{begin}-{end}", if index == 0 { "" } else { ", " })?;
        }
        f.write_str("]")
    }
}
