// What a borrowed thread runs on x86-64. stub.h describes the method and the work area, and
// scripts/poireau/attach/x86_64.py is the other half.
//
//   rbx, rsp  the work area, below       r12  dlopen
//   rbp       15 registers, flags, rip   r13  __errno_location
//   r15       0 for a memory file, or -1 r14  dlerror, or 0
#if defined(__x86_64__)
#include "stub.h"

// x87, SSE, AVX and AVX-512. glibc touches no other state.
#define COMPONENTS 0xe7
#define RED_ZONE 128

    .section .poireau_stub, "", @progbits

wait:
    lea TIMEOUT(%rbx), %rdx
    mov PATIENCE(%rbx), %rax
    mov %rax, 8(%rdx)
    incq STAGE(%rbx)
    xor %edi, %edi
    xor %esi, %esi
    xor %r10d, %r10d
    mov $SYS_ppoll, %eax
    syscall
    ret

    .org ENTER, 0xcc
    lea MASK_DURING(%rbx), %rsi
    call set_mask
    mov $COMPONENTS, %eax
    xor %edx, %edx
    xsave64 VECTORS(%rbx)
    call *%r13
    mov %rax, %r13
    mov (%r13), %eax
    mov %eax, ERRNO(%rbx)

    test %r15, %r15
    js 1f
    lea NAME(%rbx), %rdi
    mov $MFD_CLOEXEC, %esi
    mov $SYS_memfd_create, %eax
    syscall
    mov %rax, %r15
    call wait // the analyzer fills the file, and only then the path

1:  lea PATH(%rbx), %rdi
    cmpb $0, (%rdi)
    je 2f
    mov MODE(%rbx), %esi
    call *%r12
    mov %rax, HANDLE(%rbx)
    test %rax, %rax
    jnz 2f
    test %r14, %r14
    jz 2f
    call *%r14
    mov %rax, MESSAGE(%rbx)

2:  mov %r15, %rdi
    test %rdi, %rdi
    js 3f
    mov $SYS_close, %eax
    syscall

3:  mov ERRNO(%rbx), %eax
    mov %eax, (%r13)
    mov $COMPONENTS, %eax
    xor %edx, %edx
    xrstor64 VECTORS(%rbx)
    call wait // the analyzer does the rest, if it lives

    lea MASK_AFTER(%rbx), %rsi
    call set_mask
    mov %rbp, %rsp
    .irp register, r15, r14, r13, r12, rbp, rbx, r11, r10, r9, r8, rax, rcx, rdx, rsi, rdi
    pop %\register
    .endr
    popfq
    ret $RED_ZONE

set_mask:
    mov $SIG_SETMASK, %edi
    xor %edx, %edx
    mov $8, %r10d
    mov $SYS_rt_sigprocmask, %eax
    syscall
    ret
#endif

    .section .note.GNU-stack, "", %progbits
