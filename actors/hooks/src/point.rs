//! The places at which hooks run.

use std::{
    fmt::{self, Debug, Display, Formatter},
    str::FromStr,
};

use mesolith_model::Invalid;

use crate::members::unknown;

/// The kind of daemon that runs a chain.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Daemon {
    /// A master.
    Master,
    /// An agent.
    Agent,
}

impl Display for Daemon {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Daemon::Master { "master" } else { "agent" })
    }
}

/// A place at which hooks run.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Point {
    /// The master has a task from an ACCEPT, and has not accounted for it yet.
    PreMasterLaunchTask,
    /// The master has sent a task to its agent.
    PostMasterLaunchTask,
    /// The agent has a task from the master, and has started nothing for it yet.
    PreAgentLaunchTask,
    /// The agent has started a task.
    PostAgentLaunchTask,
    /// The master has lost an agent.
    AgentLost,
    /// The agent is about to start an executor or a command task.
    ExecutorEnvironment,
    /// The agent has filled a sandbox, and has not started the program yet.
    PostFetch,
    /// The agent is about to record and forward a status update.
    TaskStatusLabels,
    /// An executor or a command task has ended on the agent.
    ExecutorRemoved,
    /// The agent starts, and has worked out its resources.
    AgentResources,
    /// The agent starts, and has read its attributes.
    AgentAttributes,
}

impl Point {
    /// Every point.
    pub const ALL: [Point; 11] = [
        Point::PreMasterLaunchTask,
        Point::PostMasterLaunchTask,
        Point::PreAgentLaunchTask,
        Point::PostAgentLaunchTask,
        Point::AgentLost,
        Point::ExecutorEnvironment,
        Point::PostFetch,
        Point::TaskStatusLabels,
        Point::ExecutorRemoved,
        Point::AgentResources,
        Point::AgentAttributes,
    ];

    /// Its name in `--modules` and in requests.
    pub fn name(self) -> &'static str {
        match self {
            Point::PreMasterLaunchTask => "pre_master_launch_task",
            Point::PostMasterLaunchTask => "post_master_launch_task",
            Point::PreAgentLaunchTask => "pre_agent_launch_task",
            Point::PostAgentLaunchTask => "post_agent_launch_task",
            Point::AgentLost => "agent_lost",
            Point::ExecutorEnvironment => "executor_environment",
            Point::PostFetch => "post_fetch",
            Point::TaskStatusLabels => "task_status_labels",
            Point::ExecutorRemoved => "executor_removed",
            Point::AgentResources => "agent_resources",
            Point::AgentAttributes => "agent_attributes",
        }
    }

    /// The daemon that has this point.
    pub fn daemon(self) -> Daemon {
        match self {
            Point::PreMasterLaunchTask | Point::PostMasterLaunchTask | Point::AgentLost => Daemon::Master,
            _ => Daemon::Agent,
        }
    }

    /// Whether it comes only once, when an agent starts.
    pub fn is_at_start(self) -> bool {
        matches!(self, Point::AgentResources | Point::AgentAttributes)
    }

    /// Whether a hook can stop what is about to happen. Elsewhere a veto or a failure is only counted and logged.
    pub fn can_veto(self) -> bool {
        use Point::*;
        !matches!(self, PostMasterLaunchTask | PostAgentLaunchTask | AgentLost | TaskStatusLabels | ExecutorRemoved)
    }
}

impl FromStr for Point {
    type Err = Invalid;

    fn from_str(name: &str) -> Result<Self, Invalid> {
        let found = Point::ALL.into_iter().find(|point| point.name() == name);
        found.ok_or_else(|| Invalid(unknown("point", name, Point::ALL.map(Point::name).into_iter())))
    }
}

impl Display for Point {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(self.name())
    }
}

/// A set of points.
///
/// ```
/// use mesolith_hooks::{Point, Points};
///
/// let points = Points::from_iter([Point::PostFetch]);
/// assert!(points.has(Point::PostFetch) && !points.has(Point::AgentLost));
/// ```
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct Points(u16);

impl Points {
    /// Whether `point` is in the set.
    pub fn has(self, point: Point) -> bool {
        self.0 & (1 << point as u16) != 0
    }

    /// Whether the set has no point.
    pub fn is_empty(self) -> bool {
        self.0 == 0
    }

    /// The points for which `keep` is true.
    #[must_use]
    pub fn filter(self, keep: impl Fn(Point) -> bool) -> Self {
        self.iter().filter(|point| keep(*point)).collect()
    }

    /// The points, in the order of [`Point::ALL`].
    pub fn iter(self) -> impl Iterator<Item = Point> {
        Point::ALL.into_iter().filter(move |point| self.has(*point))
    }
}

impl FromIterator<Point> for Points {
    fn from_iter<I: IntoIterator<Item = Point>>(points: I) -> Self {
        Self(points.into_iter().fold(0, |bits, point| bits | (1 << point as u16)))
    }
}

impl Display for Points {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.write_str(&self.iter().map(Point::name).collect::<Vec<_>>().join(", "))
    }
}

impl Debug for Points {
    fn fmt(&self, f: &mut Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter()).finish()
    }
}
