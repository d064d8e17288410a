#include "history.h"

enum {
    BEAT_SHIFT = 7, // areas count time in beats, so that a tick's fits in 64 bits
    BEATS_SHIFT = HISTORY_TICK_SHIFT - BEAT_SHIFT,
    CHILDREN = 4,
    MEAN_BITS = 11,
    HIGH_BITS = 3,
    HIGH_UNIT = 256,
    LOW_PARTS = 255,
};

#define HIGHEST_LEVEL (UINT64_C(4095) << 30)

struct levels {
    uint64_t low, mean, high;
};

// Rounds to the nearest code.
static uint64_t encode(uint64_t value, unsigned bits) {
    if (value >> bits == 0)
        return value;
    unsigned shift = floor_log2(value) - bits;
    uint64_t code = ((uint64_t)shift << bits) + ((value + ((UINT64_C(1) << shift) >> 1)) >> shift);
    return smaller(code, (UINT64_C(32) << bits) - 1);
}

static uint64_t decode(uint64_t code, unsigned bits) {
    uint64_t exponent = code >> bits;
    return exponent ? (code - ((exponent - 1) << bits)) << (exponent - 1) : code;
}

static struct history_cell pack(struct levels levels) {
    uint64_t mean = levels.mean, low = smaller(levels.low, mean);
    return (struct history_cell){
        .mean = (uint16_t)encode(mean, MEAN_BITS),
        .low = (uint8_t)(low == mean ? LOW_PARTS : (low * LOW_PARTS + mean / 2) / mean),
        .high = (uint8_t)encode((larger(levels.high, mean) - mean) / HIGH_UNIT, HIGH_BITS),
    };
}

static struct levels unpack(struct history_cell cell) {
    uint64_t mean = decode(cell.mean, MEAN_BITS);
    return (struct levels){mean * cell.low / LOW_PARTS, mean,
                           mean + decode(cell.high, HIGH_BITS) * HIGH_UNIT};
}

// The cell above `child`, which is number `number` of `ring`. Its later siblings are all `flat`.
static struct levels parent_of(const struct history_cell *ring, uint64_t number,
                               struct levels child, struct levels flat) {
    struct levels parent = {UINT64_MAX, 0, 0};
    for (uint64_t i = 0, n = round_down(number, CHILDREN); i < CHILDREN; i++, n++) {
        struct levels each = n < number ? unpack(ring[n % HISTORY_CELLS]) : flat;
        if (n == number)
            each = child;
        parent.low = smaller(parent.low, each.low);
        parent.mean += each.mean;
        parent.high = larger(parent.high, each.high);
    }
    parent.mean /= CHILDREN;
    return parent;
}

// Completes the ticks from `from` to just before `to`: the first as `first`, the rest at `level`.
static void close_ticks(struct history *history, uint64_t from, uint64_t to, struct levels first,
                        uint64_t level) {
    struct levels flat = {level, level, level};
    struct history_cell flat_cell = pack(flat);
    for (unsigned tier = 0; tier < HISTORY_TIERS && from < to; tier++) {
        struct history_cell *ring = history->cells[tier];
        struct levels parent = parent_of(ring, from, first, flat);
        ring[from % HISTORY_CELLS] = pack(first);
        for (uint64_t back = smaller(to - from - 1, HISTORY_CELLS); back > 0; back--)
            ring[(to - back) % HISTORY_CELLS] = flat_cell;
        first = parent;
        from /= CHILDREN;
        to /= CHILDREN;
    }
}

void history_begin(struct history *history, uint64_t since, uint64_t level) {
    atomic_store_explicit(&history->closing, since, RELAXED);
    atomic_store_explicit(&history->updated, since, RELAXED);
    history_record(history, since, level);
}

void history_record(struct history *history, uint64_t now, uint64_t level) {
    uint64_t then = atomic_load_explicit(&history->updated, RELAXED);
    now = larger(now, then);
    uint64_t held = history->level, beat = then >> BEAT_SHIFT;
    uint64_t from = then >> HISTORY_TICK_SHIFT, to = now >> HISTORY_TICK_SHIFT;
    if (from != to) {
        atomic_store_explicit(&history->closing, now, RELAXED);
        atomic_thread_fence(memory_order_release); // for a reader, who looks at `closing` last
        uint64_t area = history->area + held * (((from + 1) << BEATS_SHIFT) - beat);
        struct levels first = {history->low, area >> BEATS_SHIFT, history->high};
        close_ticks(history, from, to, first, held);
        history->area = 0;
        history->low = history->high = held;
        beat = to << BEATS_SHIFT;
    }
    level = smaller(level, HIGHEST_LEVEL);
    history->area += held * ((now >> BEAT_SHIFT) - beat);
    history->low = smaller(history->low, level);
    history->high = larger(history->high, level);
    history->level = level;
    // For a reader, who looks at `updated` first.
    atomic_store_explicit(&history->updated, now, memory_order_release);
}

void history_count_death(struct history *history, uint64_t lifetime, uint64_t weight) {
    // A clock that stepped back gives a lifetime that has wrapped around.
    uint64_t ticks = (int64_t)lifetime < 0 ? 0 : lifetime >> HISTORY_TICK_SHIFT;
    uint64_t shift = floor_log2(larger(ticks, 2)) - 1;
    uint64_t index = ticks < 2 ? 0 : 2 * shift + (ticks >> shift) - 1;
    _Atomic uint32_t *freed = &history->freed[smaller(index, HISTORY_LIFETIMES - 1)];
    uint64_t units = larger(weight / HISTORY_FREED_UNIT, 1);
    uint32_t seen = LOAD(freed, RELAXED);
    while (!CAS(freed, &seen, (uint32_t)smaller(seen + units, UINT32_MAX), RELAXED)) {
    }
}
