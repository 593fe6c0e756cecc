//! Offer constraints: the agents from which a framework wants offers.

use std::{collections::BTreeMap, sync::Arc};

use mesolith_wire::v1::{
    self,
    scheduler::{
        self as wire,
        attribute_constraint::{predicate::Predicate, selector},
    },
};
use regex_lite::{Regex, RegexBuilder};

use crate::{Attributes, Domain, Framework, Invalid, Role, invalid::refuse, quoted};

const MOST_PER_ROLE: usize = 256;
const MOST_REGEXES: usize = 1024;
const LONGEST_REGEX: usize = 1024;
/// In bytes. A match takes time in proportion to this and to the length of the text.
const LARGEST_PROGRAM: usize = 8 << 10;

/// What constraints can ask about an agent.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Profile {
    /// Its host's name.
    pub hostname: String,
    /// Its `--attributes`.
    pub attributes: Attributes,
    /// Its `--domain`.
    pub domain: Option<Domain>,
}

/// The constraints of one role. An agent must pass all those of at least one group.
#[derive(Clone, Debug, PartialEq)]
pub struct Constraints(Arc<[Vec<Constraint>]>, Arc<wire::offer_constraints::RoleConstraints>);

#[derive(Debug, PartialEq)]
struct Constraint {
    subject: Subject,
    test: Test,
    negated: bool,
}

#[derive(Debug, PartialEq)]
enum Subject {
    Hostname,
    Region,
    Zone,
    Attribute(String),
}

#[derive(Debug, PartialEq)]
enum Test {
    Exists,
    Equals(String),
    Matches(Pattern),
}

#[derive(Debug)]
struct Pattern(Regex);

impl Constraints {
    /// Reads the constraints of all roles, each of which the framework must have.
    pub fn of_roles(all: wire::OfferConstraints, framework: &Framework) -> Result<BTreeMap<Role, Self>, Invalid> {
        let (mut read, mut regexes) = (BTreeMap::new(), 0);
        for (name, stated) in all.role_constraints {
            let Some(role) = framework.roles().get(name.as_str()) else {
                refuse!("{} is not one of the framework's roles", quoted(&name));
            };
            let own = Self::parse(stated).map_err(|fault| fault.within(quoted(&name)))?;
            regexes += own.0.iter().flatten().filter(|one| matches!(one.test, Test::Matches(_))).count();
            if regexes > MOST_REGEXES {
                refuse!("a framework may have at most {MOST_REGEXES} regular expressions");
            }
            read.insert(role.clone(), own);
        }
        Ok(read)
    }

    fn parse(wire: wire::offer_constraints::RoleConstraints) -> Result<Self, Invalid> {
        let groups: Vec<_> = wire.groups.iter().map(|group| group.attribute_constraints.clone()).collect();
        if groups.is_empty() || groups.iter().any(Vec::is_empty) {
            refuse!("expected at least one group, and at least one constraint in each");
        }
        if groups.iter().map(Vec::len).sum::<usize>() > MOST_PER_ROLE {
            refuse!("a role may have at most {MOST_PER_ROLE} constraints");
        }
        let parse = |group: Vec<_>| group.into_iter().map(Constraint::parse).collect();
        groups.into_iter().map(parse).collect::<Result<_, _>>().map(|groups| Self(groups, wire.into()))
    }

    /// The constraints of all roles as a message.
    pub fn to_wire(all: &BTreeMap<Role, Self>) -> wire::OfferConstraints {
        let roles = all.iter().map(|(role, own)| (role.to_string(), (*own.1).clone()));
        wire::OfferConstraints { role_constraints: roles.collect() }
    }

    /// Whether the agent may be offered.
    pub fn admit(&self, agent: &Profile) -> bool {
        self.0.iter().any(|group| group.iter().all(|constraint| constraint.admits(agent)))
    }
}

impl Constraint {
    fn parse(wire: wire::AttributeConstraint) -> Result<Self, Invalid> {
        use selector::{PseudoattributeType as Pseudo, Selector};
        let subject = match wire.selector.selector {
            Some(Selector::AttributeName(name)) => Subject::Attribute(name),
            Some(Selector::PseudoattributeType(kind)) if kind == Pseudo::Hostname as i32 => Subject::Hostname,
            Some(Selector::PseudoattributeType(kind)) if kind == Pseudo::Region as i32 => Subject::Region,
            Some(Selector::PseudoattributeType(kind)) if kind == Pseudo::Zone as i32 => Subject::Zone,
            _ => refuse!("a selector needs an attribute_name, or the pseudoattribute_type HOSTNAME, REGION or ZONE"),
        };
        let (test, negated) = match wire.predicate.predicate {
            Some(Predicate::Exists(_)) => (Test::Exists, false),
            Some(Predicate::NotExists(_)) => (Test::Exists, true),
            Some(Predicate::TextEquals(own)) => (Test::Equals(own.value), false),
            Some(Predicate::TextNotEquals(own)) => (Test::Equals(own.value), true),
            Some(Predicate::TextMatches(own)) => (Test::Matches(Pattern::compile(&own.regex)?), false),
            Some(Predicate::TextNotMatches(own)) => (Test::Matches(Pattern::compile(&own.regex)?), true),
            None => refuse!("a constraint needs a predicate, such as exists or text_equals"),
        };
        Ok(Self { subject, test, negated })
    }

    fn admits(&self, agent: &Profile) -> bool {
        let text = match &self.subject {
            Subject::Hostname => Some(&agent.hostname),
            Subject::Region => agent.domain.as_ref().map(|domain| &domain.region),
            Subject::Zone => agent.domain.as_ref().map(|domain| &domain.zone),
            Subject::Attribute(name) => match agent.attributes.as_wire().iter().find(|own| own.name == *name) {
                // A test of text cannot judge numbers and ranges, so it leaves them to the framework.
                Some(own) if own.r#type() != v1::value::Type::Text => {
                    return self.test != Test::Exists || !self.negated;
                }
                found => found.and_then(|own| own.text.as_ref()).map(|text| &text.value),
            },
        };
        let passed = text.is_some_and(|text| match &self.test {
            Test::Exists => true,
            Test::Equals(value) => text == value,
            Test::Matches(pattern) => pattern.0.is_match(text),
        });
        passed != self.negated
    }
}

impl Pattern {
    fn compile(text: &str) -> Result<Self, Invalid> {
        if text.len() > LONGEST_REGEX {
            refuse!("the regex {} is longer than {LONGEST_REGEX} bytes", quoted(text));
        }
        let build = |text: &str| RegexBuilder::new(text).size_limit(LARGEST_PROGRAM).build();
        // Alone first, since the brackets around it could pair up with stray ones inside.
        let whole = build(text).and_then(|_| build(&format!(r"\A(?:{text})\z")));
        whole.map(Self).map_err(|error| Invalid(format!("the regex {} cannot be used: {error}", quoted(text))))
    }
}

impl PartialEq for Pattern {
    fn eq(&self, other: &Self) -> bool {
        self.0.as_str() == other.0.as_str()
    }
}

#[cfg(test)]
mod tests {
    use mesolith_wire::Encoding;

    use super::*;

    fn parse(groups: &str) -> Result<Constraints, Invalid> {
        Constraints::parse(Encoding::Json.decode(format!(r#"{{"groups": [{groups}]}}"#).as_bytes()).unwrap().message)
    }

    fn group(subject: &str, predicate: &str) -> String {
        let key = if subject.starts_with(char::is_uppercase) { "pseudoattribute_type" } else { "attribute_name" };
        format!(
            r#"{{"attribute_constraints": [{{"selector": {{"{key}": "{subject}"}}, "predicate": {{{predicate}}}}}]}}"#
        )
    }

    #[test]
    fn each_predicate_judges_text_missing_attributes_and_numbers() {
        let agent = Profile {
            hostname: "one".into(),
            attributes: "rack:a1;rack:b;level:2".parse().unwrap(),
            domain: Some(Domain { region: "eu".into(), zone: "eu-1".into() }),
        };
        for (subject, predicate, admitted) in [
            ("rack", r#""text_equals": {"value": "a1"}"#, true),
            ("rack", r#""text_equals": {"value": "b"}"#, false),
            ("rack", r#""text_matches": {"regex": "a|a."}"#, true),
            ("rack", r#""text_matches": {"regex": "a|1"}"#, false),
            ("rack", r#""text_not_matches": {"regex": "a.*"}"#, false),
            ("ssd", r#""text_not_equals": {"value": "yes"}"#, true),
            ("ssd", r#""exists": {}"#, false),
            ("level", r#""text_equals": {"value": "9"}"#, true),
            ("level", r#""text_not_equals": {"value": "2"}"#, true),
            ("level", r#""not_exists": {}"#, false),
            ("HOSTNAME", r#""text_equals": {"value": "one"}"#, true),
            ("REGION", r#""text_equals": {"value": "us"}"#, false),
            ("ZONE", r#""text_equals": {"value": "eu-1"}"#, true),
        ] {
            assert_eq!(parse(&group(subject, predicate)).unwrap().admit(&agent), admitted, "{subject} {predicate}");
        }
    }

    #[test]
    fn empty_malformed_and_oversized_constraints_are_refused() {
        let regex = |text: &str| group("rack", &format!(r#""text_matches": {{"regex": "{text}"}}"#));
        for (groups, cause) in [
            (String::new(), "at least one group"),
            ("{}".into(), "at least one constraint"),
            (group("rack", ""), "needs a predicate"),
            (group("UNKNOWN", r#""exists": {}"#), "a selector needs"),
            (regex("a)|(b"), "cannot be used"),
            (regex("(a{100}){100}"), "size limit"),
            (regex(&"a".repeat(1025)), "longer than 1024"),
            (vec![regex("a"); 257].join(","), "at most 256"),
        ] {
            let fault = parse(&groups).unwrap_err();
            assert!(fault.0.contains(cause), "{fault}");
        }
    }
}
