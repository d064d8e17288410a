use mimalloc::MiMalloc;

#[global_allocator]
static ALLOCATOR: poireau::Sampled<MiMalloc> = poireau::Sampled::new(MiMalloc);

include!("service.rs");
