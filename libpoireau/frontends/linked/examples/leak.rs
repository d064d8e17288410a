//! Leaks among churn of the same size, and then aborts. With POIREAU_LEDGER_DIR set, it leaves a
//! ledger for `poireau report`.

use std::alloc::System;

#[global_allocator]
static ALLOCATOR: poireau::Sampled<System> = poireau::Sampled::new(System);

fn forget() {
    vec![0u8; 4096].leak();
}

fn forget_grown() {
    let mut bytes = vec![1u8; 2048];
    bytes.reserve_exact(2048);
    bytes.leak();
}

fn main() {
    for _ in 0..1000 {
        drop(vec![1u8; 4096]);
        forget();
        forget_grown();
    }
    std::process::abort();
}
