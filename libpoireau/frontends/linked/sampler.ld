/* Gathers the sampler's code in one stretch, so that a walk can leave out its frames. */
SECTIONS {
    .text : { own_code_start = .; *(.text .text.*) own_code_end = .; }
}
