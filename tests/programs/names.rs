mod store {
    #[inline(never)]
    pub fn hoard() {
        std::mem::forget(vec![1u8; 1_000_000]);
    }
}

fn main() {
    store::hoard();
}
