#include "heap.h"

#include "names.h"

#define LONGEST_PERIOD (1 * GIB)
#define COST_OF_A_SAMPLE (MILLISECOND / 100) // inside V8, where it cannot be timed
// How many times its own cost must pass after a reading, before one at a minor or a full
// collection.
enum { REST_BEFORE_MINOR = 2000, REST_BEFORE_FULL = 500 };
enum { LONGEST_TEXT = 1024 };

struct place {
    uint32_t id;
    const struct profile_node *node;
    size_t caller; // an index; the root's is 0
};

// The profile's tree, flat, and an index to it by the nodes' ids.
struct tree {
    struct place *places, *by_id;
    size_t count;
};

struct birth {
    struct heap_birth common;
    void *environment;
    const struct tree *tree;
    const struct place *place;
};

#define ORDER(a, b) (((a) > (b)) - ((a) < (b)))

static int by_node_id(const void *a, const void *b) {
    return ORDER(((const struct place *)a)->id, ((const struct place *)b)->id);
}

static int by_sample_id(const void *a, const void *b) {
    return ORDER(((const struct profile_sample *)a)->id, ((const struct profile_sample *)b)->id);
}

static int by_tracked_id(const void *a, const void *b) {
    return ORDER(((const struct tracked *)a)->id, ((const struct tracked *)b)->id);
}

static bool flatten(struct tree *tree, const struct profile_node *root) {
    size_t room = 0;
    struct place next = {root->id, root, 0};
    for (size_t caller = 0, child = 0;;) {
        if (tree->count == room) {
            struct place *more = realloc(tree->places, (room = 2 * room + 256) * sizeof *more);
            if (!more)
                return false;
            tree->places = more;
        }
        tree->places[tree->count++] = next;
        const struct vector *children = NULL;
        for (; caller < tree->count; caller++, child = 0) {
            children = &tree->places[caller].node->children;
            if (children->start + child * sizeof(void *) < children->end)
                break;
        }
        if (caller == tree->count)
            break;
        const struct profile_node *node = ((void **)children->start)[child++];
        next = (struct place){node->id, node, caller};
    }
    if (!(tree->by_id = malloc(tree->count * sizeof *tree->by_id)))
        return false;
    memcpy(tree->by_id, tree->places, tree->count * sizeof *tree->by_id);
    qsort(tree->by_id, tree->count, sizeof *tree->by_id, by_node_id);
    return true;
}

static void add_frames(const struct given_stack *stack, struct runtime_walk *walk) {
    const struct birth *birth = (const struct birth *)stack;
    const struct place *places = birth->tree->places, *place = birth->place;
    for (; place->node != places[0].node; place = &places[place->caller]) {
        const struct profile_node *node = place->node;
        char name[LONGEST_TEXT], script[LONGEST_TEXT];
        *name = *script = 0;
        napi_get_value_string_utf8(birth->environment, node->name, name, sizeof name, NULL);
        napi_get_value_string_utf8(birth->environment, node->script_name, script, sizeof script, 0);
        struct language_frame frame = names_frame(name, script, node->line);
        if (!walk->add(walk, &frame))
            return;
    }
}

// A sample's time is known only to lie between two marks. Those between are spread evenly.
static struct heap_birth birth_of(const struct profile_sample *sample, const struct mark *after) {
    const struct mark *before = after - 1;
    uint64_t step = (after->time - before->time) / (after->last_id - before->last_id);
    uint64_t time = before->time + step * (sample->id - before->last_id) - step / 2;
    return (struct heap_birth){{add_frames}, sample->size, after->period, time};
}

static void begin_samples(struct heap *heap, const struct profile_node *root,
                          struct profile_sample *born, size_t count) {
    struct tree tree = {0};
    struct tracked *all = own_allocate((heap->tracked_count + count) * sizeof *all);
    if (all && flatten(&tree, root)) {
        if (heap->tracked)
            memcpy(all, heap->tracked, heap->tracked_count * sizeof *all);
        own_free(heap->tracked);
        heap->tracked = all;
        qsort(born, count, sizeof *born, by_sample_id);
        const struct mark *mark = heap->marks;
        for (size_t i = 0; i < count; i++) {
            while (mark->last_id < born[i].id)
                mark++;
            struct birth birth = {birth_of(&born[i], mark), heap->environment, &tree};
            birth.place = bsearch(&(struct place){born[i].node}, tree.by_id, tree.count,
                                  sizeof *tree.by_id, by_node_id);
            struct heap_sample *sample =
                birth.place && mark->period ? library->begin_sample(own_heap, &birth.common) : NULL;
            if (sample)
                all[heap->tracked_count++] = (struct tracked){born[i].id, sample, true};
        }
    } else {
        own_free(all);
    }
    free(tree.places);
    free(tree.by_id);
}

static void end_dead_samples(struct heap *heap) {
    size_t kept = 0;
    for (size_t i = 0; i < heap->tracked_count; i++) {
        struct tracked tracked = heap->tracked[i];
        if (tracked.is_live)
            heap->tracked[kept++] = (struct tracked){tracked.id, tracked.sample, false};
        else
            library->end_sample(tracked.sample);
    }
    heap->tracked_count = kept;
}

// Samples after the last mark are of what the reading itself made V8 allocate, and are left out.
static bool compare(struct heap *heap, struct profile *profile) {
    const struct vector *samples = profile->methods->samples(profile);
    size_t stride = sizeof(struct profile_sample), count = 0;
    stride += LOAD(&v8_release, RELAXED) >= V8_WITH_LONGER_SAMPLES ? sizeof(uint64_t) : 0;
    struct profile_sample *born = malloc(samples->end - samples->start + 1);
    if (!born)
        return false;
    for (const char *at = samples->start; at + stride <= samples->end; at += stride) {
        const struct profile_sample *sample = (const void *)at;
        struct tracked *known = bsearch(&(struct tracked){sample->id}, heap->tracked,
                                        heap->tracked_count, sizeof *known, by_tracked_id);
        if (known)
            known->is_live = true;
        else if (sample->id > heap->marks[0].last_id &&
                 sample->id <= heap->marks[heap->mark_count - 1].last_id)
            born[count++] = *sample;
    }
    if (count)
        begin_samples(heap, profile->methods->root(profile), born, count);
    free(born);
    return true;
}

static void begin_marks(struct heap *heap) {
    heap->read_at = time_now();
    heap->marks[0] = (struct mark){sampler_last_id(&heap->sampler), heap->read_at};
    heap->mark_count = 1;
}

static void read_samples(struct heap *heap, bool is_full) {
    uint64_t began = time_now(), before = time_by(CLOCK_THREAD_CPUTIME_ID);
    void *scope = NULL;
    if (napi_open_handle_scope(heap->environment, &scope))
        return;
    struct profile *profile = v8_profile(heap->sampler.profiler);
    if (profile && compare(heap, profile)) {
        for (size_t i = 0; is_full && i < heap->tracked_count; i++)
            if (heap->tracked[i].is_live)
                library->settle_sample(heap->tracked[i].sample);
        end_dead_samples(heap);
        if (is_full)
            library->count_collection(own_heap, began);
    }
    if (profile)
        profile->methods->destroy(profile);
    napi_close_handle_scope(heap->environment, scope);
    begin_marks(heap);
    heap->reading_cost = time_by(CLOCK_THREAD_CPUTIME_ID) - before;
}

// Returns how many samples V8 has taken since the last. The period changes only with a new mark.
static uint64_t add_mark(struct heap *heap, uint64_t now) {
    struct mark *last = &heap->marks[heap->mark_count - 1];
    struct mark mark = {sampler_last_id(&heap->sampler), now, heap->period};
    uint64_t taken = mark.last_id - last->last_id;
    if (taken && heap->mark_count == MOST_MARKS)
        *last = mark;
    else if (taken)
        heap->marks[heap->mark_count++] = mark;
    return taken;
}

static uint64_t reviewed_period(uint64_t nanoseconds) {
    return smaller(library->review_period(own_heap, nanoseconds), LONGEST_PERIOD);
}

// A heap that is racing to its limit is read whatever that costs.
static bool is_due_after_full(struct heap *heap, uint64_t now, int flags) {
    struct heap_statistics statistics = {0};
    v8_heap_statistics(heap->sampler.isolate, &statistics);
    if (now < heap->settled_at + REST_BEFORE_FULL * heap->reading_cost &&
        statistics.used < heap->settled_bytes + heap->settled_bytes / 8 &&
        !(flags & (FORCED | ALL_AVAILABLE_GARBAGE)))
        return false;
    heap->settled_at = now;
    heap->settled_bytes = statistics.used;
    return true;
}

static void after_collection(void *isolate, int type, int flags, void *data) {
    SCOPED_OWN_WORK;
    struct heap *heap = data;
    if (!sampler_is_ours(&heap->sampler)) {
        if (heap->sampler.slot)
            library->show_status(own_heap, HEAP_TAKEN);
        heap->sampler.slot = NULL;
        end_dead_samples(heap);
        STORE(&heap->is_asked_to_collect, false, RELEASE);
        return;
    }
    uint64_t now = time_now(), taken = add_mark(heap, now);
    bool is_full = type == MARK_SWEEP_COMPACT && is_due_after_full(heap, now, flags);
    if (is_full || now >= heap->read_at + REST_BEFORE_MINOR * heap->reading_cost)
        read_samples(heap, is_full);
    if (is_full)
        STORE(&heap->is_asked_to_collect, false, RELEASE); // for the thread that asked
    if (heap->mark_count < MOST_MARKS - 1) {
        heap->period = reviewed_period(taken * COST_OF_A_SAMPLE);
        sampler_set_period(&heap->sampler, heap->period ? heap->period : LONGEST_PERIOD);
    }
}

enum heap_status heap_start(struct heap *heap, void *environment, void *isolate) {
    if (heap_is_turned_off())
        return HEAP_TURNED_OFF;
    heap->period = reviewed_period(0);
    enum heap_status status =
        sampler_start(&heap->sampler, isolate, heap->period ? heap->period : LONGEST_PERIOD);
    if (status == HEAP_SAMPLED) {
        struct heap_statistics statistics = {0};
        v8_heap_statistics(isolate, &statistics);
        library->add_to_limit(own_heap, heap->limit = (int64_t)statistics.limit);
        heap->environment = environment;
        begin_marks(heap);
        v8_after_collections(isolate, after_collection, heap, EVERY_COLLECTION);
    }
    return status;
}

void heap_stop(struct heap *heap, bool keeps_samples) {
    if (!heap->environment)
        return;
    v8_remove_callback(heap->sampler.isolate, after_collection, heap);
    if (sampler_is_ours(&heap->sampler))
        v8_stop_sampling(heap->sampler.profiler);
    library->add_to_limit(own_heap, -heap->limit);
    if (!keeps_samples)
        end_dead_samples(heap);
    own_free(heap->tracked);
}
