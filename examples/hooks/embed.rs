//! A `mesolith` binary with a hook of its own: `cargo run --example embed -- hooks try --hooks=deadline`.

use std::process::ExitCode;

use mesolith::hooks::{Context, Hook, Parameters, Point, Points, Registry, Stop, Verdict, v1};

/// Gives each task a longest running time, and vetoes tasks that ask for more.
struct Deadline {
    nanoseconds: i64,
}

impl Deadline {
    fn new(parameters: &Parameters) -> Result<Self, String> {
        let hours = parameters.get("hours").map_or(Some(24), |hours| hours.as_u64()).filter(|hours| *hours <= 10_000);
        Ok(Self { nanoseconds: hours.ok_or("hours: expected a whole number up to 10000")? as i64 * 3_600_000_000_000 })
    }
}

impl Hook for Deadline {
    fn points(&self) -> Points {
        Points::from_iter([Point::PreMasterLaunchTask])
    }

    async fn pre_master_launch_task(&self, _: &Context, task: &mut v1::TaskInfo) -> Verdict {
        let longest = v1::DurationInfo { nanoseconds: self.nanoseconds };
        if task.max_completion_time.get_or_insert(longest).nanoseconds > self.nanoseconds {
            return Err(Stop::Reject("max_completion_time is too long".into()));
        }
        Ok(())
    }
}

fn main() -> ExitCode {
    mesolith::run_helper_if_asked();
    let mut registry = Registry::default();
    registry.register("deadline", Deadline::new);
    mesolith::main_with_hooks(std::env::args_os().collect(), &registry)
}
