/*
 * void fpwalk_call_on_stack(void *argument, void (*function)(void *), void *top) for 32-bit powerpc.
 *
 * Calls the function with sp at top, which is aligned to 16 bytes. The back chain leads to the old stack.
 */
	.pushsection .text.fpwalk_call_on_stack, "ax", %progbits
	.globl	fpwalk_call_on_stack
	.hidden	fpwalk_call_on_stack
	.type	fpwalk_call_on_stack, %function
	.p2align 2
fpwalk_call_on_stack:
	mflr	0
	stw	0, 4(1)
	stwu	1, -16(5)
	mr	1, 5
	mtctr	4
	bctrl
	lwz	1, 0(1)
	lwz	0, 4(1)
	mtlr	0
	blr
	.size	fpwalk_call_on_stack, . - fpwalk_call_on_stack
	.popsection
