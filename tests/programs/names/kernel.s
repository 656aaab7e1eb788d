# Stands in for a kernel when linked, and for a module when not.
    .macro function name
    .globl \name
    .type \name, %function
\name:
    .fill 0x40
    .size \name, 0x40
    .endm

    .text
    .globl _stext
_stext:
    function schedule
    function do_exit

    .section .init.text, "ax"
    function probe

    .section .text.unlikely, "ax"
    function panic
