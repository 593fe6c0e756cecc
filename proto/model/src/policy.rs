//! What an operator decides about roles: their weights and their quota.

use std::collections::BTreeMap;

use mesolith_wire::v1::{self, quota};

use crate::{Invalid, Name, Quantities, Resources, Role, Scalar, invalid::refuse, quoted};

const MOST_NAMES: usize = 64;

/// How large a role's share is meant to be, next to its siblings'. The default is 1.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Weight(f64);

impl Weight {
    /// Accepts a number from 10^-9 to 10^9.
    pub fn new(value: f64) -> Result<Self, Invalid> {
        if !(1e-9..=1e9).contains(&value) {
            refuse!("a weight must be a positive number from 1e-9 to 1e9, and {value:?} is not");
        }
        Ok(Self(value))
    }

    /// Reads `ROLE=NUMBER`.
    pub fn parse_pair(text: &str) -> Result<(Role, Self), Invalid> {
        match text.rsplit_once('=').map(|(role, number)| (role.trim(), number.trim().parse())) {
            Some((role, Ok(number))) => Ok((Role::parse(role)?, Self::new(number)?)),
            _ => refuse!("{}: expected a role and a number, such as web=2", quoted(text)),
        }
    }

    /// Reads a message.
    pub fn from_wire(wire: &v1::WeightInfo) -> Result<(Role, Self), Invalid> {
        let role = Role::parse(wire.role().trim())?;
        Ok((role, Self::new(wire.weight).map_err(|fault| fault.within(quoted(wire.role())))?))
    }

    /// The weight as a message.
    pub fn to_wire(self, role: &Role) -> v1::WeightInfo {
        v1::WeightInfo { weight: self.0, role: Some(role.to_string()) }
    }

    /// The number.
    pub fn get(self) -> f64 {
        self.0
    }
}

impl Default for Weight {
    fn default() -> Self {
        Self(1.0)
    }
}

/// The bounds on what a top-level role consumes, together with the roles beneath it. The default has none.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Quota {
    /// What is held back for it.
    pub guarantees: Quantities,
    /// What it is not offered more than. A name that is absent has no limit.
    pub limits: BTreeMap<Name, Scalar>,
}

impl Quota {
    /// Reads the message of UPDATE_QUOTA.
    pub fn from_wire(wire: &quota::QuotaConfig) -> Result<(Role, Self), Invalid> {
        let read = || {
            let limit = |(name, amount): (&String, &v1::value::Scalar)| {
                Ok((Name::parse(name)?, Scalar::new(amount.value).map_err(|fault| fault.within(quoted(name)))?))
            };
            let limits = wire.limits.iter().map(limit).collect::<Result<_, Invalid>>();
            Self {
                guarantees: Quantities::from_wire(&wire.guarantees).map_err(|fault| fault.within("guarantees"))?,
                limits: limits.map_err(|fault| fault.within("limits"))?,
            }
            .checked()
        };
        Ok((top_level(&wire.role)?, read().map_err(|fault| fault.within(quoted(&wire.role)))?))
    }

    /// Reads the message of SET_QUOTA, whose amounts are both guarantee and limit.
    pub fn from_request(wire: &quota::QuotaRequest) -> Result<(Role, Self), Invalid> {
        let resources = Resources::from_wire(&wire.guarantee).map_err(|fault| fault.within("guarantee"))?;
        let mut quota = Self::default();
        for (stated, resource) in wire.guarantee.iter().map(|stated| (stated, crate::Resource::from_wire(stated))) {
            let resource = resource?;
            let amount = resource.scalar().filter(|_| resource.counts_toward_quota() && resource.disk().is_none());
            if amount.is_none_or(|amount| quota.limits.insert(resource.name().clone(), amount).is_some()) {
                refuse!("guarantee: {} must be a plain number, unreserved and listed once", quoted(&stated.name));
            }
        }
        if quota.limits.is_empty() {
            refuse!("'guarantee' names no resource");
        }
        quota.guarantees += &resources;
        Ok((top_level(wire.role())?, quota.checked()?))
    }

    /// The quota as a message.
    pub fn to_wire(&self, role: &Role) -> quota::QuotaConfig {
        let entry = |name: &Name, amount: Scalar| (name.to_string(), v1::value::Scalar { value: amount.to_f64() });
        quota::QuotaConfig {
            role: role.to_string(),
            guarantees: self.guarantees.iter().map(|(name, amount)| entry(name, amount)).collect(),
            limits: self.limits.iter().map(|(name, amount)| entry(name, *amount)).collect(),
        }
    }

    fn checked(self) -> Result<Self, Invalid> {
        if self.limits.len().max(self.guarantees.iter().count()) > MOST_NAMES {
            refuse!("a quota may name at most {MOST_NAMES} resources");
        }
        if self.limits.contains_key(&Name::PORTS) || !self.guarantees.get(&Name::PORTS).is_zero() {
            refuse!("quota on ports is not supported: it applies to scalar resources");
        }
        for (name, limit) in &self.limits {
            let guarantee = self.guarantees.get(name);
            if guarantee > *limit {
                refuse!("the guarantee of {name}, {guarantee}, is above its limit, {limit}");
            }
        }
        Ok(self)
    }
}

fn top_level(name: &str) -> Result<Role, Invalid> {
    let role = Role::parse(name)?;
    if role.top() != name {
        refuse!("quota on the nested role {role} is not supported; that of {} covers it", role.top());
    }
    Ok(role)
}

#[cfg(test)]
mod tests {
    use mesolith_wire::{Encoding, Wire};

    use super::*;

    fn decode<M: Wire>(json: &str) -> M {
        Encoding::Json.decode(json.as_bytes()).unwrap().message
    }

    #[test]
    fn a_limit_of_zero_is_kept_and_survives_the_wire() {
        let wire = decode(r#"{"role": "a", "guarantees": {"cpus": {"value": 1}}, "limits": {"gpus": {"value": 0}}}"#);
        let (role, quota) = Quota::from_wire(&wire).unwrap();
        assert_eq!(quota.to_wire(&role), wire);
    }

    #[test]
    fn a_quota_that_cannot_be_kept_is_refused_with_its_cause() {
        for (json, cause) in [
            (r#"{"role": "a/b"}"#, "that of a covers it"),
            (r#"{"role": "a", "limits": {"cpus": {"value": -1}}}"#, r#""a": limits: "cpus": -1.0 is not"#),
            (r#"{"role": "a", "limits": {"ports": {"value": 1}}}"#, "not supported"),
            (r#"{"role": "a", "guarantees": {"mem": {"value": 2}}, "limits": {"mem": {"value": 1}}}"#, "above"),
        ] {
            let fault = Quota::from_wire(&decode(json)).unwrap_err();
            assert!(fault.0.contains(cause), "{fault}");
        }
    }

    #[test]
    fn the_old_request_sets_guarantee_and_limit_alike_from_plain_scalars() {
        let request = |list: &str| Quota::from_request(&decode(&format!(r#"{{"role": "a", "guarantee": [{list}]}}"#)));
        let cpus = r#"{"name": "cpus", "type": "SCALAR", "scalar": {"value": 2}}"#;
        let (_, quota) = request(cpus).unwrap();
        assert_eq!(
            (quota.guarantees.get(&Name::CPUS), quota.limits[&Name::CPUS]),
            (Scalar::whole(2), Scalar::whole(2))
        );
        for list in [String::new(), format!("{cpus},{cpus}"), cpus.replace(r#""type""#, r#""role": "a", "type""#)] {
            assert!(request(&list).is_err(), "{list}");
        }
    }

    #[test]
    fn a_weight_is_positive_and_finite() {
        assert_eq!(Weight::parse_pair("a=b=2.5").unwrap(), (Role::parse("a=b").unwrap(), Weight(2.5)));
        for text in ["a", "a=", "a=0", "a=-1", "a=inf", "a=NaN", "=1"] {
            assert!(Weight::parse_pair(text).is_err(), "{text}");
        }
    }
}
