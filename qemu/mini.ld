/*
 * Keeps the code that a recorder doesn't run apart from the code that it does. A page fault maps 64 KiB of a program, so
 * all of it would otherwise be resident. A section is named after its function, and a module is `4name` in that.
 */
SECTIONS {
    .text.apart : {
        *(.text.*clap*)
        *(.text.*6ptrace* .text.*4dump* .text.*8coredump* .text.*8selftest* .text.*4live*)
        *(.text.*3cli6script* .text.*3cli6report* .text.*3cli6folded* .text.*3cli4info* .text.*3cli6inject*)
        *(.text.*3cli5stack* .text.*7summary* .text.*6fpwalk6output*)
        *(.text.*7profile6replay* .text.*7profile7session* .text.*7profile6filter* .text.*7profile8pipeline*)
        *(.text.*7profile10read_ahead* .text.*7profile5input* .text.*7profile5names*)
        *(.text.*4perf6reader* .text.*4perf4open* .text.*4perf5order* .text.*4perf5chunk* .text.*4perf10tracepoint*)
        *(.text.*3cli*)
        *(.text.*4arch3arm*)
        *(.text.*4arch4mips*)
    }
} INSERT BEFORE .text;
