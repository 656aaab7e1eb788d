// Stands in for a kernel and for a program. Functions lie 0x40 bytes apart, and the first call of each returns to +0xc.
    .macro function name, body:vararg
    .balign 0x40
    .type \name, %function
\name:
    .irp line, \body
    \line
    .endr
    ret
    .size \name, . - \name
    .endm

    .macro with_record name, calls:vararg
    function \name, "stp x29, x30, [sp, -16]!", "mov x29, sp", \calls, "ldp x29, x30, [sp], 16"
    .endm

    .text
    .globl _stext
_stext:
    function leaf, "nop"
    with_record middle, "bl leaf"
    with_record outer, "bl middle", "blr x1"
    with_record kthread, "bl outer"
    function bare, "str x30, [sp, -16]!", "nop", "bl leaf", "ldr x30, [sp], 16"
    with_record mixed, "bl bare", "bl leaf"
    with_record main, "bl outer", "bl mixed"
    with_record work, "cbz x0, work.cold", "nop"
    function work.cold, "nop", "nop", "bl leaf", "b work + 12"
    with_record start_thread, "bl work"
