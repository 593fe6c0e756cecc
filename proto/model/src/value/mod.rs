//! The three kinds of amount: a number, ranges of integers, and a set of names.

mod ranges;
mod scalar;
mod set;

pub use ranges::Ranges;
pub use scalar::Scalar;
pub use set::Set;

/// The trimmed items of a comma-separated list between `open` and `close`, or None without those brackets.
fn bracketed(text: &str, open: char, close: char) -> Option<impl Iterator<Item = &str>> {
    let inner = text.trim().strip_prefix(open)?.strip_suffix(close)?;
    Some(inner.split(',').map(str::trim).filter(|item| !item.is_empty()))
}
