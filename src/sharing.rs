//! Reads the flags about roles, weights and fault domains.

use std::{collections::BTreeSet, time::Duration};

use mesolith_master::Sharing;
use mesolith_model::{Domain, Invalid, Role, Weight};

use crate::{Error, flags::Flags, master::list};

/// The master's flags.
pub(crate) fn read(flags: &Flags) -> Result<Sharing, Error> {
    let roles: BTreeSet<_> = flags.read("roles", |text| list(text, ',', Role::parse))?;
    let mut sharing = Sharing {
        roles: (!roles.is_empty()).then_some(roles),
        domain: domain(flags)?,
        require_agent_domain: flags.get("require_agent_domain"),
        offer_contention_timeout: Some(flags.get::<Duration>("offer_contention_timeout")).filter(|own| !own.is_zero()),
        root_submissions: flags.get("root_submissions"),
        ..Sharing::default()
    };
    for (role, weight) in flags.read("weights", |text| list::<_, Vec<_>>(text, ',', Weight::parse_pair))? {
        sharing.admit(&role).map_err(|fault| flags.error("weights", fault))?;
        if sharing.weights.insert(role.clone(), weight).is_some() {
            return Err(flags.error("weights", format!("the role {role} is named twice")));
        }
    }
    if sharing.require_agent_domain && sharing.domain.is_none() {
        return Err(flags.error("require_agent_domain", "it needs --domain, or the master would refuse every agent"));
    }
    Ok(sharing)
}

/// `--domain`, which master and agent have alike.
pub(crate) fn domain(flags: &Flags) -> Result<Option<Domain>, Error> {
    flags.read("domain", |text| Ok::<_, Invalid>(if text.is_empty() { None } else { Some(text.parse()?) }))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::flags::tests::master;

    #[test]
    fn contention_is_on_unless_its_timeout_is_zero() {
        let timeout = |flags: &[&str]| read(&master(flags).unwrap()).unwrap().offer_contention_timeout;
        assert_eq!(timeout(&[]), Some(Duration::from_secs(30)));
        assert_eq!(
            [timeout(&["--offer_contention_timeout=0secs"]), timeout(&["--offer_contention_timeout=0"])],
            [None; 2]
        );
    }

    #[test]
    fn flags_that_are_malformed_or_contradict_each_other_are_refused() {
        for (flags, cause) in [
            (&["--roles=a,b/"][..], "not a valid role"),
            (&["--weights=a"], "such as web=2"),
            (&["--weights=a=1,a=2"], "named twice"),
            (&["--roles=a", "--weights=b=2"], "not among"),
            (&["--domain={}"], "fault_domain"),
            (&["--require_agent_domain"], "needs --domain"),
        ] {
            let error = read(&master(flags).unwrap()).unwrap_err();
            assert!(error.0.contains(cause), "{error}");
        }
    }
}
