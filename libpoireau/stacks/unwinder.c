#include "unwinder.h"

#include "../base/libc.h"
#include "../base/system.h"
#include "cfi.h"
#include "epilogue.h"
#include "objects.h"
#include "../runtimes/go/go.h"
#include "../runtimes/runtimes.h"
#include "../runtimes/v8/v8.h"

#include <string.h>
#include <unwind.h>

// A larger step means that the unwind information is wrong.
#define LARGEST_FRAME (64 * MIB)
#define LARGEST_V8_FRAME MIB
#define LARGEST_OWN_FRAME (4 * KIB)
// The kernel keeps other mappings at least this far below the top of the main stack.
#define MAIN_STACK_ROOM (8 * MIB)

enum { CACHE_BITS = 13 };

// Rules by frame. A frame names its module's build, not its address, so no entry goes stale when a
// plug-in is replaced. `check` is frame ^ rule, which makes a torn entry a miss.
// Each has two places, or two frames of one hot stack could evict each other for ever.
static struct entry { _Atomic uint64_t check, rule; } cache[1 << CACHE_BITS];

struct range {
    uintptr_t start, end;
};

static THREAD_LOCAL struct range walked; // stack that this thread has read before

static bool holds(struct range range, uintptr_t address) {
    return address >= range.start && address < range.end;
}

static ALWAYS_INLINE bool is_full(struct walk *walk) {
    if (walk->depth < walk->limit)
        return false;
    return walk->cut = true;
}

// False once the walk is full.
static ALWAYS_INLINE bool add(struct walk *walk, const struct module *module,
                              uintptr_t return_address) {
    if (is_full(walk))
        return false;
    if (UNLIKELY(walk->visit))
        walk->visit(walk, module, return_address);
    walk->hash = hash_step(walk->hash, modules_frame(module, return_address));
    walk->depth++;
    return true;
}

static bool add_language(struct runtime_walk *language, const struct language_frame *frame) {
    struct walk *walk = (struct walk *)((char *)language - offsetof(struct walk, language));
    if (is_full(walk))
        return false;
    uint64_t key = runtimes_function_key(frame);
    if (walk->visit_language)
        walk->visit_language(walk, frame, key);
    walk->hash = hash_step(walk->hash, key + frame->line);
    walk->depth++;
    return true;
}

static void restart(struct walk *walk) {
    walk->hash = GOLDEN;
    walk->depth = 0;
    walk->cut = false;
    walk->language = (struct runtime_walk){add_language, .marker = UINTPTR_MAX};
    walk->runtime = walk->with_languages ? runtimes_begin(&walk->language) : NULL;
    walk->has_had_runtime = walk->runtime;
}

static void resume_runtime(struct walk *walk) {
    if (!walk->runtime->resume(&walk->language) || walk->cut)
        walk->runtime = NULL;
}

static void finish(struct walk *walk) {
    for (int rounds = 0; walk->runtime && rounds <= WALK_MOST_FRAMES; rounds++)
        resume_runtime(walk);
}

static NOINLINE bool add_mixed(struct walk *walk, const struct module *module,
                               uintptr_t return_address, uintptr_t stack) {
    const struct runtime_walk *next = &walk->language;
    if (walk->depth == 0 && walk->runtime->enters_loader && module && modules_is_loader(module)) {
        walk->runtime = NULL;
        return add(walk, module, return_address);
    }
    if (stack > next->marker)
        resume_runtime(walk);
    if (walk->runtime && walk->depth >= WALK_MOST_MIXED_FRAMES) {
        add(walk, NULL, WALK_GAP);
        return false;
    }
    if (!add(walk, module, return_address))
        return false;
    if (walk->runtime && holds((struct range){next->code_start, next->code_end}, return_address))
        resume_runtime(walk);
    return true;
}

// Adds a native frame, whose stack pointer is `stack`, and the language frames that go beside it.
// False ends the native walk.
static ALWAYS_INLINE bool add_native(struct walk *walk, const struct module *module,
                                     uintptr_t return_address, uintptr_t stack) {
    return UNLIKELY(walk->runtime) ? add_mixed(walk, module, return_address, stack)
                                   : add(walk, module, return_address);
}

static ALWAYS_INLINE const struct module *enter_module(struct walk *walk, uintptr_t address,
                                                       struct module *scratch) {
    const struct module *module = modules_find(address, scratch);
    if (module == scratch && walk->with_languages && !walk->has_had_runtime) {
        walk->runtime = runtimes_begin_in(&walk->language, module);
        walk->has_had_runtime = walk->runtime;
    }
    return module;
}

static ALWAYS_INLINE bool is_cached(const struct entry *entry, uint64_t frame, uint64_t *bits) {
    *bits = LOAD(&entry->rule, RELAXED);
    return (LOAD(&entry->check, RELAXED) ^ *bits) == frame;
}

static void fill(struct entry *entry, uint64_t check, uint64_t bits) {
    STORE(&entry->rule, bits, RELAXED);
    STORE(&entry->check, check, RELAXED);
}

// musl has no unwind tables, and musl-gcc leaves out a program's index of its own.
static NOINLINE struct rule read_rule(const struct module *module, uintptr_t return_address) {
    uintptr_t call = return_address - 1;
    bool may_lack_tables = libc.is_musl && (module->object == libc.object || !module->frame_index);
    if (!may_lack_tables || cfi_find(module->frame_index, call).fde)
        return cfi_rule(module->frame_index, call);
    const ElfW(Phdr) *code = objects_segment_in(module, call);
    if (!code || !(code->p_flags & PF_R))
        return (struct rule){.kind = RULE_LAST};
    uintptr_t start = module->load_address + code->p_vaddr;
    return epilogue_rule(return_address, start, round_up(start + code->p_filesz, page_size));
}

static ALWAYS_INLINE size_t place_of(uint64_t frame) { return frame * GOLDEN >> (64 - CACHE_BITS); }

static ALWAYS_INLINE bool find_rule(uint64_t frame, struct rule *rule) {
    _Static_assert(sizeof(struct rule) == sizeof(uint64_t), "a rule is cached as one word");
    uint64_t bits;
    size_t place = place_of(frame);
    if (UNLIKELY(!is_cached(&cache[place], frame, &bits)) &&
        !is_cached(&cache[place ^ 1], frame, &bits))
        return false;
    memcpy(rule, &bits, sizeof *rule);
    return true;
}

static ALWAYS_INLINE struct rule rule_for(const struct module *module, uint64_t frame,
                                          uintptr_t return_address) {
    struct rule rule;
    if (find_rule(frame, &rule))
        return rule;
    rule = read_rule(module, return_address);
    if (module->is_stable) {
        uint64_t bits;
        memcpy(&bits, &rule, sizeof bits);
        struct entry *first = &cache[place_of(frame)], *second = &cache[place_of(frame) ^ 1];
        if (LOAD(&first->check, RELAXED))
            fill(second, LOAD(&first->check, RELAXED), LOAD(&first->rule, RELAXED));
        fill(first, frame ^ bits, bits);
    }
    return rule;
}

// Extends the readable range to `address`. A coroutine's stack can end without a last frame.
static bool reach(struct range *readable, uintptr_t address) {
    if (holds(walked, address))
        readable->end = walked.end;
    else if (system_can_read(address))
        readable->end = round_down(address, page_size) + page_size;
    else
        return false;
    walked = *readable;
    return true;
}

static struct range readable_from(uintptr_t stack) {
    struct range main_stack = {libc.stack_top - MAIN_STACK_ROOM, libc.stack_top};
    if (holds(main_stack, stack))
        return main_stack;
    if (holds(walked, stack))
        return walked;
    uintptr_t page = round_down(stack, page_size);
    return (struct range){page, page + page_size};
}

struct registers {
    uintptr_t return_address, stack, frame;
    uintptr_t link; // where an interrupted function returns to, if it has not saved that; or 0
};

// Readers step back one byte from a return address, so an interrupted one goes one forward.
static struct registers registers_in(const ucontext_t *context) {
#if defined(__x86_64__)
    const greg_t *saved = context->uc_mcontext.gregs;
    return (struct registers){saved[REG_RIP] + 1, saved[REG_RSP], saved[REG_RBP]};
#elif defined(__aarch64__)
    const mcontext_t *saved = &context->uc_mcontext;
    return (struct registers){saved->pc + 1, saved->sp, saved->regs[CFI_FRAME_POINTER],
                              saved->regs[CFI_RETURN_ADDRESS]};
#else
    return (struct registers){0};
#endif
}

static ALWAYS_INLINE bool capture(struct registers *now) {
#if defined(__x86_64__)
    __asm__ volatile("mov %%rbp, %2\n mov %%rsp, %1\n lea 0(%%rip), %0"
                     : "=a"(now->return_address), "=c"(now->stack), "=d"(now->frame));
    // Our own frames have frame pointers (make.sh), which are quicker than rules. The outermost is
    // left to its rule, which also knows where the stack was before any realignment.
    const uintptr_t *frame = __builtin_frame_address(0);
    while (modules_is_own_code(frame[1] - 1) &&
           frame[0] - (uintptr_t)&frame[2] < LARGEST_OWN_FRAME) {
        *now = (struct registers){frame[1], (uintptr_t)&frame[2], frame[0]};
        frame = (const uintptr_t *)frame[0];
    }
    return true;
#elif defined(__aarch64__)
    __asm__ volatile("mov %2, x29\n mov %1, sp\n adr %0, . + 4"
                     : "=r"(now->return_address), "=r"(now->stack), "=r"(now->frame));
    return true;
#else
    return false;
#endif
}

static ALWAYS_INLINE uintptr_t without_signature(uintptr_t address) {
#ifdef __aarch64__
    register uintptr_t link __asm__("x30") = address;
    __asm__("hint 7" : "+r"(link)); // xpaclri
    return link;
#else
    return address;
#endif
}

static ALWAYS_INLINE bool to_caller(struct registers *now, struct rule rule, struct range *readable,
                                    bool may_reach) {
    uintptr_t cfa =
        (rule.kind == RULE_FROM_STACK_POINTER ? now->stack : now->frame) + rule.cfa_offset;
    size_t deepest = sizeof cfa * larger(rule.return_address_depth, rule.frame_pointer_depth);
    if (UNLIKELY(cfa - deepest - now->stack > LARGEST_FRAME || cfa % sizeof cfa != 0))
        return false;
    if (UNLIKELY(cfa > readable->end) && !(may_reach && reach(readable, cfa - sizeof cfa)))
        return false;
    const uintptr_t *words = (const uintptr_t *)cfa;
    now->return_address = without_signature(
        rule.return_address_depth ? words[-(long)rule.return_address_depth] : now->link);
    now->link = 0;
    if (rule.frame_pointer_depth)
        now->frame = words[-(long)rule.frame_pointer_depth];
    now->stack = cfa;
    return now->return_address != 0;
}

// `last_stack` is where the previous such step ended.
static ALWAYS_INLINE bool to_caller_in_v8(struct registers *now, const struct module *module,
                                          struct range *readable, uintptr_t *last_stack) {
    static const struct rule by_frame_pointer = {16, RULE_FROM_FRAME_POINTER, 1, 2};
    if (!v8_may_own(module, now->return_address - 1) || now->frame % sizeof now->frame != 0 ||
        now->frame - now->stack > LARGEST_V8_FRAME ||
        now->frame - V8_FRAME_HEADER < readable->start)
        return false;
    // The register may hold anything, so no page on the way is taken on trust.
    while (readable->end < now->frame + by_frame_pointer.cfa_offset)
        if (!reach(readable, readable->end))
            return false;
    if (!v8_is_frame(module, (const uintptr_t *)now->frame, now->stack, now->stack != *last_stack))
        return false;
    *last_stack = now->frame + by_frame_pointer.cfa_offset;
    return to_caller(now, by_frame_pointer, readable, true);
}

// Go's code has no unwind information, so the native walk ends at its call into C.
static NOINLINE void add_go_callers(struct walk *walk, const struct module *module, uintptr_t stack,
                                    uintptr_t frame) {
    struct go_walk go;
    if (!go_begin(&go, stack, frame))
        return;
    uintptr_t address = go_next(&go, module);
    while (address && add(walk, module, address))
        address = go_next(&go, module);
}

// Adds a frame that has no unwind information, and so is V8's, Go's or the last.
// False ends the walk.
static ALWAYS_INLINE bool step_without_rule(struct walk *walk, struct registers *now,
                                            const struct module *module, struct range *readable,
                                            uintptr_t *last_stack) {
    struct registers at = *now;
    bool has_caller = to_caller_in_v8(now, module, readable, last_stack);
    if (has_caller && walk->with_languages &&
        v8_add_function(&walk->language, at.return_address - 1, (uintptr_t *)at.frame, at.stack))
        return !walk->cut;
    if (!add_native(walk, module, at.return_address, at.stack))
        return false;
    if (!has_caller && module && UNLIKELY(module->has_go) && !walk->runtime)
        add_go_callers(walk, module, at.stack, at.frame);
    return has_caller;
}

// Hashes frames as the loop below would, but in registers, for as long as nothing is special: each
// lies in a start-up module, has a cached rule and has a caller on stack that is known to be there.
static NOINLINE void add_plain_frames(struct walk *walk, struct registers *from,
                                      struct range readable) {
    struct registers now = *from;
    uint64_t hash = walk->hash;
    uint32_t depth = walk->depth;
    for (const struct module *module = NULL; depth < walk->limit;) {
        uintptr_t call = now.return_address - 1;
        if ((!module || !holds((struct range){module->start, module->end}, call)) &&
            !(module = modules_find_at_startup(call)))
            break;
        uint64_t frame = modules_frame(module, now.return_address);
        struct registers caller = now;
        struct rule rule;
        if (!find_rule(frame, &rule) || rule.kind == RULE_LAST || rule.kind == RULE_UNUSUAL ||
            !to_caller(&caller, rule, &readable, false))
            break;
        if (!modules_is_own_code(call)) {
            hash = hash_step(hash, frame);
            depth++;
        }
        now = caller;
    }
    *from = now;
    walk->hash = hash;
    walk->depth = depth;
}

NOINLINE bool unwinder_walk_quickly(struct walk *walk) {
    restart(walk);
    if (UNLIKELY(walk->given)) {
        walk->given->add_frames(walk->given, &walk->language);
        return true;
    }
    struct registers now = {0};
    if (!capture(&now))
        return false;
    struct range readable = readable_from(now.stack);
    if (UNLIKELY(walk->interrupted)) {
        now = registers_in(walk->interrupted);
        if (!system_can_read(now.stack))
            return false;
        readable = readable_from(now.stack);
    }
    struct module scratch;
    const struct module *module = NULL;
    struct range code = {0};
    uintptr_t after_v8 = 0;
    for (;;) {
        if (!walk->runtime && !walk->visit && module != &scratch)
            add_plain_frames(walk, &now, readable);
        if (!holds(code, now.return_address - 1)) {
            module = enter_module(walk, now.return_address - 1, &scratch);
            if (!module) {
                code = (struct range){0};
                if (step_without_rule(walk, &now, NULL, &readable, &after_v8))
                    continue;
                break;
            }
            code = (struct range){module->start, module->end};
        }
        uint64_t frame = modules_frame(module, now.return_address);
        struct rule rule = rule_for(module, frame, now.return_address);
        bool is_own = modules_is_own_code(now.return_address - 1);
        if (UNLIKELY(rule.kind == RULE_LAST)) {
            if (!is_own && step_without_rule(walk, &now, module, &readable, &after_v8))
                continue;
            break;
        }
        if (!is_own && !add_native(walk, module, now.return_address, now.stack))
            break;
        if (rule.kind == RULE_UNUSUAL)
            return false;
        if (!to_caller(&now, rule, &readable, true))
            break;
    }
    finish(walk);
    return true;
}

struct full_walk {
    struct walk *walk;
    uintptr_t awaited;
    unsigned steps;
};

static bool add_address(struct walk *walk, uintptr_t return_address, uintptr_t stack) {
    struct module scratch;
    const struct module *module = enter_module(walk, return_address - 1, &scratch);
    return modules_is_own_code(return_address - 1) ||
           add_native(walk, module, return_address, stack);
}

static _Unwind_Reason_Code visit(struct _Unwind_Context *context, void *data) {
    struct full_walk *state = data;
    int interrupted = 0;
    uintptr_t address = _Unwind_GetIPInfo(context, &interrupted);
    if (address == 0 || ++state->steps > 2 * WALK_MOST_FRAMES)
        return _URC_END_OF_STACK;
    address += interrupted != 0; // as in registers_in
    if (state->awaited && address != state->awaited)
        return _URC_NO_REASON;
    state->awaited = 0;
    uintptr_t stack = _Unwind_GetCFA(context); // that of the frame that this one called
    return add_address(state->walk, address, stack) ? _URC_NO_REASON : _URC_END_OF_STACK;
}

void unwinder_walk_fully(struct walk *walk) {
    restart(walk);
    struct full_walk state = {.walk = walk};
    if (walk->interrupted)
        state.awaited = registers_in(walk->interrupted).return_address;
    _Unwind_Backtrace(visit, &state);
    if (state.awaited) // the signal frame could not be crossed
        add_address(walk, state.awaited, 0);
    finish(walk);
}
