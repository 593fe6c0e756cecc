//! Starts a process without copying the keeper's memory, as `vfork` does.
//!
//! One that has more to do than a few system calls, or is to be born in a cgroup, gets a copy after all.
#![allow(unsafe_code)]

use std::{
    convert::Infallible,
    ffi::{CStr, CString, c_char, c_int, c_void},
    fs::File,
    io,
    mem::MaybeUninit,
    ptr,
};

use rustix::{
    fs::{FileType, Mode},
    io::Errno,
    process::{self, Pid, WaitOptions},
    stdio,
};

use super::fork::fork;
use crate::{
    isolation::{cgroups::Entrance, enclosure::Enclosure},
    protocol::Failure,
    sandbox::{self, Output},
    users::Credentials,
};

const STACK_SIZE: usize = 64 * 1024;

/// All that a new process needs, prepared so that it has only system calls to make.
pub struct Plan<'a> {
    /// Paths of the program, to try in order.
    pub candidates: &'a [CString],
    pub argv: &'a [CString],
    pub environment: &'a [CString],
    pub directory: &'a CStr,
    pub credentials: Option<Credentials>,
    pub setting: Setting<'a>,
}

/// The surroundings of a new process.
#[derive(Clone, Copy)]
pub struct Setting<'a> {
    /// `None` leaves it the keeper's `/dev/null`.
    pub stdin: Option<&'a File>,
    pub output: &'a Output,
    pub cgroups: Option<&'a Entrance>,
    pub enclosure: Option<&'a Enclosure<'a>>,
}

impl<'a> Setting<'a> {
    pub fn plain(output: &'a Output) -> Self {
        Self { stdin: output.input.as_ref(), output, cgroups: None, enclosure: None }
    }
}

/// What a process was doing when it failed to start.
#[derive(Clone, Copy)]
pub enum Step {
    Process,
    Cgroups,
    User,
    Directory,
    Exec,
    /// The candidate with this index exists, but what it needs to run does not.
    Interpreter(usize),
}

pub struct Spawner {
    stack: Box<[MaybeUninit<u128>]>,
    /// The agent's umask, if it differs from the keeper's.
    umask: Option<Mode>,
}

struct Child<'a> {
    plan: &'a Plan<'a>,
    argv: Vec<*const c_char>,
    environment: Vec<*const c_char>,
    umask: Option<Mode>,
    failure: Option<(Step, Errno)>,
}

impl Spawner {
    pub fn new(agent_umask: Mode) -> Self {
        let umask = Some(agent_umask).filter(|umask| umask.bits() != sandbox::UMASK);
        Self { stack: Box::new_uninit_slice(STACK_SIZE / size_of::<u128>()), umask }
    }

    /// Returns the pid once the program runs. A process that fails to start is reaped here.
    pub fn spawn(&mut self, plan: &Plan, explain: impl Fn((Step, Errno)) -> Failure) -> Result<i32, Failure> {
        let pointers = |strings: &[CString]| strings.iter().map(|text| text.as_ptr()).chain([ptr::null()]).collect();
        let (argv, environment) = (pointers(plan.argv), pointers(plan.environment));
        let mut child = Child { plan, argv, environment, umask: self.umask, failure: None };
        match plan.setting {
            Setting { cgroups: Some(Entrance::Birth(cgroup)), .. } => {
                fork(Some(cgroup), || child.become_enclosed(explain))
            }
            Setting { enclosure: Some(_), .. } => fork(None, || child.become_enclosed(explain)),
            _ => self.share_memory(&mut child).map_err(explain),
        }
    }

    fn share_memory(&mut self, child: &mut Child) -> Result<i32, (Step, Errno)> {
        let top = self.stack.as_mut_ptr_range().end.cast();
        let flags = libc::CLONE_VM | libc::CLONE_VFORK | libc::SIGCHLD;
        // SAFETY: the keeper's only thread is suspended until the child has called exec or exited, so the child has
        // `child` and the aligned stack to itself. It does not allocate or unwind, and no signal has a handler.
        let pid = unsafe { libc::clone(enter, top, flags, ptr::from_mut(child).cast()) };
        if pid < 0 {
            return Err((Step::Process, last_errno()));
        }
        let Some(failure) = child.failure else { return Ok(pid) };
        let _ = process::waitpid(Pid::from_raw(pid), WaitOptions::empty());
        Err(failure)
    }
}

extern "C" fn enter(child: *mut c_void) -> c_int {
    // SAFETY: this is the pointer that `share_memory` passed, which is suspended.
    let child = unsafe { &mut *child.cast::<Child>() };
    let Err(failure) = child.become_program();
    child.failure = Some(failure);
    127
}

impl Child<'_> {
    fn become_program(&self) -> Result<Infallible, (Step, Errno)> {
        self.leave_keeper()?;
        self.switch_user()?;
        self.run()
    }

    /// The same in a process that has its own memory.
    fn become_enclosed(&self, explain: impl Fn((Step, Errno)) -> Failure) -> Result<(), Failure> {
        let enclosure = self.plan.setting.enclosure;
        self.leave_keeper().map_err(&explain)?;
        enclosure.map_or(Ok(()), Enclosure::enter).map_err(Failure::isolation)?;
        self.switch_user().map_err(&explain)?;
        enclosure.map_or(Ok(()), Enclosure::seal).map_err(Failure::isolation)?;
        self.run().map(drop).map_err(explain)
    }

    fn leave_keeper(&self) -> Result<(), (Step, Errno)> {
        if let Some(Entrance::Tasks(files)) = self.plan.setting.cgroups {
            files
                .iter()
                .try_for_each(|file| rustix::io::write(file, b"0").map(drop))
                .map_err(|errno| (Step::Cgroups, errno))?;
        }
        self.detach().map_err(|errno| (Step::Process, errno))
    }

    fn switch_user(&self) -> Result<(), (Step, Errno)> {
        self.plan.credentials.as_ref().map_or(Ok(()), Credentials::assume).map_err(|errno| (Step::User, errno))
    }

    fn run(&self) -> Result<Infallible, (Step, Errno)> {
        // By its whole path and as the user: a program that cannot reach its own sandbox would fail obscurely.
        process::chdir(self.plan.directory).map_err(|errno| (Step::Directory, errno))?;
        // SAFETY: zeros are the empty set, and the pointer is to a local.
        unsafe {
            let none: libc::sigset_t = std::mem::zeroed();
            libc::sigprocmask(libc::SIG_SETMASK, &raw const none, ptr::null_mut());
        }
        Err(self.exec())
    }

    fn detach(&self) -> Result<(), Errno> {
        process::setsid()?;
        self.umask.map(process::umask);
        let Setting { stdin, output, .. } = self.plan.setting;
        if output.is_terminal {
            process::ioctl_tiocsctty(&output.stdout)?;
        }
        stdin.map(stdio::dup2_stdin).transpose()?;
        stdio::dup2_stdout(&output.stdout)?;
        stdio::dup2_stderr(&output.stderr)
    }

    /// Returns the most telling failure, if no candidate runs.
    fn exec(&self) -> (Step, Errno) {
        let mut failure = (Step::Exec, Errno::NOENT);
        for path in self.plan.candidates {
            // SAFETY: the path is a C string, and both lists are of C strings and end in a null pointer.
            unsafe { libc::execve(path.as_ptr(), self.argv.as_ptr(), self.environment.as_ptr()) };
            match last_errno() {
                Errno::NOENT | Errno::NOTDIR => {}
                Errno::ACCESS => failure.1 = Errno::ACCESS,
                other => return (Step::Exec, other),
            }
        }
        let is_file = |path: &CString| {
            rustix::fs::stat(path.as_c_str()).is_ok_and(|stat| FileType::from_raw_mode(stat.st_mode).is_file())
        };
        match self.plan.candidates.iter().position(is_file) {
            Some(index) if failure.1 == Errno::NOENT => (Step::Interpreter(index), Errno::NOENT),
            _ => failure,
        }
    }
}

fn last_errno() -> Errno {
    Errno::from_io_error(&io::Error::last_os_error()).unwrap_or(Errno::IO)
}
