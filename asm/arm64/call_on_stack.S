/*
 * void fpwalk_call_on_stack(void *argument, void (*function)(void *), void *top) for arm64.
 *
 * Calls the function with sp at top, which is aligned to 16 bytes.
 */
	.pushsection .text.fpwalk_call_on_stack, "ax", %progbits
	.globl	fpwalk_call_on_stack
	.hidden	fpwalk_call_on_stack
	.type	fpwalk_call_on_stack, %function
	.p2align 2
fpwalk_call_on_stack:
	stp	x29, x30, [sp, #-16]!
	mov	x29, sp
	mov	sp, x2
	blr	x1
	mov	sp, x29
	ldp	x29, x30, [sp], #16
	ret
	.size	fpwalk_call_on_stack, . - fpwalk_call_on_stack
	.popsection
