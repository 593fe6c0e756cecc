//! Finds the agent, framework, task or provider that a word means.

use std::collections::HashMap;

use mesolith_model::{nearest, quoted};

use crate::terminal::{printable, table};

const CANDIDATES_SHOWN: usize = 10;
/// How many characters of a name are shown beside other things.
pub const LONGEST_NAME: usize = 60;

/// Something that has an id and a name.
pub trait Named {
    /// Such as "agent".
    const KIND: &'static str;
    /// How to tell several apart.
    const ADVICE: &'static str = "give its id";

    fn id(&self) -> &str;

    fn name(&self) -> &str;

    /// Its state, and whatever else sets it apart from its namesakes.
    fn details(&self) -> String;

    fn is_called(&self, word: &str) -> bool {
        self.name() == word
    }

    fn has_ended(&self) -> bool {
        false
    }

    fn label(&self) -> String {
        label(self.name(), self.id())
    }
}

/// A name, with the last part of its id. All ids that one master issues start alike.
pub fn label(name: &str, id: &str) -> String {
    format!("{} ({})", printable(name, LONGEST_NAME), printable(id.rsplit('-').next().unwrap_or(id), LONGEST_NAME))
}

/// The one that has `word` as its id, or else as its name, or else as the start or the last part of its id. Among
/// several, the only one that has not ended.
pub fn find<'a, T: Named>(word: &str, all: &'a [T]) -> Result<&'a T, String> {
    let is_digit = |character: char| character.is_ascii_digit();
    let splits_number = |rest: &str| word.ends_with(is_digit) && rest.chars().all(is_digit);
    let is_part = |id: &str| {
        id.strip_prefix(word).is_some_and(|rest| !splits_number(rest))
            || id.strip_suffix(word).is_some_and(|rest| rest.ends_with('-'))
    };
    let tests: [&dyn Fn(&T) -> bool; 3] =
        [&|own| own.id() == word, &|own| own.is_called(word), &|own| is_part(own.id())];
    let mut rounds = tests.into_iter().map(|test| Vec::from_iter(all.iter().filter(|own| test(own))));
    let Some(mut found) = rounds.find(|found| !found.is_empty() && !word.is_empty()) else {
        let meant = nearest(word, all.iter().map(T::name));
        let guess = meant.map(|name| format!(": did you mean {}?", quoted(name))).unwrap_or_default();
        return Err(format!("no {} has the id or the name {}{guess}", T::KIND, quoted(word)));
    };
    found.sort_by_key(|own| own.has_ended());
    match found[..] {
        [only] => Ok(only),
        [first, second, ..] if !first.has_ended() && second.has_ended() => Ok(first),
        _ => Err(ambiguous(word, &found)),
    }
}

/// [`find`] for each word, with each result once.
pub fn find_each<'a, 'w, T: Named>(words: impl Iterator<Item = &'w str>, all: &'a [T]) -> Result<Vec<&'a T>, String> {
    let mut found: Vec<_> = words.map(|word| find(word, all)).collect::<Result<_, _>>()?;
    found.sort_by_key(|own| own.id());
    found.dedup_by_key(|own| own.id().to_owned());
    Ok(found)
}

/// The id that the word of a filter means, if it is given.
pub fn find_id<T: Named>(word: Option<&str>, all: &[T]) -> Result<Option<String>, String> {
    word.map(|word| Ok(find(word, all)?.id().into())).transpose()
}

fn ambiguous<T: Named>(word: &str, found: &[&T]) -> String {
    let row = |own: &&T| [own.id().into(), printable(own.name(), LONGEST_NAME), own.details()];
    let rows = table::render(["ID", "NAME", "STATE"], found.iter().take(CANDIDATES_SHOWN).map(row));
    let unlisted = found.len().saturating_sub(CANDIDATES_SHOWN);
    let rest = if unlisted > 0 { format!("and {unlisted} more") } else { String::new() };
    format!("{} could be any of {} {}s; {}:\n{rows}{rest}", quoted(word), found.len(), T::KIND, T::ADVICE)
}

/// Names by id.
#[derive(Default)]
pub struct Names(HashMap<String, String>);

impl Names {
    pub fn of<T: Named>(all: &[T]) -> Self {
        Self(all.iter().map(|own| (own.id().into(), own.name().into())).collect())
    }

    pub fn add(&mut self, own: &impl Named) {
        self.0.insert(own.id().into(), own.name().into());
    }

    pub fn remove(&mut self, id: &str) {
        self.0.remove(id);
    }

    pub fn get(&self, id: &str) -> Option<String> {
        self.0.get(id).cloned()
    }
}

/// The [`label`] of something that the master may have forgotten.
pub fn label_or_id(name: Option<&str>, id: &str) -> String {
    name.map_or_else(|| id.into(), |name| label(name, id))
}

#[cfg(test)]
mod tests {
    use super::*;

    struct Thing(&'static str, &'static str, bool);

    impl Named for Thing {
        const KIND: &'static str = "thing";

        fn id(&self) -> &str {
            self.0
        }

        fn name(&self) -> &str {
            self.1
        }

        fn details(&self) -> String {
            if self.2 { "ended" } else { "live" }.into()
        }

        fn has_ended(&self) -> bool {
            self.2
        }
    }

    const THINGS: [Thing; 5] = [
        Thing("ab-S1", "web", true),
        Thing("ab-S10", "web", false),
        Thing("cd-S2", "ab-S1", false),
        Thing("cd-S3", "store", false),
        Thing("ef-S3", "\x1b", false),
    ];

    fn found(word: &str) -> Result<&'static str, String> {
        find(word, &THINGS).map(|thing| thing.0)
    }

    #[test]
    fn a_whole_id_comes_before_a_name_and_that_before_a_part_of_an_id() {
        for (word, id) in [("ab-S1", "ab-S1"), ("store", "cd-S3"), ("e", "ef-S3"), ("S1", "ab-S1"), ("S10", "ab-S10")] {
            assert_eq!(found(word), Ok(id), "{word}");
        }
    }

    #[test]
    fn among_namesakes_the_only_one_that_has_not_ended_is_meant() {
        assert_eq!([found("web"), found("ab")], [Ok("ab-S10"), Ok("ab-S10")]);
        assert!(find("a", &[Thing("1", "a", true), Thing("2", "a", true)]).is_err());
    }

    #[test]
    fn an_ambiguous_word_lists_what_it_could_mean() {
        let expected = r#""S3" could be any of 2 things; give its id:
ID     NAME    STATE
cd-S3  store   live
ef-S3  \u{1b}  live
"#;
        assert_eq!(found("S3"), Err(expected.into()));
        let many: Vec<_> = (0..12).map(|_| Thing("1", "a", false)).collect();
        assert!(find("a", &many).err().unwrap().ends_with("live\nand 2 more"));
    }

    #[test]
    fn an_unknown_or_empty_word_means_nothing() {
        assert_eq!(found("stroe"), Err(r#"no thing has the id or the name "stroe": did you mean "store"?"#.into()));
        assert!(found("0").is_err() && find("", &[Thing("1", "", false)]).is_err());
    }

    #[test]
    fn a_thing_that_is_named_twice_is_found_once() {
        assert_eq!(find_each(["store", "S2", "cd-S3"].into_iter(), &THINGS).unwrap().len(), 2);
    }
}
