# Functions of 0x40 bytes, in the order that tests/it/chains.rs lists. Each builds its record in 0x10 bytes.

.option norvc
.option norelax

.macro function name
	.balign 0x40
	.type \name, @function
	.size \name, 0x40
\name:
	addi sp, sp, -16
	sd ra, 8(sp)
	sd s0, 0(sp)
	addi s0, sp, 16
.endm

.macro leave
	ld ra, 8(sp)
	ld s0, 0(sp)
	addi sp, sp, 16
	ret
.endm

function far_caller
	call main
	leave

function short_of_registers
	add ra, a0, a1
	sd ra, 0(a2)
	jal main
	leave

function dispatcher
	jalr a0
	leave

function main
	jal dispatcher
	leave
	.balign 0x40
