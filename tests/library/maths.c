// Exposes the sampler's inline mathematics to the tests.
#include "../../libpoireau/sampling/exponential.h"
#include "../../libpoireau/sampling/xoshiro.h"

uint64_t next(struct xoshiro *generator) { return xoshiro_next(generator); }
uint64_t mix(uint64_t *counter) { return splitmix_next(counter); }
uint64_t gap(uint64_t random, uint64_t period) { return exponential_gap(random, period); }
uint64_t weight(uint64_t size, uint64_t period) { return exponential_weight(size, period); }
