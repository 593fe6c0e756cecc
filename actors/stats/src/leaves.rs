//! Walks JSON that is known to be valid. Unlike a parser it leaves numbers as they were written, and takes linear
//! time and no stack whatever the nesting.

use std::{fmt::Write, ops::ControlFlow};

/// An object or array that is open.
struct Level {
    /// The length of the key that leads to its members.
    prefix: usize,
    /// In an array, the index of the next element.
    index: Option<usize>,
}

/// Calls `visit` with the key and the text of every string, number, boolean and null in `json`, in order, until it
/// breaks. A key is the names and indices that lead to the value, joined by dots: `queue.depth`, `disks.0.free`.
///
/// ```
/// let mut found = Vec::new();
/// mesolith_stats::for_each_leaf(r#"{"a": {"b": [1.0, "x"]}}"#, |key, value| {
///     found.push(format!("{key}={value}"));
///     std::ops::ControlFlow::Continue(())
/// });
/// assert_eq!(found, ["a.b.0=1.0", "a.b.1=\"x\""]);
/// ```
pub fn for_each_leaf(json: &str, mut visit: impl FnMut(&str, &str) -> ControlFlow<()>) {
    let (mut key, mut levels, mut is_named) = (String::new(), Vec::<Level>::new(), false);
    for token in tokens(json) {
        if matches!(token, "}" | "]") {
            levels.pop();
            continue;
        }
        if let Some(level) = levels.last_mut().filter(|_| !is_named) {
            key.truncate(level.prefix);
            let Some(index) = &mut level.index else {
                push_name(&mut key, token);
                is_named = true;
                continue;
            };
            let _ = write!(key, "{index}");
            *index += 1;
        }
        is_named = false;
        if matches!(token, "{" | "[") {
            key.extend(levels.first().map(|_| '.'));
            levels.push(Level { prefix: key.len(), index: (token == "[").then_some(0) });
        } else if visit(&key, token).is_break() {
            return;
        }
    }
}

/// A name with half a surrogate pair is no Unicode text, and keeps its escapes.
fn push_name(key: &mut String, literal: &str) {
    let unescaped = literal.contains('\\').then(|| serde_json::from_str::<String>(literal).ok()).flatten();
    key.push_str(unescaped.as_deref().or(literal.get(1..literal.len() - 1)).unwrap_or_default());
}

/// The brackets, strings and other scalars of `json`.
pub(crate) fn tokens(mut json: &str) -> impl Iterator<Item = &str> {
    let is_separator = |byte: &u8| matches!(byte, b',' | b':' | b' ' | b'\t' | b'\r' | b'\n');
    std::iter::from_fn(move || {
        json = &json[json.bytes().position(|byte| !is_separator(&byte))?..];
        let length = match json.as_bytes()[0] {
            b'{' | b'}' | b'[' | b']' => Some(1),
            b'"' => string_length(json),
            _ => json.bytes().position(|byte| is_separator(&byte) || matches!(byte, b'}' | b']')),
        };
        let token;
        (token, json) = json.split_at(length.unwrap_or(json.len()));
        Some(token)
    })
}

fn string_length(json: &str) -> Option<usize> {
    let is_escaped = |at: usize| json[..at].bytes().rev().take_while(|&byte| byte == b'\\').count() % 2 == 1;
    json.match_indices('"').skip(1).find(|&(at, _)| !is_escaped(at)).map(|(at, _)| at + 1)
}

#[cfg(test)]
mod tests {
    use proptest::{collection, prelude::*, test_runner::RngSeed};
    use serde_json::Value;

    use super::*;

    fn leaves(json: &str) -> Vec<(String, String)> {
        let mut found = Vec::new();
        for_each_leaf(json, |key, value| {
            found.push((key.into(), value.into()));
            ControlFlow::Continue(())
        });
        found
    }

    fn expected(path: &[String], value: &Value) -> Vec<(String, String)> {
        let within = |name: String, inner| expected(&[path, &[name]].concat(), inner);
        match value {
            Value::Object(members) => members.iter().flat_map(|(name, inner)| within(name.clone(), inner)).collect(),
            Value::Array(items) => items.iter().enumerate().flat_map(|(at, it)| within(at.to_string(), it)).collect(),
            scalar => vec![(path.join("."), scalar.to_string())],
        }
    }

    fn values() -> impl Strategy<Value = Value> {
        const TEXT: &str = r#"["\\{}\[\],: é\na.]{0,4}"#;
        let scalar = prop_oneof![
            Just(Value::Null),
            any::<bool>().prop_map(Value::from),
            any::<f64>().prop_map(Value::from),
            TEXT.prop_map(Value::from),
        ];
        scalar.prop_recursive(4, 30, 4, |inner| {
            prop_oneof![
                collection::vec(inner.clone(), 0..4).prop_map(Value::from),
                collection::vec((TEXT, inner), 0..4).prop_map(Value::from_iter),
            ]
        })
    }

    #[test]
    fn a_name_that_is_no_unicode_keeps_its_escapes() {
        assert_eq!(leaves(r#"{"\ud800":1e999}"#), [(r"\ud800".into(), "1e999".into())]);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn the_leaves_are_those_that_a_parser_finds(value in values()) {
            prop_assert_eq!(leaves(&format!("{value}")), expected(&[], &value));
            prop_assert_eq!(leaves(&format!("{value:#}")), expected(&[], &value));
        }

        #[test]
        fn text_that_is_no_json_does_no_harm(text in r#"["\\{}\[\],: é1]{0,20}"#) {
            leaves(&text);
        }
    }
}
