//! The rules that bind one reader, for a daemon that reads on its behalf from another.

use serde_json::{Map, Value, json};

use super::{Acls, Entity, Rule};
use crate::Action;

/// All that decides what the pages of an agent show.
const READS: [Action; 10] = [
    Action::AccessLog,
    Action::AccessSandbox,
    Action::GetEndpoint,
    Action::ViewContainer,
    Action::ViewExecutor,
    Action::ViewFlags,
    Action::ViewFramework,
    Action::ViewProvider,
    Action::ViewRole,
    Action::ViewTask,
];

impl Acls {
    /// ACLs that let anybody read what these let `principal` read, and that name no principal. `None` if that is all.
    pub(crate) fn excerpt(&self, principal: Option<&str>) -> Option<String> {
        if READS.iter().all(|action| self.allows_all(principal, *action)) {
            return None;
        }
        let mut members = Map::from_iter([("permissive".into(), self.permissive.into())]);
        for action in READS {
            let own = self.rules[action as usize].iter().filter(|rule| rule.principals.matches(principal));
            members.insert(action.key().into(), own.map(|rule| write(rule, action)).collect());
        }
        Some(Value::Object(members).to_string())
    }
}

fn write(rule: &Rule, action: Action) -> Value {
    let objects = match &rule.objects {
        Entity::Any | Entity::None => json!({"type": "ANY"}),
        Entity::Some(names) | Entity::Roles(names) => json!({"values": names}),
    };
    let principals = json!({"type": if rule.allows() { "ANY" } else { "NONE" }});
    json!({"principals": principals, action.field(): objects})
}

#[cfg(test)]
mod tests {
    use proptest::{prelude::*, sample::select, test_runner::RngSeed};

    use super::*;

    fn entity(names: &'static [&str]) -> impl Strategy<Value = Value> {
        let kind = select(&["ANY", "NONE"][..]).prop_map(|kind| json!({"type": kind}));
        prop_oneof![kind, select(names).prop_map(|name| json!({"values": [name]}))]
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..ProptestConfig::default() })]

        #[test]
        fn an_excerpt_gives_the_same_answers_and_names_no_principal(
            rules in prop::collection::vec((entity(&["alice", "bob"]), entity(&["a", "a/%", "a/b", "c"])), 0..5),
            permissive: bool,
            principal in select(&[None, Some("alice"), Some("bob")][..]),
        ) {
            let rules = rules.into_iter().map(|(principals, roles)| json!({"principals": principals, "roles": roles}));
            let text = json!({"permissive": permissive, "view_roles": Value::from_iter(rules)}).to_string();
            let whole: Acls = text.parse().unwrap();
            let text = whole.excerpt(principal).unwrap_or("{}".into());
            prop_assert!(!text.contains("alice") && !text.contains("bob"));
            let excerpt: Acls = text.parse().unwrap();
            for action in READS {
                for role in [None, Some("a"), Some("a/b"), Some("a/c"), Some("c")] {
                    prop_assert_eq!(excerpt.allows(None, action, role), whole.allows(principal, action, role));
                }
            }
        }
    }
}
