/*
 * void fpwalk_regs_load(uint64_t regs[33]) for arm64.
 *
 * Slot n is xn, slot 31 is sp and slot 32 is the caller's pc. No register or flag changes.
 */
	.pushsection .text.fpwalk_regs_load, "ax", %progbits
	.globl	fpwalk_regs_load
	.type	fpwalk_regs_load, %function
	.p2align 2
fpwalk_regs_load:
	.cfi_startproc
	hint	34			/* bti c, which older assemblers lack */
	.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30
	str	x\n, [x0, 8 * \n]
	.endr
	mov	x1, sp			/* no store takes sp as its source */
	stp	x1, x30, [x0, 8 * 31]
	ldr	x1, [x0, 8 * 1]
	ret
	.cfi_endproc
	.size	fpwalk_regs_load, . - fpwalk_regs_load
	.popsection

	.pushsection .note.GNU-stack, "", %progbits
	.popsection
