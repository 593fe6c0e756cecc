//! Fits tasks into offers.

use mesolith_model::{Name, Scalar};

use crate::{Quantities, v1};

/// Tasks to launch on offers of one agent, for [`SchedulerDriver::launch`](crate::SchedulerDriver::launch).
///
/// It hands out amounts such as cpus and mem, reserved ones first. It leaves alone ports, volumes, special disks and
/// revocable resources: add those to a task's `resources` from the offer.
///
/// ```
/// # fn fill(offer: mesolith_driver::v1::Offer) -> Result<(), mesolith_driver::Error> {
/// use mesolith_driver::{Plan, shell};
///
/// let (mut plan, needs) = (Plan::new(&offer), "cpus:1;mem:512".parse()?);
/// while let Some(task) = plan.add_task(&format!("task-{}", plan.tasks().len()), &needs) {
///     task.command = Some(shell("sleep 10"));
/// }
/// # Ok(())
/// # }
/// ```
#[derive(Clone, Debug)]
pub struct Plan {
    agent_id: v1::AgentId,
    allocation: Option<v1::resource::AllocationInfo>,
    offer_ids: Vec<v1::OfferId>,
    /// Each kind as the master wrote it, less its amount, and what is left of it. Reserved kinds come first.
    stock: Vec<(v1::Resource, Scalar)>,
    tasks: Vec<v1::TaskInfo>,
}

impl Plan {
    /// A plan with the resources of one offer, and no task yet.
    pub fn new(offer: &v1::Offer) -> Self {
        let (agent_id, allocation) = (offer.agent_id.clone(), offer.allocation_info.clone());
        let mut plan = Self { agent_id, allocation, offer_ids: Vec::new(), stock: Vec::new(), tasks: Vec::new() };
        plan.merge(offer);
        plan
    }

    /// Adds another offer. Returns false, and changes nothing, if it is from another agent, is for another role, or
    /// is here already.
    pub fn merge(&mut self, offer: &v1::Offer) -> bool {
        let belongs = offer.agent_id == self.agent_id && offer.allocation_info == self.allocation;
        if !belongs || self.offer_ids.contains(&offer.id) {
            return false;
        }
        self.offer_ids.push(offer.id.clone());
        for (kind, amount) in offer.resources.iter().filter_map(divisible) {
            match self.stock.iter_mut().find(|(own, _)| *own == kind) {
                Some((_, left)) => *left += amount,
                None => self.stock.push((kind, amount)),
            }
        }
        self.stock.sort_by_key(|(kind, _)| kind.reservations.is_empty() && kind.role() == "*");
        true
    }

    /// Adds a task with that id and name if `needs` are left. Give it a `command` or an `executor`.
    pub fn add_task(&mut self, id: &str, needs: &Quantities) -> Option<&mut v1::TaskInfo> {
        let resources = self.take(needs)?;
        let (task_id, agent_id) = (v1::TaskId { value: id.into() }, self.agent_id.clone());
        self.tasks.push(v1::TaskInfo { name: id.into(), task_id, agent_id, resources, ..Default::default() });
        self.tasks.last_mut()
    }

    /// Sets `needs` aside if they are left, as for an executor.
    pub fn take(&mut self, needs: &Quantities) -> Option<Vec<v1::Resource>> {
        if needs.iter().any(|(name, amount)| self.left_of(name) < amount) {
            return None;
        }
        let mut taken = Vec::new();
        for (name, mut wanted) in needs.iter() {
            for (kind, left) in self.stock.iter_mut().filter(|(kind, _)| kind.name == name.as_str()) {
                let part = wanted.min(*left);
                if !part.is_zero() {
                    (wanted, *left) = (wanted.saturating_sub(part), left.saturating_sub(part));
                    taken.push(v1::Resource {
                        scalar: Some(v1::value::Scalar { value: part.to_f64() }),
                        ..kind.clone()
                    });
                }
            }
        }
        Some(taken)
    }

    /// How much is left of one resource, such as `cpus`.
    pub fn left(&self, name: &str) -> f64 {
        Name::parse(name).map_or(0.0, |name| self.left_of(&name).to_f64())
    }

    /// The tasks so far.
    pub fn tasks(&self) -> &[v1::TaskInfo] {
        &self.tasks
    }

    pub(super) fn into_parts(self) -> (Vec<v1::OfferId>, Vec<v1::TaskInfo>) {
        (self.offer_ids, self.tasks)
    }

    fn left_of(&self, name: &Name) -> Scalar {
        self.stock.iter().filter(|(kind, _)| kind.name == name.as_str()).map(|(_, left)| *left).sum()
    }
}

fn divisible(resource: &v1::Resource) -> Option<(v1::Resource, Scalar)> {
    let amount = Scalar::new(resource.scalar.as_ref()?.value).ok()?;
    let is_plain = resource.disk.is_none() && resource.revocable.is_none() && resource.shared.is_none();
    is_plain.then(|| (v1::Resource { scalar: None, ..resource.clone() }, amount))
}

/// A command that `/bin/sh` runs.
pub fn shell(script: impl Into<String>) -> v1::CommandInfo {
    v1::CommandInfo { shell: Some(true), value: Some(script.into()), ..Default::default() }
}

/// A command without a shell. The first word is the program, which is looked up in `PATH` if it has no slash.
///
/// ```
/// assert_eq!(mesolith_driver::argv(["echo", "$HOME"]).value(), "echo");
/// ```
pub fn argv(words: impl IntoIterator<Item = impl Into<String>>) -> v1::CommandInfo {
    let arguments: Vec<String> = words.into_iter().map(Into::into).collect();
    v1::CommandInfo { shell: Some(false), value: arguments.first().cloned(), arguments, ..Default::default() }
}

#[cfg(test)]
mod tests {
    use mesolith_model::{Format, Resources, Role};
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    fn offer(id: &str, resources: &str, format: Format) -> v1::Offer {
        let resources = resources.parse::<Resources>().unwrap().to_wire(format, Some(&Role::parse("web").unwrap()));
        v1::Offer { id: v1::OfferId { value: id.into() }, resources, ..Default::default() }
    }

    #[test]
    fn reserved_resources_go_first_in_the_format_that_they_came_in() {
        for format in [Format::Legacy, Format::Refined] {
            let mut plan = Plan::new(&offer("1", "cpus:2;cpus(web):0.5;mem:64;ports:[1-2]", format));
            let task = plan.add_task("a", &"cpus:0.75;mem:32".parse().unwrap()).unwrap();
            let expected = offer("", "cpus:0.25;cpus(web):0.5;mem:32", format).resources;
            assert!(task.resources.len() == 3 && expected.iter().all(|part| task.resources.contains(part)));
            assert_eq!((plan.left("cpus"), plan.left("gpus")), (1.75, 0.0));
        }
    }

    #[test]
    fn only_another_offer_of_the_same_agent_and_role_merges() {
        let first = offer("1", "cpus:1", Format::Refined);
        let second = offer("2", "cpus:1", Format::Refined);
        let mut plan = Plan::new(&first);
        assert!(!plan.merge(&first));
        assert!(!plan.merge(&v1::Offer { agent_id: v1::AgentId { value: "other".into() }, ..second.clone() }));
        assert!(!plan.merge(&v1::Offer { allocation_info: Some(Default::default()), ..second.clone() }));
        assert!(plan.add_task("a", &"cpus:2".parse().unwrap()).is_none());
        assert!(plan.merge(&second));
        assert_eq!(plan.add_task("a", &"cpus:2".parse().unwrap()).unwrap().resources.len(), 1);
    }

    #[test]
    fn revocable_resources_are_left_alone() {
        let mut revocable = offer("1", "cpus:1", Format::Refined);
        revocable.resources[0].revocable = Some(Default::default());
        assert_eq!(Plan::new(&revocable).left("cpus"), 0.0);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn exactly_as_many_tasks_fit_as_the_sum_allows(parts in vec((1..40_u32, 1..40_u32), 1..4), need in 1..20_u32) {
            let tenths = |count: u32| f64::from(count) / 10.0;
            let text = |&(free, reserved): &(u32, u32)| format!("cpus:{};cpus(web):{}", tenths(free), tenths(reserved));
            let numbered = |(id, part): (u8, _)| offer(&id.to_string(), &text(part), Format::Refined);
            let offers: Vec<_> = (0..).zip(&parts).map(numbered).collect();
            let mut plan = Plan::new(&offers[0]);
            prop_assert!(offers[1..].iter().all(|offer| plan.merge(offer)));
            while plan.add_task("a", &format!("cpus:{}", tenths(need)).parse().unwrap()).is_some() {}
            let total: u32 = parts.iter().map(|(free, reserved)| free + reserved).sum();
            prop_assert_eq!(plan.tasks().len() as u32, total / need);
            let offered: Vec<_> = offers.into_iter().flat_map(|offer| offer.resources).collect();
            let used: Vec<_> = plan.tasks().iter().flat_map(|task| task.resources.clone()).collect();
            prop_assert!(Resources::from_wire(&offered).unwrap().contains(&Resources::from_wire(&used).unwrap()));
        }
    }
}
