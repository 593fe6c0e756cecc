//! The shapes in which endpoints such as `/state` show values. They are older than the v1 API's JSON, and flatter.

use std::collections::BTreeMap;

use mesolith_wire::{json::AsJson, v1};
use serde::{Serialize, Serializer, ser::SerializeMap};

use crate::{
    Amount, Attributes, Capability, ExecutorSpec, Framework, Name, Ranges, Resource, Resources, Role, Scalar, Set,
};

/// Serializes a value as the endpoints show it.
///
/// ```
/// use mesolith_model::{Resources, legacy::Legacy};
///
/// let resources: Resources = "cpus:1;cpus(web):2;ports:[1-2]".parse()?;
/// let json = serde_json::to_string(&Legacy(&resources)).unwrap();
/// assert_eq!(json, r#"{"cpus":3.0,"gpus":0.0,"mem":0.0,"disk":0.0,"ports":"[1-2]"}"#);
/// # Ok::<(), mesolith_model::Invalid>(())
/// ```
pub struct Legacy<T>(pub T);

/// What an agent can do, by Mesos's names.
pub const AGENT_CAPABILITIES: &[&str] = &[
    "MULTI_ROLE",
    "HIERARCHICAL_ROLE",
    "RESERVATION_REFINEMENT",
    "RESOURCE_PROVIDER",
    "RESIZE_VOLUME",
    "AGENT_OPERATION_FEEDBACK",
    "AGENT_DRAINING",
];

/// Serializes what an iterator yields as an array, without collecting it.
pub struct Each<I>(pub I);

impl<I: Iterator<Item: Serialize> + Clone> Serialize for Each<I> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.clone())
    }
}

/// Splits resources by the role that they are reserved for, and leaves out the unreserved ones.
pub fn by_role(resources: &Resources) -> BTreeMap<&Role, Resources> {
    let mut lists = BTreeMap::<_, Vec<_>>::new();
    for resource in resources.iter() {
        if let Some(role) = resource.role() {
            lists.entry(role).or_default().push(resource.clone());
        }
    }
    lists.into_iter().map(|(role, list)| (role, list.into_iter().collect())).collect()
}

/// Serializes the result of [`by_role`] as an object.
pub struct Reserved<'a>(pub &'a Resources);

impl Serialize for Reserved<'_> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_map(by_role(self.0).iter().map(|(role, resources)| (role, Legacy(resources))))
    }
}

impl Serialize for Legacy<Resources> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        Legacy(&self.0).serialize(serializer)
    }
}

impl Serialize for Legacy<&Resources> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut map = serializer.serialize_map(None)?;
        for name in &Name::STANDARD {
            map.serialize_entry(name.as_str(), &self.0.quantity(name).to_f64())?;
        }
        for same in self.0.by_name().filter(|same| !Name::STANDARD.contains(same[0].name())) {
            let name = same[0].name().as_str();
            let amounts = same.iter().map(Resource::amount);
            match same[0].amount() {
                Amount::Ranges(_) => {
                    let parts =
                        amounts.filter_map(|amount| if let Amount::Ranges(part) = amount { Some(part) } else { None });
                    map.serialize_entry(name, &Ranges::union(parts).to_string())?;
                }
                Amount::Set(_) => {
                    let parts =
                        amounts.filter_map(|amount| if let Amount::Set(part) = amount { Some(part) } else { None });
                    map.serialize_entry(name, &Set::union(parts).to_string())?;
                }
                _ => map.serialize_entry(name, &same.iter().filter_map(Resource::scalar).sum::<Scalar>().to_f64())?,
            }
        }
        map.end()
    }
}

impl Serialize for Legacy<&Attributes> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let value = |attribute: &v1::Attribute| match (&attribute.scalar, &attribute.ranges, &attribute.text) {
            (Some(scalar), ..) => serde_json::Value::from(scalar.value),
            (_, Some(ranges), _) => Ranges::from_wire(ranges).unwrap_or_default().to_string().into(),
            (.., text) => text.as_ref().map_or("", |text| &text.value).into(),
        };
        // An object has room for only the last of several attributes with one name.
        let last: BTreeMap<_, _> =
            self.0.as_wire().iter().map(|attribute| (&attribute.name, value(attribute))).collect();
        last.serialize(serializer)
    }
}

impl Serialize for Legacy<&v1::Labels> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_seq(self.0.labels.iter().map(AsJson))
    }
}

fn entry_if<M: SerializeMap>(map: &mut M, key: &str, value: Option<impl Serialize>) -> Result<(), M::Error> {
    value.map_or(Ok(()), |value| map.serialize_entry(key, &value))
}

impl Serialize for Legacy<&ExecutorSpec> {
    /// Leaves out the environment, which may hold secrets.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let info = &self.0.info;
        let command = info.command.as_ref().map(|command| {
            let uris = command.uris.iter().map(|uri| serde_json::json!({"value": uri.value, "executable": uri.executable()}));
            serde_json::json!({"shell": command.shell(), "value": command.value, "argv": command.arguments, "uris": Each(uris)})
        });
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("executor_id", &self.0.id)?;
        map.serialize_entry("name", info.name())?;
        map.serialize_entry("type", info.r#type().as_str_name())?;
        entry_if(&mut map, "framework_id", info.framework_id.as_ref().map(|id| &id.value))?;
        entry_if(&mut map, "command", command)?;
        map.serialize_entry("resources", &Legacy(&self.0.resources))?;
        entry_if(&mut map, "labels", info.labels.as_ref().map(Legacy))?;
        map.end()
    }
}

impl Serialize for Legacy<&Framework> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let info = self.0.info();
        let capabilities: Vec<_> = self.0.capabilities().map(|capability| capability.as_str_name()).collect();
        let mut map = serializer.serialize_map(None)?;
        map.serialize_entry("id", &self.0.id())?;
        map.serialize_entry("name", &info.name)?;
        map.serialize_entry("user", &info.user)?;
        map.serialize_entry("hostname", info.hostname())?;
        map.serialize_entry("webui_url", info.webui_url())?;
        map.serialize_entry("failover_timeout", &info.failover_timeout())?;
        map.serialize_entry("checkpoint", &info.checkpoint())?;
        map.serialize_entry("capabilities", &capabilities)?;
        match self.0.can(Capability::MultiRole) {
            true => map.serialize_entry("roles", &info.roles)?,
            false => map.serialize_entry("role", info.role())?,
        }
        entry_if(&mut map, "principal", info.principal.as_ref())?;
        entry_if(&mut map, "labels", info.labels.as_ref().map(Legacy))?;
        map.end()
    }
}
