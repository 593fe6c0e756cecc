//! Has the linker shrink a release binary, where this machine can. Nearly all of an idle daemon's memory is its code.

use std::{env, fs, path::PathBuf, process::Command};

/// Folding identical functions needs lld, gold or mold. Packed relocations need glibc 2.36 or musl 1.2.4.
const OPTIONS: [&str; 2] = ["-Wl,--icf=all", "-Wl,-z,pack-relative-relocs"];

fn main() {
    println!("cargo::rerun-if-changed=src/build.rs");
    // Only a program for this machine can be tried out.
    if env::var("PROFILE").as_deref() == Ok("release") && env::var("HOST") == env::var("TARGET") {
        for option in OPTIONS.into_iter().filter(|option| works(option) == Some(true)) {
            println!("cargo::rustc-link-arg-bins={option}");
        }
    }
}

/// Whether a program that is linked with `option` runs.
fn works(option: &str) -> Option<bool> {
    let program = PathBuf::from(env::var_os("OUT_DIR")?).join("probe");
    let source = program.with_extension("rs");
    fs::write(&source, "fn main() {}").ok()?;
    let mut rustc = Command::new(env::var_os("RUSTC")?);
    rustc.args(env::var("CARGO_ENCODED_RUSTFLAGS").ok()?.split('\x1f').filter(|flag| !flag.is_empty()));
    rustc.args(env::var("RUSTC_LINKER").map(|linker| format!("-Clinker={linker}")));
    rustc.arg(format!("-Clink-arg={option}")).arg(&source).arg("-o").arg(&program);
    Some(rustc.output().ok()?.status.success() && Command::new(program).status().ok()?.success())
}
