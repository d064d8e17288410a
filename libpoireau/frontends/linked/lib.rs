//! Lets Poireau, a sampling heap profiler, see into any global allocator.
//!
//! ```
//! use std::alloc::System; // or MiMalloc, or Jemalloc
//!
//! #[global_allocator]
//! static ALLOCATOR: poireau::Sampled<System> = poireau::Sampled::new(System);
//! # fn main() { assert_eq!(vec![1u8; 4096].len(), 4096); }
//! ```
//!
//! Then `poireau PID` says what is growing. The unsampled paths repeat those of `poireau.h`.

#![no_std]

use core::alloc::{GlobalAlloc, Layout};
use core::mem::MaybeUninit;
use core::ptr::null_mut;
use core::sync::atomic::{AtomicU8, Ordering::Relaxed};

type Call = MaybeUninit<[usize; 4]>;

extern "C" {
    static poireau_filter: [AtomicU8; 1 << 18];
    static poireau_threshold: AtomicU8;
    fn poireau_freeing(block: *mut u8);
    fn poireau_begin_call(call: *mut Call, old: *mut u8);
    fn poireau_end_call(call: *mut Call, result: *mut u8, size: usize);
}

/// Counts the bytes, unless they reach this thread's next sample.
#[cfg(target_arch = "x86_64")]
#[inline(always)]
fn skips(size: usize) -> bool {
    use core::arch::asm;
    let (place, left): (usize, usize);
    // SAFETY: both touch only this thread's countdown. Stable Rust cannot name it any other way.
    unsafe {
        asm!(
            "mov {place}, qword ptr [rip + poireau_countdown@GOTTPOFF]",
            "mov {left}, qword ptr fs:[{place}]",
            place = out(reg) place,
            left = out(reg) left,
            options(nostack, preserves_flags, readonly),
        );
        if left <= size {
            return false;
        }
        asm!(
            "mov qword ptr fs:[{}], {}",
            in(reg) place,
            in(reg) left - size,
            options(nostack, preserves_flags),
        );
    }
    true
}

/// Elsewhere the archive does the counting.
#[cfg(not(target_arch = "x86_64"))]
fn skips(_size: usize) -> bool {
    false
}

#[inline(always)]
fn may_be_sample(block: *mut u8) -> bool {
    let hash = (block as usize as u32).wrapping_mul(1025) >> 14;
    // SAFETY: the archive defines both as atomic bytes.
    unsafe { poireau_filter[hash as usize].load(Relaxed) >= poireau_threshold.load(Relaxed) }
}

#[cold]
#[inline(never)]
unsafe fn reported(old: *mut u8, size: usize, allocate: impl FnOnce() -> *mut u8) -> *mut u8 {
    let mut call = Call::uninit();
    poireau_begin_call(&mut call, old);
    let block = allocate();
    poireau_end_call(&mut call, block, size);
    block
}

/// An allocator whose blocks are sampled. Every block still comes from the inner one.
#[derive(Debug, Default)]
pub struct Sampled<A>(A);

impl<A> Sampled<A> {
    /// Wraps `inner`.
    pub const fn new(inner: A) -> Self {
        Self(inner)
    }

    /// The allocator that was wrapped.
    pub const fn inner(&self) -> &A {
        &self.0
    }
}

impl<A: GlobalAlloc> Sampled<A> {
    #[cold]
    #[inline(never)]
    unsafe fn dealloc_reported(&self, block: *mut u8, layout: Layout) {
        poireau_freeing(block);
        self.0.dealloc(block, layout);
    }
}

// SAFETY: each call goes once to the inner allocator, unchanged. The sampler touches no block.
unsafe impl<A: GlobalAlloc> GlobalAlloc for Sampled<A> {
    #[inline]
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        if skips(layout.size()) {
            return self.0.alloc(layout);
        }
        reported(null_mut(), layout.size(), move || self.0.alloc(layout))
    }

    #[inline]
    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        if skips(layout.size()) {
            return self.0.alloc_zeroed(layout);
        }
        reported(null_mut(), layout.size(), move || {
            self.0.alloc_zeroed(layout)
        })
    }

    #[inline]
    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        if may_be_sample(block) {
            return self.dealloc_reported(block, layout);
        }
        self.0.dealloc(block, layout);
    }

    #[inline]
    unsafe fn realloc(&self, old: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        if !may_be_sample(old) && skips(size) {
            return self.0.realloc(old, layout, size);
        }
        reported(old, size, move || self.0.realloc(old, layout, size))
    }
}
