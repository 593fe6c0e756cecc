//! The place of a value in a message, and how a caller's text is shown in an error.

const MAX_EXCERPT_BYTES: usize = 64;
const MAX_PATH_BYTES: usize = 256;

/// A list linked through the stack of a walk, so it costs nothing until it is shown.
#[derive(Clone, Copy)]
pub(crate) enum Path<'a> {
    Root,
    Field(&'a Path<'a>, &'a str),
    Index(&'a Path<'a>, usize),
    Key(&'a Path<'a>, &'a str),
}

impl Path<'_> {
    /// Such as `tasks[0].limits["cpus"].value`. A long one loses its middle.
    pub fn render(&self) -> String {
        let mut text = self.whole();
        if text.len() > MAX_PATH_BYTES {
            let boundary = |from| (from..text.len()).find(|&at| text.is_char_boundary(at)).unwrap_or(text.len());
            let middle = boundary(MAX_PATH_BYTES / 2 - 6)..boundary(text.len() - MAX_PATH_BYTES / 2);
            text.replace_range(middle, "...");
        }
        text
    }

    fn whole(&self) -> String {
        match *self {
            Path::Root => String::new(),
            Path::Field(Path::Root, name) => excerpt(name).collect(),
            Path::Field(parent, name) => parent.whole() + "." + &String::from_iter(excerpt(name)),
            Path::Index(parent, index) => format!("{}[{index}]", parent.whole()),
            Path::Key(parent, key) => format!("{}[{}]", parent.whole(), quote(key)),
        }
    }
}

/// The start of a caller's text, escaped so that it is safe in a log line.
pub(crate) fn excerpt(text: &str) -> impl Iterator<Item = char> {
    let mut room = Some(MAX_EXCERPT_BYTES);
    let mut characters = text.escape_debug();
    let mut ellipsis = "...".chars();
    std::iter::from_fn(move || {
        let Some(left) = room else { return ellipsis.next() };
        let character = characters.next()?;
        room = left.checked_sub(character.len_utf8());
        if room.is_some() { Some(character) } else { ellipsis.next() }
    })
}

pub(crate) fn quote(text: &str) -> String {
    format!("\"{}\"", String::from_iter(excerpt(text)))
}
