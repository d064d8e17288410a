use tikv_jemallocator::Jemalloc;

#[global_allocator]
static ALLOCATOR: poireau::Sampled<Jemalloc> = poireau::Sampled::new(Jemalloc);

include!("service.rs");
