/*
 * APCS frames, in which fp points at the saved pc, above lr, sp and fp; for the single-step test.
 * They have no tables.
 * int hand_written(int (*callback)(int), int x)
 */
	.macro function name
	.globl	\name
	.type	\name, %function
\name:
	.endm

	.syntax unified
	.arm
	.text
function hand_written
	mov	ip, sp
	push	{r4, r5, fp, ip, lr, pc}
	sub	fp, ip, #4
	mov	r4, r0
	mov	r5, r1
	bl	apcs_leaf
	mov	r0, r4
	mov	r1, r5
	bl	apcs_varargs
	ldm	sp, {r4, r5, fp, sp, pc}
	.size	hand_written, . - hand_written

function apcs_leaf
	mov	ip, sp
	push	{fp, ip, lr, pc}
	sub	fp, ip, #4
	add	r0, r1, #1
	ldm	sp, {fp, sp, lr}
	bx	lr
	.size	apcs_leaf, . - apcs_leaf

/* The argument registers lie between the record and the caller's sp. */
function apcs_varargs
	mov	ip, sp
	push	{r0, r1, r2, r3}
	push	{fp, ip, lr, pc}
	sub	fp, ip, #20
	sub	sp, sp, r1, lsl #3
	blx	r0
	ldmdb	fp, {fp, sp, pc}
	.size	apcs_varargs, . - apcs_varargs

	.section .note.GNU-stack, "", %progbits
