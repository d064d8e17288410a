#include "cfi.h"

#include <string.h>

// Pointer encodings and instructions, from the LSB's .eh_frame chapter and DWARF 5, section 7.24.
enum { UDATA4 = 0x03, DATAREL_SDATA4 = 0x3b, FORMAT_BITS = 0x07 };
enum opcode {
    NOP = 0x00,
    ADVANCE_LOC1 = 0x02,
    ADVANCE_LOC2 = 0x03,
    ADVANCE_LOC4 = 0x04,
    OFFSET_EXTENDED = 0x05,
    RESTORE_EXTENDED = 0x06,
    UNDEFINED = 0x07,
    SAME_VALUE = 0x08,
    REMEMBER_STATE = 0x0a,
    RESTORE_STATE = 0x0b,
    DEF_CFA = 0x0c,
    DEF_CFA_REGISTER = 0x0d,
    DEF_CFA_OFFSET = 0x0e,
    OFFSET_EXTENDED_SF = 0x11,
    NEGATE_RA_STATE = 0x2d,
    GNU_ARGS_SIZE = 0x2e,
    ADVANCE_LOC = 0x40, // these three hold an operand in their low six bits
    OFFSET = 0x80,
    RESTORE = 0xc0,
};
enum { OPERAND_BITS = 0x3f, REMEMBERED_ROWS = 4, LONGEST_DEPTH = 1 << 14 };

// Not real offsets, since registers are saved at multiples of a word.
enum { UNSAVED = 0, LOST = 1 };

struct row {
    uint64_t cfa_register, cfa_offset;
    int64_t return_address, frame_pointer; // offsets from the CFA
};

struct cie { // what a module's functions have in common
    const uint8_t *program, *end;
    uint64_t code_unit;
    int64_t data_unit;
    size_t pointer_size; // 0: one that we cannot read
    bool has_extra_data, is_unusual;
};

static uint64_t read_fixed(const uint8_t **at, size_t size) {
    uint64_t value = 0;
    memcpy((char *)&value + (__BYTE_ORDER__ == __ORDER_BIG_ENDIAN__ ? 8 - size : 0), *at, size);
    *at += size;
    return value;
}

static uint64_t read_leb(const uint8_t **at, bool is_signed) {
    uint64_t value = 0;
    for (unsigned shift = 0; shift < 63; shift += 7) {
        uint8_t byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << shift;
        if (!(byte & 0x80))
            return is_signed && (byte & 0x40) ? value | UINT64_MAX << (shift + 7) : value;
    }
    return value;
}

static size_t encoded_size(uint8_t encoding) {
    static const uint8_t sizes[FORMAT_BITS + 1] = {8, 0, 2, 4, 8};
    return sizes[encoding & FORMAT_BITS];
}

static struct cie read_cie(const uint8_t *fde) {
    const uint8_t *at = fde + 4;
    at = fde + 4 - read_fixed(&at, 4);
    uint64_t length = read_fixed(&at, 4);
    struct cie cie = {.end = at + length, .pointer_size = 8};
    at += 4;
    uint8_t version = *at++;
    const char *augmentation = (const char *)at;
    at += strlen(augmentation) + 1;
    cie.code_unit = read_leb(&at, false);
    cie.data_unit = (int64_t)read_leb(&at, true);
    cie.is_unusual = *at++ != CFI_RETURN_ADDRESS || version > 3;
    cie.has_extra_data = *augmentation == 'z';
    uint64_t extra = cie.has_extra_data ? read_leb(&at, false) : 0;
    cie.program = at + extra;
    for (const char *letter = augmentation + cie.has_extra_data; *letter; letter++) {
        if (*letter == 'R')
            cie.pointer_size = encoded_size(*at++);
        else if (*letter == 'P')
            at += 1 + encoded_size(*at);
        else if (*letter == 'L')
            at++;
        else
            cie.is_unusual = true;
    }
    return cie;
}

struct fde_place cfi_find(const uint8_t *index, uintptr_t address) {
    const struct fde_place none = {0};
    if (!index || index[0] != 1 || encoded_size(index[1]) != 4 || index[2] != UDATA4 ||
        index[3] != DATAREL_SDATA4)
        return none;
    const uint8_t *at = index + 8;
    size_t count = read_fixed(&at, 4);
    const struct { int32_t function, fde; } *row = (const void *)at;
    intptr_t wanted = (intptr_t)(address - (uintptr_t)index);
    if (count == 0 || row->function > wanted)
        return none;
    for (; count > 1; count -= count / 2)
        if (row[count / 2].function <= wanted)
            row += count / 2;
    const uint8_t *fde = index + row->fde;
    size_t pointer_size = read_cie(fde).pointer_size;
    at = fde + 8 + pointer_size;
    if ((uint64_t)(wanted - row->function) >= read_fixed(&at, pointer_size))
        return none;
    return (struct fde_place){fde, (uintptr_t)(index + row->function)};
}

struct machine {
    struct row row, remembered[REMEMBERED_ROWS];
    size_t remembered_count;
    uint64_t location;
    const struct cie *cie;
};

// False for a register whose saving we cannot follow.
static bool save(struct machine *machine, uint64_t number, int64_t offset) {
    if (number == CFI_RETURN_ADDRESS)
        machine->row.return_address = offset;
    else if (number == CFI_FRAME_POINTER)
        machine->row.frame_pointer = offset;
    return number != CFI_STACK_POINTER;
}

// Runs one instruction. False if it is beyond this reader.
static bool step(struct machine *machine, const uint8_t **at) {
    const struct cie *cie = machine->cie;
    uint8_t byte = *(*at)++;
    uint64_t operand = byte & OPERAND_BITS;
    enum opcode opcode = byte > OPERAND_BITS ? byte & ~OPERAND_BITS : byte;
    switch (opcode) {
    case ADVANCE_LOC1:
    case ADVANCE_LOC2:
    case ADVANCE_LOC4:
        operand = read_fixed(at, (size_t)1 << (opcode - ADVANCE_LOC1));
        __attribute__((fallthrough));
    case ADVANCE_LOC:
        machine->location += operand * cie->code_unit;
        return true;
    case OFFSET_EXTENDED:
    case OFFSET_EXTENDED_SF:
        operand = read_leb(at, false);
        __attribute__((fallthrough));
    case OFFSET:
        return save(machine, operand,
                    (int64_t)read_leb(at, opcode == OFFSET_EXTENDED_SF) * cie->data_unit);
    case RESTORE_EXTENDED:
    case SAME_VALUE:
        operand = read_leb(at, false);
        __attribute__((fallthrough));
    case RESTORE:
        return save(machine, operand, UNSAVED);
    case UNDEFINED:
        return save(machine, read_leb(at, false), LOST);
    case REMEMBER_STATE:
        if (machine->remembered_count == REMEMBERED_ROWS)
            return false;
        machine->remembered[machine->remembered_count++] = machine->row;
        return true;
    case RESTORE_STATE:
        if (machine->remembered_count == 0)
            return false;
        machine->row = machine->remembered[--machine->remembered_count];
        return true;
    case DEF_CFA:
        machine->row.cfa_register = read_leb(at, false);
        __attribute__((fallthrough));
    case DEF_CFA_OFFSET:
        machine->row.cfa_offset = read_leb(at, false);
        return true;
    case DEF_CFA_REGISTER:
        machine->row.cfa_register = read_leb(at, false);
        return true;
    case GNU_ARGS_SIZE:
        read_leb(at, false);
        return true;
    case NOP:
    case NEGATE_RA_STATE: // the walker always strips pointer authentication
        return true;
    default:
        return false;
    }
}

static bool run(struct machine *machine, const uint8_t *at, const uint8_t *end, uint64_t until) {
    while (at < end && machine->location <= until)
        if (!step(machine, &at))
            return false;
    return true;
}

static bool is_depth(int64_t offset) {
    return offset < 0 && offset % 8 == 0 && offset / -8 < LONGEST_DEPTH;
}

static struct rule summarise(const struct row *row) {
    if (row->return_address == LOST)
        return (struct rule){.kind = RULE_LAST};
    bool from_stack = row->cfa_register == CFI_STACK_POINTER;
    if ((!from_stack && row->cfa_register != CFI_FRAME_POINTER) || row->cfa_offset > UINT32_MAX ||
        (row->return_address != UNSAVED && !is_depth(row->return_address)) ||
        (row->frame_pointer != UNSAVED && !is_depth(row->frame_pointer)))
        return (struct rule){.kind = RULE_UNUSUAL};
    return (struct rule){
        .cfa_offset = (uint32_t)row->cfa_offset,
        .kind = from_stack ? RULE_FROM_STACK_POINTER : RULE_FROM_FRAME_POINTER,
        .return_address_depth = (uint16_t)(row->return_address / -8),
        .frame_pointer_depth = (uint16_t)(row->frame_pointer / -8),
    };
}

struct rule cfi_rule(const uint8_t *index, uintptr_t address) {
    struct fde_place entry = cfi_find(index, address);
    if (!entry.fde)
        return (struct rule){.kind = RULE_LAST};
    struct cie cie = read_cie(entry.fde);
    const uint8_t *at = entry.fde;
    uint64_t length = read_fixed(&at, 4);
    const uint8_t *end = at + length;
    at += 4 + 2 * cie.pointer_size;
    uint64_t extra = cie.has_extra_data ? read_leb(&at, false) : 0;
    struct machine machine = {.cie = &cie};
    if (cie.is_unusual || !run(&machine, cie.program, cie.end, UINT64_MAX) ||
        !run(&machine, at + extra, end, address - entry.function))
        return (struct rule){.kind = RULE_UNUSUAL};
    return summarise(&machine.row);
}
