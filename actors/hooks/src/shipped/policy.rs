//! `policy`: vetoes tasks that ask for too much, or lack a label or a resource.

use mesolith_model::{Amount, Invalid, Name, Resource, Resources, Role, Scalar, nearest, quoted};
use mesolith_wire::v1;

use super::parameter;
use crate::{Context, Hook, Parameters, Point, Points, Stop, Verdict, members::only};

const STANDARD: [&str; 5] = ["cpus", "gpus", "mem", "disk", "ports"];

pub struct Policy {
    caps: Vec<(Name, Scalar)>,
    required_labels: Vec<String>,
    required_resources: Vec<Name>,
}

impl Policy {
    pub fn new(parameters: &Parameters) -> Result<Self, String> {
        only(parameters.keys(), &["max_resources", "required_labels", "required_resources"])?;
        let list = |key| parameter::<Vec<String>>(parameters, key, "a list of strings").map(Option::unwrap_or_default);
        let caps: Option<String> = parameter(parameters, "max_resources", r#"a string, such as "cpus:4;mem:8192""#)?;
        let required_resources = match parameters.is_empty() {
            true => Ok(vec![Name::CPUS, Name::MEM]),
            false => list("required_resources")?.iter().map(|name| Name::parse(name)).collect(),
        };
        Ok(Self {
            caps: read_caps(&caps.unwrap_or_default()).map_err(|fault| format!("max_resources: {fault}"))?,
            required_labels: list("required_labels")?,
            required_resources: required_resources.map_err(|fault| format!("required_resources: {fault}"))?,
        })
    }

    fn judge(&self, task: &v1::TaskInfo) -> Verdict {
        let labels = || task.labels.iter().flat_map(|labels| &labels.labels);
        let lacks = |key: &&String| !labels().any(|label| label.key == **key && !label.value().is_empty());
        if let Some(key) = self.required_labels.iter().find(lacks) {
            return Err(Stop::Reject(format!("a task needs the label {}, with a value", quoted(key))));
        }
        let own = Resources::from_wire(&task.resources)?;
        if let Some(name) = self.required_resources.iter().find(|name| own.iter().all(|own| own.name() != *name)) {
            return Err(Stop::Reject(format!("a task must ask for {name}")));
        }
        let of_executor = Resources::from_wire(task.executor.as_ref().map_or(&[], |executor| &executor.resources))?;
        for (name, cap) in &self.caps {
            let mut amount = own.quantity(name);
            amount += of_executor.quantity(name);
            if amount > *cap {
                return Err(Stop::Reject(format!("{name}:{amount} is above the cap of {name}:{cap}")));
            }
            if let Some(limit) = task.limits.get(name.as_str()).filter(|limit| limit.value > cap.to_f64()) {
                return Err(Stop::Reject(format!("the limit {name}:{} is above the cap of {name}:{cap}", limit.value)));
            }
        }
        Ok(())
    }
}

/// Unlike `Quantities`, this keeps a cap of zero.
fn read_caps(text: &str) -> Result<Vec<(Name, Scalar)>, Invalid> {
    let cap = |resource: Resource| match resource.amount() {
        Amount::Scalar(cap) if resource.role().is_none() => Ok((resource.name().clone(), *cap)),
        _ => Err(Invalid(format!("{}: expected a name and a number", quoted(&resource.to_string())))),
    };
    Resource::parse_list(text, &Role::any())?.into_iter().map(cap).collect()
}

/// An agent may have resources of any name, and `tpus` is as near to `cpus` as `cpu` is, so this cannot be an error.
fn doubt(key: &str, name: &str) -> Option<String> {
    if STANDARD.contains(&name) {
        return None;
    }
    let lower = name.to_ascii_lowercase();
    let meant = nearest(&lower, STANDARD.into_iter()).or(STANDARD.into_iter().find(|own| lower.starts_with(own)));
    let guess = meant.map(|meant| format!(" (did you mean \"{meant}\"?)")).unwrap_or_default();
    Some(format!("{key}: {} is not a standard resource{guess}; only one of exactly this name counts", quoted(name)))
}

impl Hook for Policy {
    fn points(&self) -> Points {
        Points::from_iter([Point::PreMasterLaunchTask, Point::PreAgentLaunchTask])
    }

    fn warnings(&self) -> Vec<String> {
        let caps = self.caps.iter().map(|(name, _)| ("max_resources", name));
        let required = self.required_resources.iter().map(|name| ("required_resources", name));
        caps.chain(required).filter_map(|(key, name)| doubt(key, name.as_str())).collect()
    }

    async fn pre_master_launch_task(&self, _: &Context, task: &mut v1::TaskInfo) -> Verdict {
        self.judge(task)
    }

    async fn pre_agent_launch_task(&self, _: &Context, task: &mut v1::TaskInfo) -> Verdict {
        self.judge(task)
    }
}
