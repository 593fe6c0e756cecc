//! The bounds on what one message may cost its reader.

use crate::DecodeError;
use crate::path::Path;
use crate::schema::Kind;

/// How deep messages, and the objects and arrays of an ignored JSON field, may nest. The outermost is level 1.
pub const MAX_DEPTH: usize = 64;

/// How much memory a decoded message may take, unless the caller names another limit.
pub const MAX_DECODED_BYTES: usize = 256 << 20;

/// The level of a value that opens inside one at `depth`.
pub(crate) fn deeper(depth: usize, path: &Path<'_>) -> Result<usize, DecodeError> {
    if depth >= MAX_DEPTH {
        return Err(DecodeError::new(path, format_args!("nested deeper than the limit of {MAX_DEPTH} levels")));
    }
    Ok(depth + 1)
}

/// An estimate, made before prost allocates, of the memory that it will take. Two bytes of input can stand for a
/// struct of hundreds, so a limit on the input's length is not enough.
pub(crate) struct Budget {
    limit: usize,
    spent: usize,
}

impl Budget {
    pub fn new(limit: usize) -> Self {
        Self { limit, spent: 0 }
    }

    pub fn spend(&mut self, bytes: usize, path: &Path<'_>) -> Result<(), DecodeError> {
        self.spent = self.spent.saturating_add(bytes);
        if self.spent > self.limit { Err(DecodeError::too_large(path, self.limit)) } else { Ok(()) }
    }

    /// Pays for a push onto a `Vec` of `length` elements, which starts with room for four and then doubles.
    pub fn grow_list(&mut self, kind: Kind, length: usize, path: &Path<'_>) -> Result<(), DecodeError> {
        let slots = match length {
            0 => 4,
            4.. if length.is_power_of_two() => length,
            _ => return Ok(()),
        };
        self.spend(slots.saturating_mul(kind.size().max(1)), path)
    }

    /// Pays for an insert into a `BTreeMap` of `length` entries, whose nodes hold eleven and may be half empty.
    pub fn grow_map(&mut self, kind: Kind, length: usize, key: &str, path: &Path<'_>) -> Result<(), DecodeError> {
        let slots = if length == 0 { 11 } else { 2 };
        self.spend(slots * (size_of::<String>() + kind.size()) + key.len(), path)
    }
}
