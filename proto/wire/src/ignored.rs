//! What a decoder skipped, and what its sender may have meant.

use std::fmt::{self, Display, Formatter};

use crate::path::{Path, excerpt};
use crate::schema::{EnumSchema, Field, MessageSchema};

const MAX_IGNORED: usize = 8;

/// Longer than any name in the schema.
const MAX_NAME_BYTES: usize = 64;

/// An unknown JSON field, or an unknown value of an enum field that is not required.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Ignored {
    /// Where it first occurred, such as `accept.operations[0].launch.task_infos[0].helth_check`.
    pub path: String,
    /// The unknown enum name (in protobuf, the number), or `None` if the field itself is unknown.
    pub enum_name: Option<String>,
    /// A known name that is close to the unknown one.
    pub suggestion: Option<&'static str>,
}

impl Display for Ignored {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        match &self.enum_name {
            Some(name) => write!(f, "{}: unknown enum value \"{name}\"", self.path)?,
            None => write!(f, "{}: unknown field", self.path)?,
        }
        f.write_str(&did_you_mean(self.suggestion))
    }
}

/// The first few distinct things that a walk skipped. One mistake in every element of a list counts once.
#[derive(Default)]
pub(crate) struct Skipped(Vec<Note>);

struct Note {
    /// The address of the table in which `name` was not found.
    table: *const (),
    name: String,
    ignored: Ignored,
}

impl Skipped {
    pub fn field(&mut self, owner: &'static MessageSchema, key: &str, path: &Path<'_>) {
        let table = std::ptr::from_ref(owner).cast();
        if self.wants(table, key) {
            let suggestion = closest(key, owner.fields.iter().map(|field| field.name));
            let ignored = Ignored { path: path.render(), enum_name: None, suggestion };
            self.0.push(Note { table, name: excerpt(key).collect(), ignored });
        }
    }

    pub fn enum_value(&mut self, values: &'static EnumSchema, name: &str, path: &Path<'_>) {
        let table = std::ptr::from_ref(values).cast();
        if self.wants(table, name) {
            let suggestion = closest(name, values.names());
            let name: String = excerpt(name).collect();
            let ignored = Ignored { path: path.render(), enum_name: Some(name.clone()), suggestion };
            self.0.push(Note { table, name, ignored });
        }
    }

    fn wants(&self, table: *const (), name: &str) -> bool {
        let same = |note: &Note| note.table == table && (note.name == name || note.name.chars().eq(excerpt(name)));
        self.0.len() < MAX_IGNORED && !self.0.iter().any(same)
    }

    /// The skipped key of the message at `owner` that was probably meant as `field`.
    pub fn misspelling(&self, owner: &Path<'_>, field: &Field) -> Option<&str> {
        let mut close = self.0.iter().filter(|note| note.ignored.suggestion == Some(field.name));
        close.find(|note| note.ignored.path == Path::Field(owner, &note.name).render()).map(|note| note.name.as_str())
    }

    pub fn into_list(self) -> Vec<Ignored> {
        self.0.into_iter().map(|note| note.ignored).collect()
    }
}

pub(crate) fn did_you_mean(suggestion: Option<&str>) -> String {
    suggestion.map(|name| format!(" (did you mean \"{name}\"?)")).unwrap_or_default()
}

/// The known name nearest to `unknown`, if it is within a typo or two. Case, underscores and the older word for an
/// agent make no difference.
pub(crate) fn closest(unknown: &str, known: impl Iterator<Item = &'static str>) -> Option<&'static str> {
    if unknown.len() > MAX_NAME_BYTES {
        return None;
    }
    let plain = |name: &str| name.to_ascii_lowercase().replace('_', "").replace("slave", "agent").into_bytes();
    let unknown = plain(unknown);
    let allowed = (unknown.len() / 3).min(2);
    let (distance, name) = known.map(|name| (edit_distance(&unknown, &plain(name)), name)).min()?;
    (distance <= allowed).then_some(name)
}

/// Counts insertions, deletions, replacements and swaps of neighbours.
fn edit_distance(a: &[u8], b: &[u8]) -> usize {
    let width = b.len() + 1;
    let mut cost = vec![0; (a.len() + 1) * width];
    for (i, j) in (0..=a.len()).flat_map(|i| (0..width).map(move |j| (i, j))) {
        let at = i * width + j;
        if i == 0 || j == 0 {
            cost[at] = i + j;
            continue;
        }
        let replace = cost[at - width - 1] + usize::from(a[i - 1] != b[j - 1]);
        cost[at] = replace.min(cost[at - 1] + 1).min(cost[at - width] + 1);
        if i > 1 && j > 1 && a[i - 1] == b[j - 2] && a[i - 2] == b[j - 1] {
            cost[at] = cost[at].min(cost[at - 2 * width - 2] + 1);
        }
    }
    cost[cost.len() - 1]
}
