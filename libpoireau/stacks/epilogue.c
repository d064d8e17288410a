#include "epilogue.h"

#ifdef __x86_64__
#include <string.h>

enum { MOST_STEPS = 4096, MOST_WAITING = 24, VISITED_BITS = 11, LONGEST_READ = 24 };
enum { RSP = 4, RBP = 5, IN_MEMORY = -1, WORD = 8, ALIGNMENT = 16, LARGEST_OFFSET = 1 << 16 };
enum { REX_B = 1, REX_R = 4, REX_W = 8, ESCAPED = 0x100 };

// What follows each opcode, from appendix A of Intel's manual: `m` a ModRM byte; `b` an 8-bit
// constant; `z` one of 16 or 32 bits; `v` one of up to 64; a capital, both; `.` nothing. `x` is a
// prefix, or an instruction that ends the search. The second half is for opcodes after 0F.
static const char operands[] = "mmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxxmmmmbzxx"
                               "xxxxxxxxxxxxxxxx................xxxmxxxxzZbBxxxxbbbbbbbbbbbbbbbb"
                               "BZxBmmmmmmmmmmmx..........x.xx..xxxx....bz......bbbbbbbbvvvvvvvv"
                               "BBx.xxBZx.xxxxxxmmmmxxxxmmmmmmmmxxxxxxxxzzxbxxxxxxxxx.mm......mm"
                               "xxxxx.xxxxxxxmxxmmmmmmmmmmmmmmmmxxxxxxxxmmmmmmmmx.xxxxxxxxxxxxxx"
                               "mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmBBBBmmmxxxxxmmmm"
                               "zzzzzzzzzzzzzzzzmmmmmmmmmmmmmmmmxx.mBmxxxxxmBmmmmmmmmmmmmxBmmmmm"
                               "mmBmBBBm........mmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmmx";

struct instruction {
    unsigned opcode, rex;
    int extension;    // the middle bits of ModRM, which select within a group of opcodes
    int reg, operand; // the registers that ModRM names
    int base;         // of an address that has no index, or IN_MEMORY
    int32_t displacement, constant;
    const uint8_t *next;
};

static int32_t read_signed(const uint8_t **at, size_t size) {
    int32_t value = (int32_t)(**at ^ 0x80) - 0x80;
    if (size == sizeof value)
        memcpy(&value, *at, sizeof value);
    *at += size;
    return size ? value : 0;
}

static void read_modrm(struct instruction *it, const uint8_t **at) {
    int byte = *(*at)++, mode = byte >> 6, low = byte & 7, high = it->rex & REX_B ? 8 : 0;
    it->extension = byte >> 3 & 7;
    it->reg = it->extension + (it->rex & REX_R ? 8 : 0);
    if (mode == 3) {
        it->operand = low + high;
        return;
    }
    bool has_index = low == RSP && (**at >> 3 & 7) != RSP;
    if (low == RSP)
        low = *(*at)++ & 7;
    bool has_no_base = mode == 0 && low == RBP;
    it->base = has_no_base || has_index ? IN_MEMORY : low + high;
    it->displacement = read_signed(at, mode == 2 || has_no_base ? 4 : (size_t)mode);
}

static bool is_prefix(uint8_t byte) {
    return (byte & 0xe7) == 0x26 || (byte & 0xfc) == 0x64 || byte == 0xf0 || (byte & 0xfe) == 0xf2;
}

static bool decode(const uint8_t *at, struct instruction *it) {
    *it = (struct instruction){.reg = IN_MEMORY, .operand = IN_MEMORY, .base = IN_MEMORY};
    size_t width = 4;
    for (int count = 0; count < 4 && is_prefix(*at); count++)
        width = *at++ == 0x66 ? 2 : width;
    if (*at >> 4 == 4)
        it->rex = *at++;
    width = it->rex & REX_W ? 4 : width;
    it->opcode = *at++;
    if (it->opcode == 0x0f)
        it->opcode = ESCAPED + *at++;
    char form = operands[it->opcode];
    if (form == 'm' || form == 'B' || form == 'Z')
        read_modrm(it, &at);
    if ((it->opcode | 1) == 0xf7 && it->extension < 2) // test, alone in its group, has a constant
        form = it->opcode & 1 ? 'Z' : 'B';
    if (form == 'b' || form == 'B')
        it->constant = read_signed(&at, 1);
    else if (form == 'z' || form == 'Z' || form == 'v')
        it->constant = read_signed(&at, form == 'v' && it->rex & REX_W ? 8 : width);
    it->next = at;
    return form != 'x';
}

// One way through the function. Places on the stack count from the register that `kind` names, as
// it was at the return address.
struct path {
    const uint8_t *at;
    int32_t stack;
    int32_t saved_frame, pushed_frame; // where rbp was last popped from, and pushed to; or NOWHERE
    uint8_t kind;                      // RULE_LAST while the stack pointer is unknown
    bool has_moved_frame;
};

enum { NOWHERE = INT32_MIN };

static void push(struct path *path, int from) {
    path->stack -= WORD;
    if (from == RBP) {
        path->pushed_frame = path->stack;
        path->has_moved_frame = true;
    }
}

static void pop(struct path *path, int into) {
    // After a tail call, the next function restores only what it has saved itself.
    if (into == RBP && path->stack != path->pushed_frame)
        path->saved_frame = path->stack;
    path->has_moved_frame |= into == RBP;
    path->stack += WORD;
}

static void set_stack(struct path *path, int from, int32_t offset) {
    if (offset < -LARGEST_OFFSET || offset > LARGEST_OFFSET)
        from = IN_MEMORY;
    if (from == RSP) {
        path->stack += offset;
    } else {
        path->kind = from == RBP && !path->has_moved_frame ? RULE_FROM_FRAME_POINTER : RULE_LAST;
        path->stack = path->kind == RULE_LAST ? 0 : offset;
    }
}

static void apply(struct path *path, const struct instruction *it) {
    enum { ADD = 0, SUB = 5, PUSH = 6, CMP = 7 };
    unsigned opcode = it->opcode;
    int in_opcode = (int)(opcode & 7) + (it->rex & REX_B ? 8 : 0);
    if (opcode >> 3 == 0x50 >> 3) {
        push(path, in_opcode);
    } else if (opcode >> 3 == 0x58 >> 3) {
        pop(path, in_opcode);
    } else if ((opcode | 2) == 0x6a || (opcode == 0xff && it->extension == PUSH)) {
        push(path, IN_MEMORY);
    } else if (opcode == 0xc9) { // leave
        set_stack(path, RBP, 0);
        pop(path, RBP);
    } else if ((opcode | 2) == 0x83 && it->operand == RSP && it->extension != CMP) {
        bool is_sum = (it->extension == ADD || it->extension == SUB) && it->constant != NOWHERE;
        set_stack(path, is_sum ? RSP : IN_MEMORY,
                  is_sum && it->extension == SUB ? -it->constant : it->constant);
    } else if (opcode == 0x8d && it->reg == RSP) { // lea
        set_stack(path, it->base, it->displacement);
    } else if ((opcode | 2) == 0x8b && (opcode & 2 ? it->reg : it->operand) == RSP) { // mov
        set_stack(path, opcode & 2 ? it->operand : it->reg, 0);
    } else if (opcode < 0x38 && (opcode & 5) == 1 && (opcode & 2 ? it->reg : it->operand) == RSP) {
        set_stack(path, IN_MEMORY, 0); // arithmetic with a register
    }
}

// A call that never returns leads into the next function, whose return is then one word away. The
// stack is aligned at every call, so a true frame never has that size.
static struct rule at_return(const struct path *path) {
    int32_t cfa = path->stack + WORD;
    int32_t depth = path->saved_frame == NOWHERE ? 0 : (cfa - path->saved_frame) / WORD;
    if (cfa <= 0 || cfa % ALIGNMENT != 0 || depth < 0 || depth > cfa / WORD)
        return (struct rule){.kind = RULE_LAST};
    return (struct rule){(uint32_t)cfa, path->kind, 1, (uint16_t)depth};
}

// True the first time. Two branches that share a bit only cost a way.
static bool visit(uint64_t *visited, const uint8_t *branch) {
    size_t bit = (uintptr_t)branch % (1 << VISITED_BITS);
    bool is_new = !(visited[bit / 64] >> bit % 64 & 1);
    visited[bit / 64] |= UINT64_C(1) << bit % 64;
    return is_new;
}

struct rule epilogue_rule(uintptr_t return_address, uintptr_t start, uintptr_t end) {
    uint64_t visited[(1 << VISITED_BITS) / 64] = {0};
    struct path waiting[MOST_WAITING];
    size_t count = 0;
    struct path path = {(const uint8_t *)return_address, 0, NOWHERE, NOWHERE,
                        RULE_FROM_STACK_POINTER};
    for (int steps = 0; steps < MOST_STEPS; steps++) {
        struct instruction it;
        uintptr_t at = (uintptr_t)path.at;
        bool goes_on = at >= start && at + LONGEST_READ <= end && decode(path.at, &it);
        if (goes_on) {
            path.at = it.next;
            apply(&path, &it);
            if (it.opcode == 0xc3) {
                struct rule rule = at_return(&path);
                if (rule.kind != RULE_LAST)
                    return rule;
                goes_on = false;
            } else if (it.opcode == 0xe9 || it.opcode == 0xeb) { // jmp
                goes_on = visit(visited, it.next);
                path.at += it.constant;
            } else if (it.opcode >> 4 == 7 || it.opcode >> 4 == (ESCAPED + 0x80) >> 4) { // jcc
                goes_on = visit(visited, it.next);
                if (goes_on && count < MOST_WAITING) {
                    waiting[count] = path;
                    waiting[count++].at += it.constant;
                }
            } else if (it.opcode == 0xff) { // a jump through a pointer leads nowhere that we know
                goes_on = (it.extension | 1) != 5;
            }
        }
        if (!goes_on && count == 0)
            break;
        if (!goes_on)
            path = waiting[--count];
    }
    return (struct rule){.kind = RULE_LAST};
}
#else
struct rule epilogue_rule(uintptr_t return_address, uintptr_t start, uintptr_t end) {
    return (struct rule){.kind = RULE_LAST};
}
#endif
