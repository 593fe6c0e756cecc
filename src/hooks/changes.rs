//! What a hook has changed, as lines for people.

use mesolith_hooks::Subject;
use mesolith_wire::json::AsJson;
use serde_json::{Value, json};

/// A line with `-` for each value that has gone, and one with `+` for each that has come.
pub fn between(before: &Subject, after: &Subject) -> Vec<String> {
    let mut lines = Vec::new();
    compare("", &to_json(before), &to_json(after), &mut lines);
    lines
}

fn to_json(subject: &Subject) -> Value {
    match subject {
        Subject::Task(task) => json!({"task": AsJson(&**task)}),
        Subject::Environment { environment, .. } => json!({"environment": AsJson(environment)}),
        Subject::Status(status) => json!({"status": AsJson(&**status)}),
        Subject::Resources(all) => json!({"resources": all.iter().map(AsJson).collect::<Vec<_>>()}),
        Subject::Attributes(all) => json!({"attributes": all.iter().map(AsJson).collect::<Vec<_>>()}),
        Subject::Sandbox { .. } | Subject::Agent => Value::Null,
    }
}

fn compare(path: &str, old: &Value, new: &Value, lines: &mut Vec<String>) {
    let both = |is: fn(&Value) -> bool| [old, new].iter().all(|value| is(value) || value.is_null());
    if old == new {
        return;
    }
    let mut keys: Vec<_> = [old, new].into_iter().filter_map(Value::as_object).flat_map(|own| own.keys()).collect();
    if !keys.is_empty() && both(Value::is_object) {
        keys.sort();
        keys.dedup();
        let dot = if path.is_empty() { "" } else { "." };
        return keys.into_iter().for_each(|key| compare(&format!("{path}{dot}{key}"), &old[key], &new[key], lines));
    }
    let (old, new) = (items(old), items(new));
    let before = lines.len();
    for (sign, own, other) in [('-', old, new), ('+', new, old)] {
        lines.extend(own.iter().filter(|item| !other.contains(item)).map(|item| format!("{sign} {path}: {item}")));
    }
    if lines.len() == before {
        lines.push(format!("~ {path}: {}", Value::from(new)));
    }
}

/// A list is compared item by item, and anything else as a whole.
fn items(value: &Value) -> &[Value] {
    match value {
        Value::Null => &[],
        Value::Array(items) => items,
        _ => std::slice::from_ref(value),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn fields_are_compared_by_path_and_lists_by_item() {
        let old = json!({"a": {"gone": 1, "same": 2}, "list": [1, 2], "order": [1, 2]});
        let new = json!({"a": {"same": 2}, "list": [2, {"k": 3}], "new": {"empty": {}}, "order": [2, 1]});
        let mut lines = Vec::new();
        compare("", &old, &new, &mut lines);
        assert_eq!(lines, ["- a.gone: 1", "- list: 1", r#"+ list: {"k":3}"#, "+ new.empty: {}", "~ order: [2,1]"]);
    }
}
