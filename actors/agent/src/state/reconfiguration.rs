//! Which changes of its flags an agent may come back with.

use mesolith_model::{Conversion, Ranges, Resources};
use mesolith_wire::v1;

/// `--reconfiguration_policy`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Reconfiguration {
    /// None.
    #[default]
    Equal,
    /// More resources, new attributes, wider ranges in attributes, and a domain where it had none.
    Additive,
    /// Any under which its tasks, reservations and volumes still fit.
    Fit,
}

/// What an agent says about itself.
pub(super) struct Description {
    pub info: v1::AgentInfo,
    pub resources: Resources,
}

impl Reconfiguration {
    /// Completes "its", if the policy forbids the change whatever the agent holds.
    pub(super) fn objection(self, earlier: &Description, later: &Description) -> Option<String> {
        let (old, new, may_grow) = (&earlier.info, &later.info, self == Self::Additive);
        let is_kept = |own| new.attributes.iter().any(|other| covers(other, own));
        let has_more = || later.resources.contains(&earlier.resources);
        if self == Self::Fit {
            None
        } else if old.hostname != new.hostname {
            Some(format!("hostname has changed from {} to {}", old.hostname, new.hostname))
        } else if old.port != new.port {
            Some(format!("port has changed from {} to {}", old.port(), new.port()))
        } else if earlier.resources != later.resources && !(may_grow && has_more()) {
            Some(format!("resources have changed from {} to {}", earlier.resources, later.resources))
        } else if old.domain != new.domain && !(may_grow && old.domain.is_none()) {
            Some("domain has changed".into())
        } else {
            let is_same = old.attributes.iter().all(|own| new.attributes.contains(own))
                && new.attributes.iter().all(|own| old.attributes.contains(own));
            (!(is_same || may_grow && old.attributes.iter().all(is_kept))).then(|| "attributes have changed".into())
        }
    }
}

fn covers(new: &v1::Attribute, old: &v1::Attribute) -> bool {
    let ranges = |own: &v1::Attribute| Ranges::from_wire(own.ranges.as_ref()?).ok();
    new == old || new.name == old.name && ranges(new).zip(ranges(old)).is_some_and(|(new, old)| new.contains(&old))
}

/// Makes the reservations and volumes of `total` anew on other resources, or says what those lack.
pub(super) fn refit(total: &Resources, earlier: &Resources, later: &Resources) -> Result<Resources, String> {
    let made = Conversion { consumed: earlier.without(total), produced: total.without(earlier) };
    let mut refitted = later.clone();
    match made.apply(&mut refitted) {
        true => Ok(refitted),
        false => Err(format!("resources lack {}, which is reserved or holds a volume", made.consumed.without(later))),
    }
}
