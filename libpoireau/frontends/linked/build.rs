//! Builds the sampler with make.sh, which holds the compiler's flags.

use std::{env, path::Path, process::Command};

fn main() {
    let variable = |name: &str| {
        println!("cargo:rerun-if-env-changed={name}");
        env::var(name).ok()
    };
    let root = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../..");
    let (out, target) = (env::var("OUT_DIR").unwrap(), env::var("TARGET").unwrap());
    // The archive suits both C libraries, so only another processor needs another compiler.
    let compiler = variable(&format!("CC_{}", target.replace('-', "_")))
        .or_else(|| variable("TARGET_CC"))
        .or_else(|| variable("CC"))
        .unwrap_or_else(|| "cc".into());
    let built = Command::new("bash")
        .arg(root.join("make.sh"))
        .arg("archive")
        .env("CC", &compiler)
        .current_dir(&out)
        .status();
    assert!(
        built.map_or(false, |status| status.success()),
        "The sampler could not be built for {target}. It needs bash, binutils and `{compiler}`."
    );
    for source in ["make.sh", "libpoireau"] {
        println!("cargo:rerun-if-changed={}", root.join(source).display());
    }
    println!("cargo:rustc-link-search=native={out}");
    println!("cargo:rustc-link-lib=static=poireau");
}
