/*
 * Zcmp's pushes and pops, for the single-step test. They have no tables.
 * int hand_written(int (*callback)(int), int x)
 */
	.macro function name
	.globl	\name
	.type	\name, @function
\name:
	.endm

	.text
function hand_written
	cm.push	{ra, s0-s1}, -48
	cm.mvsa01 s0, s1
	call	returns_zero
	cm.mva01s s0, s1
	call	pops_and_jumps
	cm.mva01s s0, s1
	call	with_frame_pointer
	cm.popret {ra, s0-s1}, 48
	.size	hand_written, . - hand_written

function returns_zero
	cm.push	{ra}, -16
	mv	a5, a0
	jalr	a5
	cm.popretz {ra}, 16
	.size	returns_zero, . - returns_zero

/* Every register, and more stack than the push can allocate. */
function pops_and_jumps
	cm.push	{ra, s0-s11}, -112
	addi	sp, sp, -256
	mv	s11, a0
	li	s0, 1
	jalr	s11
	mv	a5, s11
	addi	sp, sp, 256
	cm.pop	{ra, s0-s11}, 112
	jr	a5
	.size	pops_and_jumps, . - pops_and_jumps

/* A push stores s0 above ra, so what lies below s0 here is no frame record. */
function with_frame_pointer
	cm.push	{ra, s0}, -16
	addi	s0, sp, 16
	slli	a1, a1, 4
	sub	sp, sp, a1
	mv	a5, a0
	jalr	a5
	addi	sp, s0, -16
	cm.popret {ra, s0}, 16
	.size	with_frame_pointer, . - with_frame_pointer

	.section .note.GNU-stack, "", @progbits
