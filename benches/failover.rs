//! The benchmark of failover.

fn main() {
    eprintln!("this benchmark is not supported");
    std::process::exit(1);
}
