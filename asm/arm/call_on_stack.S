/*
 * void fpwalk_call_on_stack(void *argument, void (*function)(void *), void *top) for arm32, as ARM or as Thumb-2.
 *
 * Calls the function with sp at top, which is aligned to 16 bytes.
 */
	.pushsection .text.fpwalk_call_on_stack, "ax", %progbits
	.globl	fpwalk_call_on_stack
	.hidden	fpwalk_call_on_stack
	.type	fpwalk_call_on_stack, %function
	.p2align 2
fpwalk_call_on_stack:
	push	{r4, lr}
	mov	r4, sp
	mov	sp, r2
	blx	r1
	mov	sp, r4
	pop	{r4, pc}
	.size	fpwalk_call_on_stack, . - fpwalk_call_on_stack
	.popsection
