use poireau::Sampled;
use std::alloc::{GlobalAlloc, Layout, System};
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Blocks of this size are several periods long, so nearly all are samples.
const LARGE: usize = 128 << 20;

struct Counting(AtomicUsize);

unsafe impl GlobalAlloc for Counting {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        self.0.fetch_add(1, Relaxed);
        System.alloc(layout)
    }

    unsafe fn dealloc(&self, block: *mut u8, layout: Layout) {
        self.0.fetch_add(1, Relaxed);
        System.dealloc(block, layout);
    }
}

#[test]
fn each_call_reaches_the_inner_allocator_once() {
    let allocator = Sampled::new(Counting(AtomicUsize::new(0)));
    for size in [64, LARGE].repeat(10) {
        let layout = Layout::from_size_align(size, 64).unwrap();
        unsafe { allocator.dealloc(allocator.alloc(layout), layout) };
    }
    assert_eq!(allocator.inner().0.load(Relaxed), 40);
}

#[test]
fn a_resize_keeps_the_content_even_if_it_fails() {
    let allocator = Sampled::new(System);
    let layout = |size| Layout::from_size_align(size, 8).unwrap();
    unsafe {
        let small = allocator.alloc_zeroed(layout(64));
        small.write(7);
        let large = allocator.realloc(small, layout(64), LARGE);
        assert!(allocator.realloc(large, layout(LARGE), 1 << 62).is_null());
        assert_eq!((large.read(), large.add(63).read()), (7, 0));
        allocator.dealloc(large, layout(LARGE));
    }
}
