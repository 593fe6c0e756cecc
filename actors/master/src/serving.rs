//! The settings of the master's routes.

/// What the routes need beside the state.
#[derive(Clone, Debug)]
pub struct Serving {
    /// `--max_operator_event_stream_subscribers`.
    pub max_subscribers: usize,
    /// `--publish_per_framework_metrics`.
    pub per_framework_metrics: bool,
    /// `--rate_limits`.
    pub rate_limits: crate::RateLimits,
}

impl Default for Serving {
    fn default() -> Self {
        Self { max_subscribers: 1000, per_framework_metrics: true, rate_limits: Default::default() }
    }
}
