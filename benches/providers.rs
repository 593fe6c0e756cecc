//! The benchmark of providers.

fn main() {
    eprintln!("this benchmark is not supported");
    std::process::exit(1);
}
