//! The figures on tasks and resources that master and agent report alike.

use mesolith_model::{Name, Quantities, TaskCounts};
use mesolith_wire::v1::TaskState::{self, *};

use super::Metrics;

impl Metrics {
    /// Adds a gauge such as `master/tasks_running` for each live state, and a counter for each of `ends`.
    pub fn add_tasks(&mut self, daemon: &str, counts: &TaskCounts, ends: &[TaskState]) {
        let name = |state: TaskState| format!("{daemon}/tasks_{}", state.as_str_name()["TASK_".len()..].to_lowercase());
        for state in [TaskStaging, TaskStarting, TaskRunning, TaskKilling] {
            self.gauge(name(state), counts.get(state) as f64);
        }
        for &state in ends {
            self.counter(name(state), counts.get(state) as f64);
        }
    }

    /// Adds `_total`, `_used` and `_percent` for cpus, gpus, mem and disk. As in Mesos, the last is a fraction of 1.
    /// Nothing is oversubscribed, so the same three are 0 for revocable resources.
    pub fn add_resources(&mut self, daemon: &str, total: &Quantities, used: &Quantities) {
        for name in &Name::STANDARD {
            let (total, used) = (total.get(name).to_f64(), used.get(name).to_f64());
            self.gauge(format!("{daemon}/{name}_total"), total);
            self.gauge(format!("{daemon}/{name}_used"), used);
            self.gauge(format!("{daemon}/{name}_percent"), if total > 0.0 { used / total } else { 0.0 });
            for figure in ["total", "used", "percent"] {
                self.gauge(format!("{daemon}/{name}_revocable_{figure}"), 0.0);
            }
        }
    }
}
