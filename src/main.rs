//! The `mesolith` binary.

fn main() -> std::process::ExitCode {
    mesolith::run_helper_if_asked();
    mesolith::main(std::env::args_os().collect())
}
