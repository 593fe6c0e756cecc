//! Reads the files of a task through the master, so that no agent needs to be reachable.

use base64::{Engine, engine::general_purpose::STANDARD};
use reqwest::StatusCode;
use serde::Deserialize;

use super::{Master, agents::Agent, container::ContainerId, master::Query, tasks::Task};
use crate::client::Fault;

/// How much is read at a time in the search for the last lines.
const STEP: u64 = 64 << 10;

pub struct File<'a> {
    master: &'a Master,
    page: String,
    path: String,
}

#[derive(Deserialize)]
struct Piece {
    offset: u64,
    data: String,
}

impl<'a> File<'a> {
    /// The file with that name in the sandbox of the task, which is that of its executor if it has a custom one.
    pub fn new(master: &'a Master, task: &Task, name: &str) -> Self {
        let executor = task.executor_id.as_ref().unwrap_or(&task.id);
        let run = match task.container() {
            Some(ContainerId { parent: Some(parent), value }) => format!("{}/containers/{value}", parent.value),
            Some(own) => own.value.clone(),
            None => "latest".into(),
        };
        let path = format!("/frameworks/{}/executors/{executor}/runs/{run}/{name}", task.framework_id);
        Self { master, page: Agent::page(&task.agent_id, "files/read"), path }
    }

    pub fn size(&self) -> Result<u64, Fault> {
        self.ask(&[]).map(|piece| piece.offset)
    }

    /// The agent may give fewer bytes than there are. Only an empty answer means the end.
    pub fn read(&self, offset: u64, length: u64) -> Result<Vec<u8>, Fault> {
        let range = [("offset", &*offset.to_string()), ("length", &length.to_string()), ("encoding", "base64")];
        let unreadable = |fault| Fault { status: Some(StatusCode::OK), text: self.master.unreadable("file", fault) };
        STANDARD.decode(self.ask(&range)?.data).map_err(unreadable)
    }

    fn ask(&self, range: Query<'_>) -> Result<Piece, Fault> {
        self.master.get(&self.page, &[&[("path", self.path.as_str())], range].concat())
    }
}

/// Where the last `lines` of a file of that size start. `read` takes an offset and a length.
pub fn start_of_last_lines<E>(size: u64, lines: u64, read: impl Fn(u64, u64) -> Result<Vec<u8>, E>) -> Result<u64, E> {
    let Some(mut skipped) = lines.checked_sub(1) else { return Ok(size) };
    // A newline at the very end starts no line.
    let mut end = size.saturating_sub(1);
    while end > 0 {
        let start = end.saturating_sub(STEP);
        for (index, _) in read(start, end - start)?.iter().enumerate().rev().filter(|(_, byte)| **byte == b'\n') {
            match skipped {
                0 => return Ok(start + index as u64 + 1),
                _ => skipped -= 1,
            }
        }
        end = start;
    }
    Ok(0)
}

#[cfg(test)]
mod tests {
    use proptest::{collection::vec, prelude::*, test_runner::RngSeed};

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Default::default()
        })]

        #[test]
        fn the_last_lines_are_those_that_tail_shows(
            lengths in vec(prop::sample::select(&[0, 0, 1, STEP as usize - 1, STEP as usize][..]), 0..6),
            count in 0..7_usize,
        ) {
            let file = Vec::from_iter(lengths.iter().map(|length| "x".repeat(*length))).join("\n");
            let read = |offset: u64, length: u64| Ok::<_, ()>(file[offset as usize..][..length as usize].into());
            let start = start_of_last_lines(file.len() as u64, count as u64, read).unwrap();
            let expected: usize = file.split_inclusive('\n').rev().take(count).map(str::len).sum();
            prop_assert_eq!(file.len() - start as usize, expected);
        }
    }
}
