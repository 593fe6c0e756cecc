//! Signals containers: through their cgroups if they have any, and otherwise by a walk of `/proc`.
#![allow(unsafe_code)]

use rustix::process::Signal;

use super::{Keeper, procfs::Process};
use crate::protocol::{Report, Run};

impl Keeper {
    /// Signals all processes of a container, or cancels its launch.
    pub(super) fn signal(&mut self, container: &str, signal: Signal) {
        let Some((id, run)) = self.containers.get_key_value(container) else { return self.cancel(container) };
        // As the first process of a pid namespace, a holder would not notice any other.
        let signal = if run.is_hollow { Signal::KILL } else { signal };
        match &run.cgroups {
            _ if !run.has_process() => {
                self.containers.remove_entry(container).into_iter().for_each(|(id, run)| self.end_own(id, run, 0));
            }
            _ if run.stands_in && signal == Signal::KILL => signal_main(run, Signal::USR1),
            Some(cgroups) if signal == Signal::KILL => {
                // A process of root can leave its cgroups.
                signal_main(run, signal);
                cgroups.kill();
            }
            Some(cgroups) => cgroups.signal(signal),
            None => self.tree.request(id.clone(), signal),
        }
    }

    pub(super) fn kill_all(&mut self, is_chosen: impl Fn(&Run) -> bool) {
        let chosen: Vec<_> =
            self.containers.iter().filter(|(_, run)| is_chosen(run)).map(|(id, _)| id.clone()).collect();
        chosen.iter().for_each(|id| self.signal(id, Signal::KILL));
    }

    pub(super) fn signal_main(&mut self, container: &str, number: i32) {
        // SAFETY: a real-time signal from this range is none that libc reserves, and it goes to another program.
        let real_time = (libc::SIGRTMIN()..=libc::SIGRTMAX())
            .contains(&number)
            .then(|| unsafe { Signal::from_raw_unchecked(number) });
        match (self.containers.get(container), Signal::from_named_raw(number).or(real_time)) {
            (_, None) => self.channel.send(Report::Warning(format!("{number} is no signal to send to {container}"))),
            (Some(run), Some(signal)) if !run.is_hollow => signal_main(run, signal),
            (_, Some(signal)) => self.signal(container, signal),
        }
    }
}

fn signal_main(run: &Run, signal: Signal) {
    Process::read(run.process.pid).filter(|main| main.is(run.process)).inspect(|main| main.signal(signal));
}
