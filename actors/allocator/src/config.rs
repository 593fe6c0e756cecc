//! The allocator's settings.

use std::{collections::BTreeSet, time::Duration};

use mesolith_model::{Name, Quantities};

/// The allocator's settings. Each field is the master's flag of the same name.
#[derive(Clone, Debug)]
pub struct Config {
    /// The shortest time for which declined resources stay away from the framework that declined them.
    pub allocation_interval: Duration,
    /// An offer must meet one of these, unless there are none.
    pub min_allocatable_resources: Vec<Quantities>,
    /// Keeps agents with gpus from frameworks that lack the capability GPU_RESOURCES.
    pub filter_gpu_resources: bool,
    /// Resources that do not count toward a share.
    pub fair_sharing_excluded_resource_names: BTreeSet<Name>,
}
