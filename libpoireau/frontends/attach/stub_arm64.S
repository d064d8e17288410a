// What a borrowed thread runs on arm64. stub.h describes the method and the work area, and
// scripts/poireau/attach/arm64.py is the other half.
//
//   x19, sp  the work area        x22  dlerror, or 0
//   x20      dlopen               x23  0 for a memory file, or -1
//   x21      __errno_location     x24  a signal frame, with every register and the signal mask
//
// No indirect branch leads here, so BTI needs no landing pad; and no return address is signed.
#if defined(__aarch64__)
#include "stub.h"

    .section .poireau_stub, "", %progbits
    .balign 4

wait:
    add x2, x19, TIMEOUT
    ldr x0, [x19, PATIENCE]
    str x0, [x2, 8]
    ldr x0, [x19, STAGE]
    add x0, x0, 1
    str x0, [x19, STAGE]
    mov x0, 0
    mov x1, 0
    mov x3, 0
    mov x8, SYS_ppoll
    svc 0
    ret

    .org ENTER
    mov x0, SIG_SETMASK
    add x1, x19, MASK_DURING
    mov x2, 0
    mov x3, 8
    mov x8, SYS_rt_sigprocmask
    svc 0
    blr x21
    mov x21, x0
    ldr w0, [x21]
    str w0, [x19, ERRNO]

    tbnz x23, 63, 1f
    add x0, x19, NAME
    mov x1, MFD_CLOEXEC
    mov x8, SYS_memfd_create
    svc 0
    mov x23, x0
    bl wait // the analyzer fills the file, and only then the path

1:  add x0, x19, PATH
    ldrb w1, [x0]
    cbz w1, 2f
    ldr w1, [x19, MODE]
    blr x20
    str x0, [x19, HANDLE]
    cbnz x0, 2f
    cbz x22, 2f
    blr x22
    str x0, [x19, MESSAGE]

2:  tbnz x23, 63, 3f
    mov x0, x23
    mov x8, SYS_close
    svc 0

3:  ldr w0, [x19, ERRNO]
    str w0, [x21]
    bl wait // the analyzer does the rest, if it lives

    mov sp, x24
    mov x8, SYS_rt_sigreturn
    svc 0

// Without this note the linker turns BTI off for the whole object.
#ifdef __ARM_FEATURE_BTI_DEFAULT
    .section .note.gnu.property, "a"
    .balign 8
    .long 4, 16, 5 // NT_GNU_PROPERTY_TYPE_0
    .asciz "GNU"
    .long 0xc0000000, 4, 3, 0 // GNU_PROPERTY_AARCH64_FEATURE_1_AND: BTI and PAC
#endif
#endif

    .section .note.GNU-stack, "", %progbits
