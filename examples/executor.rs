//! An executor that counts the words in each task's data, and exports statistics.
//!
//!     cargo build --bins --examples
//!     target/debug/mesolith run --local --executor target/debug/examples/executor -- one two three

use mesolith_driver::{Error, Executor, ExecutorDriver, TaskInfo, TaskState, json};

#[derive(Default)]
struct WordCounter {
    tasks: usize,
    words: usize,
}

impl Executor for WordCounter {
    fn launch_task(&mut self, driver: &ExecutorDriver, task: TaskInfo) {
        driver.send_status_update(&task.task_id, TaskState::TaskRunning, "");
        let words = String::from_utf8_lossy(task.data()).split_whitespace().count();
        println!("{} has {words} words", task.task_id.value);
        self.tasks += 1;
        self.words += words;
        driver.export(&json!({"tasks": self.tasks, "words": self.words}));
        driver.send_status_update(&task.task_id, TaskState::TaskFinished, &format!("{words} words"));
    }
}

fn main() -> Result<(), Error> {
    ExecutorDriver::from_env()?.run(WordCounter::default())
}
