/*
 * void fpwalk_call_on_stack(void *argument, void (*function)(void *), void *top) for riscv64 and riscv32.
 *
 * Calls the function with sp at top, which is aligned to 16 bytes.
 */
	.pushsection .text.fpwalk_call_on_stack, "ax", %progbits
	.globl	fpwalk_call_on_stack
	.hidden	fpwalk_call_on_stack
	.type	fpwalk_call_on_stack, %function
	.p2align 2
fpwalk_call_on_stack:
	.if FPWALK_REGISTER_BYTES == 8
	sd	ra, -8(a2)
	sd	sp, -16(a2)
	.else
	sw	ra, -8(a2)
	sw	sp, -16(a2)
	.endif
	addi	sp, a2, -16
	jalr	a1
	.if FPWALK_REGISTER_BYTES == 8
	ld	ra, 8(sp)
	ld	sp, 0(sp)
	.else
	lw	ra, 8(sp)
	lw	sp, 0(sp)
	.endif
	ret
	.size	fpwalk_call_on_stack, . - fpwalk_call_on_stack
	.popsection
