// A USDT probe is a `nop`, and an ELF note that says where it is and where its arguments are. The
// note is written here so that a build needs no header beyond the C library's.
#pragma once

// Every argument is a 64-bit value in a register: perf silently drops constants and memory.
#define USDT_FORMAT_1 "8@%0"
#define USDT_FORMAT_2 USDT_FORMAT_1 " 8@%1"
#define USDT_FORMAT_3 USDT_FORMAT_2 " 8@%2"
#define USDT_FORMAT_4 USDT_FORMAT_3 " 8@%3"
#define USDT_FORMAT_5 USDT_FORMAT_4 " 8@%4"
#define USDT_FORMAT_6 USDT_FORMAT_5 " 8@%5"
#define USDT_FORMAT_7 USDT_FORMAT_6 " 8@%6"
#define USDT_FORMAT_8 USDT_FORMAT_7 " 8@%7"
#define USDT_OPERANDS_1(value) "r"(value)
#define USDT_OPERANDS_2(value, ...) "r"(value), USDT_OPERANDS_1(__VA_ARGS__)
#define USDT_OPERANDS_3(value, ...) "r"(value), USDT_OPERANDS_2(__VA_ARGS__)
#define USDT_OPERANDS_4(value, ...) "r"(value), USDT_OPERANDS_3(__VA_ARGS__)
#define USDT_OPERANDS_5(value, ...) "r"(value), USDT_OPERANDS_4(__VA_ARGS__)
#define USDT_OPERANDS_6(value, ...) "r"(value), USDT_OPERANDS_5(__VA_ARGS__)
#define USDT_OPERANDS_7(value, ...) "r"(value), USDT_OPERANDS_6(__VA_ARGS__)
#define USDT_OPERANDS_8(value, ...) "r"(value), USDT_OPERANDS_7(__VA_ARGS__)

// Tracers compare this byte's address with the one in a note, to learn whether the file has been
// prelinked. All the probes of a program share it, ours or not.
__asm__(".pushsection .stapsdt.base, \"aG\", %progbits, .stapsdt.base, comdat\n"
        ".weak _.stapsdt.base\n .hidden _.stapsdt.base\n _.stapsdt.base: .byte 0\n .popsection");

#define USDT_PROBE(count, provider, name, ...) \
    __asm__ volatile("1: nop\n .pushsection .note.stapsdt, \"\", %%note\n .balign 4\n" \
                     ".4byte 8, 3f - 2f, 3\n .asciz \"stapsdt\"\n" \
                     "2: .8byte 1b, _.stapsdt.base, 0\n" \
                     ".asciz \"" #provider "\", \"" #name "\", \"" USDT_FORMAT_##count \
                     "\"\n" \
                     "3: .balign 4\n .popsection" \
                     : \
                     : USDT_OPERANDS_##count(__VA_ARGS__))
