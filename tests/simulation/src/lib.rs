//! The real states of master, allocator, agents, hook managers and provider managers, on a virtual clock.
//!
//! A seed decides everything else: what frameworks, executors, providers and an operator do, in which order messages
//! arrive and writes are committed, and what crashes or is cut when. The [`oracle`] judges each step. Then the faults
//! stop, and [`agreement`] says what must come of that.
//!
//! `MESOLITH_SEEDS=0..100000` chooses other seeds than the first 200, and `MESOLITH_SEEDS=17` replays one with a trace.

#![cfg(test)]

mod agreement;
mod env;
mod faults;
mod hooks;
mod host;
mod leader;
mod network;
mod operator;
mod oracle;
mod registry;
mod scheduler;
mod seeds;
mod settings;
mod world;
