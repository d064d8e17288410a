#include "ranges.h"

#include "../base/settings.h"
#include "../base/system.h"
#include "../sampling/exponential.h"
#include "../sampling/period.h"
#include "lifecycle.h"

// Untouched address space costs the host nothing, so its records must stay few.
#define SHORTEST_PERIOD (256 * KIB)

// Bounds our memory while the writer is stopped. Further changes are dropped, and counted.
enum { LONGEST_QUEUE = 1 << 16 };

// A fork may leave the writer behind, so a child never uses its parent's.
struct range_queue {
    uint64_t image;
    _Atomic(struct range *) newest; // NULL: there is no writer. The list ends at NULL or `busy`.
    _Atomic size_t length;
    _Atomic size_t samples;
    struct range_node *tree; // the writer's
};

static struct range busy;

static struct range_queue *present_queue(struct ranges *set) {
    struct range_queue *queue = LOAD(&set->queue, ACQUIRE); // pairs with the CAS below
    if (queue && queue->image == process.image)
        return queue;
    struct range_queue *fresh = system_map_anywhere(sizeof *fresh);
    if (!fresh)
        return NULL;
    fresh->image = process.image;
    if (CAS(&set->queue, &queue, fresh, ACQUIRE_RELEASE))
        return fresh;
    system_unmap(fresh, sizeof *fresh);
    return queue;
}

static struct range *create(struct ranges *set, struct range_queue *queue, bool is_removal) {
    struct range *range = pool_pop(&set->pool, &set->spare);
    if (!range && !(range = pool_add(&set->pool)))
        return NULL;
    range->queue = queue;
    range->is_removal = is_removal;
    if (!is_removal)
        ADD(&queue->samples, 1, RELAXED);
    return range;
}

void ranges_discard(struct ranges *set, struct range *range) {
    if (!range->is_removal)
        SUBTRACT(&range->queue->samples, 1, RELAXED);
    pool_push(&set->spare, &range->link);
}

static bool has_room(struct range_queue *queue) {
    return queue && LOAD(&queue->length, RELAXED) < LONGEST_QUEUE;
}

struct range *ranges_draw(struct ranges *set, size_t size) {
    static _Atomic uint64_t draws;
    if (!size || reentry_depth > 0 || !lifecycle_ready() || !settings.mappings ||
        period_chosen() == PERIOD_DETACHED)
        return NULL;
    uint64_t period = larger(period_of(period_class(size)), SHORTEST_PERIOD);
    uint64_t seed = settings.seed ? settings.seed : process.image;
    uint64_t random = hash_step(hash_step(hash_step(0, ADD(&draws, 1, RELAXED)), seed), 0);
    if (exponential_gap(random, period) > size)
        return NULL;
    struct range_queue *queue = present_queue(set);
    struct range *range = has_room(queue) ? create(set, queue, false) : NULL;
    if (!range) {
        ledger_decline();
        return NULL;
    }
    range->serial = ADD(&set->last_serial, 1, RELAXED) + 1;
    range->sample.size = size;
    range->sample.weight = larger(exponential_weight(size, period), size);
    range->sample.period = period;
    return range;
}

static void keep_piece(struct ranges *set, const struct range *whole, uintptr_t start,
                       uintptr_t end) {
    if (start >= end)
        return;
    struct range *piece = create(set, whole->queue, false);
    if (!piece) {
        ledger_decline();
        return;
    }
    piece->node = (struct range_node){start, end};
    piece->serial = whole->serial;
    piece->sample.address = (char *)start;
    piece->sample.size = end - start;
    piece->sample.weight = (uint128)whole->sample.weight * (end - start) / whole->sample.size;
    piece->sample.period = whole->sample.period;
    ledger_add_piece(&whole->sample, &piece->sample);
    range_tree_insert(&whole->queue->tree, &piece->node);
}

static void apply(struct ranges *set, struct range *change) {
    struct range_node **tree = &change->queue->tree, *node;
    uintptr_t start = change->node.start, end = change->node.end;
    for (uintptr_t at = start;
         at < end && (node = range_tree_find(*tree, at)) && node->start < end;) {
        struct range *old = (struct range *)((char *)node - offsetof(struct range, node));
        at = node->end;
        if (change->is_removal && old->serial > change->serial)
            continue;
        range_tree_remove(tree, node);
        keep_piece(set, old, node->start, start);
        keep_piece(set, old, end, node->end);
        ledger_end_sample(&old->sample);
        ranges_discard(set, old);
    }
    if (change->is_removal)
        ranges_discard(set, change);
    else
        range_tree_insert(tree, &change->node);
}

static void apply_all(struct ranges *set, struct range_queue *queue) {
    SCOPED_REENTRY_GUARD;
    struct range *newest;
    do {
        struct range *oldest = NULL, *next;
        newest = EXCHANGE(&queue->newest, &busy, ACQUIRE); // pairs with ranges_add
        for (; newest && newest != &busy; newest = next) {
            next = newest->next;
            newest->next = oldest;
            oldest = newest;
        }
        for (; oldest; oldest = next) {
            next = oldest->next;
            apply(set, oldest);
            SUBTRACT(&queue->length, 1, RELAXED);
        }
        newest = &busy;
    } while (!CAS(&queue->newest, &newest, NULL, RELEASE)); // pairs with the next writer's EXCHANGE
}

void ranges_add(struct ranges *set, struct range *range, uintptr_t start, uintptr_t end) {
    struct range_queue *queue = range->queue;
    range->node = (struct range_node){start, end};
    ADD(&queue->length, 1, RELAXED);
    struct range *previous = LOAD(&queue->newest, RELAXED);
    do
        range->next = previous;
    while (!CAS(&queue->newest, &previous, range, RELEASE));
    if (!previous)
        apply_all(set, queue);
}

void ranges_remove(struct ranges *set, uintptr_t start, uintptr_t end, uint64_t last_serial) {
    struct range_queue *queue = LOAD(&set->queue, ACQUIRE); // pairs with present_queue
    if (!queue || !LOAD(&queue->samples, RELAXED) || !lifecycle_ready() ||
        queue->image != process.image)
        return;
    struct range *removal = has_room(queue) ? create(set, queue, true) : NULL;
    if (!removal) {
        ledger_count_dropped_update();
        return;
    }
    removal->serial = last_serial;
    ranges_add(set, removal, start, end);
}
