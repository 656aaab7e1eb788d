/*
 * A frame that realigns the stack without a frame pointer, as ciphers do, for the single-step test. It has no tables.
 * int hand_written(int (*callback)(int), int x)
 */
	.text
	.globl	hand_written
	.type	hand_written, %function
hand_written:
	stp	x19, x30, [sp, #-32]!
	str	x20, [sp, #16]
	mov	x9, sp
	sub	x10, sp, #96
	and	sp, x10, #-64
	str	x9, [sp, #88]
	mov	x19, x0
	mov	w20, #2
1:	mov	w0, w20
	blr	x19
	subs	w20, w20, #1
	b.ne	1b
	ldr	x9, [sp, #88]
	mov	sp, x9
	ldr	x20, [sp, #16]
	ldp	x19, x30, [sp], #32
	ret
	.size	hand_written, . - hand_written

	.section .note.GNU-stack, "", %progbits
