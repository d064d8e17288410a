#include "period.h"

#include "../base/settings.h"

// Shorter, and the samples' records would be more than a few percent of the heap.
#define SHORTEST_AUTO (32 * KIB)
// A child starts with a long period: first samples cost page faults, and most children exit soon.
#define FIRST_IN_CHILD (4 * MIB)
// A collected heap's samples have deeper stacks, and its runtime keeps a record of each too.
#define SHORTEST_COLLECTED (128 * KIB)
// Until they have cost this much they may be closer, to show what a JIT compiler will soon inline.
#define WARM_UP_NANOSECONDS (50ull * 1000 * 1000)
#define LONGEST_RECHECK MIB

enum {
    // The period is at least the heap over this, so each doubling of the heap adds at most this
    // many live samples: under 50,000 for any heap that fits in an address space of 47 bits.
    SAMPLES_PER_DOUBLING = 2048,
    // Samples may take 0.3% of the time that passes. The period is reviewed when an allowance has
    // been spent, or when the time that earns one has gone by.
    REVIEW_NANOSECONDS = 100 * 1000 * 1000,
    ALLOWANCE_NANOSECONDS = REVIEW_NANOSECONDS / 1000 * 3,
    LONGEST_CHARGE = ALLOWANCE_NANOSECONDS / 2, // a longer call was probably preempted
    THINNING_NANOSECONDS = 100,                 // about; timing it would cost as much again
    LARGEST_FALL = 4,                           // in doublings
    COLLECTED_PATIENCE = 10,                    // its samples cost about that many times more
    WHOLE_SHARE = 256,
};

static struct {
    _Atomic uint64_t chosen, now, reviewed;
    _Atomic uint64_t affordable[PERIOD_CLASSES]; // the shortest that fit the budget of time
    _Atomic uint64_t spent[PERIOD_CLASSES];
    _Atomic uint64_t share;
} period;

// A collected heap is reviewed by its own clock, since a runtime may report its costs seldom. Each
// side's share is what it used of the budget lately, up to half, and is kept from the other.
static struct {
    _Atomic uint64_t now, reviewed, spent, ever_spent, share;
} collected = {.now = SHORTEST_AUTO};

void period_choose(uint64_t choice) {
    uint64_t first = choice == PERIOD_AUTO ? SHORTEST_AUTO : smaller(choice, LARGEST_PERIOD);
    for (unsigned class = 0; class < PERIOD_CLASSES; class ++)
        STORE(&period.affordable[class], SHORTEST_AUTO, RELAXED);
    STORE(&period.now, larger(first, 1), RELAXED);
    STORE(&period.chosen, choice, RELAXED);
}

uint64_t period_chosen(void) { return LOAD(&period.chosen, RELAXED); }

uint64_t period_now(void) { return period_of(0); }

uint64_t period_of(unsigned class) {
    uint64_t chosen = period_chosen();
    if (chosen != PERIOD_AUTO)
        return smaller(chosen, LARGEST_PERIOD);
    return larger(LOAD(&period.now, RELAXED), LOAD(&period.affordable[class], RELAXED));
}

void period_begin_child(uint64_t now) {
    uint64_t first = larger(LOAD(&period.affordable[0], RELAXED), FIRST_IN_CHILD);
    STORE(&period.affordable[0], first, RELAXED);
    STORE(&period.now, first, RELAXED);
    STORE(&period.reviewed, now, RELAXED);
    for (unsigned class = 0; class < PERIOD_CLASSES; class ++)
        STORE(&period.spent[class], 0, RELAXED);
}

// With auto, a process that allocates little must still notice soon that the period has fallen.
uint64_t period_recheck_bytes(void) {
    if (period_chosen() != PERIOD_AUTO)
        return LONGEST_RECHECK;
    uint64_t longest = 0;
    for (unsigned class = 0; class < PERIOD_CLASSES; class ++)
        longest = larger(longest, period_of(class));
    return smaller(larger(longest / 32, SHORTEST_AUTO), LONGEST_RECHECK);
}

void period_charge(unsigned class, uint64_t nanoseconds) {
    ADD(&period.spent[class], smaller(nanoseconds, LONGEST_CHARGE), RELAXED);
}

// Only a longer period for the smallest blocks makes these rarer, and none does for a block that
// takes the cold path anyway.
void period_charge_thinning(size_t size) {
    if (size < period_recheck_bytes())
        period_charge(0, THINNING_NANOSECONDS);
}

// Doubling the period halves the cost. It settles where between 40% and all of the budget is used.
static uint64_t refit(uint64_t present, uint64_t spent, uint64_t earned, uint64_t elapsed) {
    // Only double. After a larger step a burst could get no sample at all.
    if (spent > earned)
        present *= 2;
    // Halve at most once for each review interval that passed: undoing a step costs one allowance.
    uint64_t steps = smaller(elapsed / REVIEW_NANOSECONDS, LARGEST_FALL);
    for (uint64_t step = 0; step < steps && 5 * spent < 2 * earned; step++, spent *= 2) {
        present /= 2;
        // A window with few samples says little, unless it was long.
        spent = larger(spent, ALLOWANCE_NANOSECONDS / 16);
    }
    return smaller(larger(present, SHORTEST_AUTO), LARGEST_PERIOD);
}

// Notes one side's share, and returns the time that it has earned.
static uint64_t earn(uint64_t elapsed, uint64_t spent, _Atomic uint64_t *share,
                     const _Atomic uint64_t *others) {
    uint64_t whole = elapsed / (REVIEW_NANOSECONDS / ALLOWANCE_NANOSECONDS);
    STORE(share, smaller(spent * WHOLE_SHARE / larger(whole, 1), WHOLE_SHARE / 2), RELAXED);
    return whole - whole * LOAD(others, RELAXED) / WHOLE_SHARE;
}

static uint64_t fitting_heap(uint64_t live_bytes) {
    return (uint64_t)2 << floor_log2(live_bytes / SAMPLES_PER_DOUBLING | 1);
}

static uint64_t total_spent(void) {
    uint64_t total = 0;
    for (unsigned class = 0; class < PERIOD_CLASSES; class ++)
        total += LOAD(&period.spent[class], RELAXED);
    return total;
}

// Each class may spend what the others left, or an equal share if that is more.
static void refit_classes(uint64_t elapsed) {
    uint64_t total = total_spent(), earned = earn(elapsed, total, &period.share, &collected.share);
    uint64_t share = larger(earned, ALLOWANCE_NANOSECONDS) / PERIOD_CLASSES;
    for (unsigned class = 0; class < PERIOD_CLASSES; class ++) {
        uint64_t spent = EXCHANGE(&period.spent[class], 0, RELAXED);
        uint64_t others = smaller(total - smaller(spent, total), earned);
        uint64_t budget = larger(earned - others, share);
        uint64_t fitting = refit(period_of(class), spent, budget, elapsed);
        STORE(&period.affordable[class], fitting, RELAXED);
    }
}

void period_review(uint64_t now, uint64_t live_bytes) {
    uint64_t reviewed = LOAD(&period.reviewed, RELAXED);
    bool is_due = now >= reviewed + REVIEW_NANOSECONDS || total_spent() >= ALLOWANCE_NANOSECONDS;
    if (is_due && now > reviewed && CAS(&period.reviewed, &reviewed, now, RELAXED))
        refit_classes(now - reviewed);
    uint64_t for_heap = fitting_heap(live_bytes);
    uint64_t fitting =
        smaller(larger(LOAD(&period.affordable[0], RELAXED), for_heap), LARGEST_PERIOD);
    if (fitting != LOAD(&period.now, RELAXED))
        STORE(&period.now, fitting, RELAXED);
}

uint64_t period_review_collected(uint64_t now, uint64_t nanoseconds, uint64_t live_bytes) {
    uint64_t present = LOAD(&collected.now, RELAXED), reviewed = LOAD(&collected.reviewed, RELAXED);
    uint64_t spent = ADD(&collected.spent, nanoseconds, RELAXED) + nanoseconds;
    bool is_due = now >= reviewed + (uint64_t)COLLECTED_PATIENCE * REVIEW_NANOSECONDS ||
                  spent >= (uint64_t)COLLECTED_PATIENCE * ALLOWANCE_NANOSECONDS;
    if (!is_due || now <= reviewed || !CAS(&collected.reviewed, &reviewed, now, RELAXED) ||
        !reviewed)
        return present;
    spent = EXCHANGE(&collected.spent, 0, RELAXED);
    uint64_t earned = earn(now - reviewed, spent, &collected.share, &period.share);
    uint64_t fitting = refit(present, spent, earned, REVIEW_NANOSECONDS);
    bool is_warm = ADD(&collected.ever_spent, spent, RELAXED) > WARM_UP_NANOSECONDS;
    fitting = larger(fitting, larger(fitting_heap(live_bytes), is_warm ? SHORTEST_COLLECTED : 0));
    STORE(&collected.now, fitting, RELAXED);
    return fitting;
}
