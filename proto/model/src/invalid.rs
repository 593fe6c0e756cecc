//! The one error of this crate.

use std::fmt::Display;

/// Why a value was refused, in words for whoever sent it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Invalid(pub String);

impl Invalid {
    /// Puts the field or value that holds the fault in front of the message.
    #[must_use]
    pub fn within(self, place: impl Display) -> Self {
        Self(format!("{place}: {}", self.0))
    }
}

/// Returns an [`Invalid`] with a formatted message from the calling function.
macro_rules! refuse {
    ($($message:tt)*) => { return Err($crate::Invalid(format!($($message)*))) };
}
pub(crate) use refuse;

/// A caller's text as it goes into a message: in quotes, escaped, and cut short if it is long.
///
/// ```
/// assert_eq!(mesolith_model::quoted("two\nlines"), r#""two\nlines""#);
/// ```
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(100) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}
