/*
 * void fpwalk_call_on_stack(void *argument, void (*function)(void *), void *top) for i386.
 *
 * Calls the function with sp at top, which is aligned to 16 bytes.
 */
	.pushsection .text.fpwalk_call_on_stack, "ax", %progbits
	.globl	fpwalk_call_on_stack
	.hidden	fpwalk_call_on_stack
	.type	fpwalk_call_on_stack, %function
	.p2align 2
fpwalk_call_on_stack:
	push	%ebp
	mov	%esp, %ebp
	mov	16(%ebp), %esp
	sub	$12, %esp
	pushl	8(%ebp)
	call	*12(%ebp)
	leave
	ret
	.size	fpwalk_call_on_stack, . - fpwalk_call_on_stack
	.popsection
