/*
 * void fpwalk_call_on_stack(void *argument, void (*function)(void *), void *top) for mips.
 *
 * Calls the function with sp at top, which is aligned to 16 bytes. An o32 function may use the 16 bytes above its sp.
 */
	.pushsection .text.fpwalk_call_on_stack, "ax", %progbits
	.globl	fpwalk_call_on_stack
	.hidden	fpwalk_call_on_stack
	.type	fpwalk_call_on_stack, %function
	.p2align 2
fpwalk_call_on_stack:
	.set	push
	.set	noreorder
	.if FPWALK_REGISTER_BYTES == 8
	sd	$31, -8($6)
	sd	$29, -16($6)
	daddiu	$29, $6, -32
	.else
	sw	$31, -8($6)
	sw	$29, -16($6)
	addiu	$29, $6, -32
	.endif
	move	$25, $5
	jalr	$25
	nop
	.if FPWALK_REGISTER_BYTES == 8
	ld	$31, 24($29)
	jr	$31
	ld	$29, 16($29)
	.else
	lw	$31, 24($29)
	jr	$31
	lw	$29, 16($29)
	.endif
	.set	pop
	.size	fpwalk_call_on_stack, . - fpwalk_call_on_stack
	.popsection
