//! Why input was refused.

use std::fmt::{self, Display, Formatter};

use crate::path::Path;
use crate::schema::Field;

/// The place and the cause of a refusal: `kill.task_id.value: expected a string, found the number 7`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct DecodeError(Box<Details>);

/// Boxed, so that the results of a successful walk stay one word wide.
#[derive(Clone, Debug, PartialEq, Eq)]
struct Details {
    path: String,
    cause: String,
    too_large: bool,
}

impl DecodeError {
    #[cold]
    pub(crate) fn new(path: &Path<'_>, cause: impl Display) -> Self {
        Self(Box::new(Details { path: path.render(), cause: cause.to_string(), too_large: false }))
    }

    pub(crate) fn missing(owner: &Path<'_>, field: &Field, misspelt: Option<&str>) -> Self {
        let hint = misspelt.map(|key| format!(" (found \"{key}\" instead)")).unwrap_or_default();
        Self::new(&Path::Field(owner, field.name), format_args!("required field is missing{hint}"))
    }

    pub(crate) fn too_large(path: &Path<'_>, limit: usize) -> Self {
        const MIB: usize = 1 << 20;
        let (amount, unit) = if limit.is_multiple_of(MIB) { (limit / MIB, "MiB") } else { (limit, "bytes") };
        let mut error = Self::new(path, format_args!("the message would take more than {amount} {unit} once decoded"));
        error.0.too_large = true;
        error
    }

    /// Where the fault is. It is empty for a fault of the input as a whole.
    pub fn path(&self) -> &str {
        &self.0.path
    }

    /// Whether the message was refused for the memory that it would take, not for its form.
    pub fn is_too_large(&self) -> bool {
        self.0.too_large
    }
}

impl Display for DecodeError {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        let separator = if self.0.path.is_empty() { "" } else { ": " };
        write!(f, "{}{separator}{}", self.0.path, self.0.cause)
    }
}

impl std::error::Error for DecodeError {}
