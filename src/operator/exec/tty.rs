//! The user's terminal, while a command on an agent has it.

use std::io;

use mesolith_wire::v1::{self, tty_info::WindowSize};
use rustix::{
    stdio::{stderr, stdin, stdout},
    termios::{self, OptionalActions, Termios},
};

/// The size of the window, or the usual one where there is none.
pub fn info() -> v1::TtyInfo {
    let mut sizes = [stdout(), stdin(), stderr()].into_iter().filter_map(|stream| termios::tcgetwinsize(stream).ok());
    let (rows, columns) = sizes.find(|size| size.ws_row > 0).map_or((24, 80), |size| (size.ws_row, size.ws_col));
    v1::TtyInfo { window_size: Some(WindowSize { rows: rows.into(), columns: columns.into() }) }
}

/// Lets every key through, Ctrl-C too, until it is dropped.
pub struct Raw(Termios);

impl Raw {
    /// `None` if stdin is no terminal.
    pub fn enter() -> io::Result<Option<Self>> {
        let Ok(before) = termios::tcgetattr(stdin()) else { return Ok(None) };
        // A panic aborts, and drops nothing.
        let (abort, saved) = (std::panic::take_hook(), before.clone());
        std::panic::set_hook(Box::new(move |panic| {
            restore(&saved);
            abort(panic);
        }));
        let mut raw = before.clone();
        raw.make_raw();
        termios::tcsetattr(stdin(), OptionalActions::Now, &raw)?;
        Ok(Some(Self(before)))
    }
}

impl Drop for Raw {
    fn drop(&mut self) {
        restore(&self.0);
    }
}

fn restore(settings: &Termios) {
    // A terminal that has been closed needs nothing.
    let _ = termios::tcsetattr(stdin(), OptionalActions::Now, settings);
}
