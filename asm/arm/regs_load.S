/*
 * void fpwalk_regs_load(uint64_t regs[16]) for arm32. It assembles as ARM or as Thumb-2.
 *
 * Slot n is rn, zero-extended. Slot 15 is the caller's pc without the Thumb bit, as the kernel samples it;
 * slot 14 keeps the bit. No register or flag changes.
 * Rust includes this file without the C preprocessor, so it defines FPWALK_LOW_HALF itself.
 */
#ifdef __ARMEB__
#define FPWALK_LOW_HALF 4
#else
#define FPWALK_LOW_HALF 0
#endif

	.syntax unified
	.pushsection .text.fpwalk_regs_load, "ax", %progbits
	.globl	fpwalk_regs_load
	.type	fpwalk_regs_load, %function
	.p2align 2
fpwalk_regs_load:
	.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14
	str	r\n, [r0, #8 * \n + FPWALK_LOW_HALF]
	.endr
	bic	r1, lr, #1
	str	r1, [r0, #8 * 15 + FPWALK_LOW_HALF]
	mov	r1, #0
	.irp n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15
	str	r1, [r0, #8 * \n + 4 - FPWALK_LOW_HALF]
	.endr
	ldr	r1, [r0, #8 * 1 + FPWALK_LOW_HALF]
	bx	lr
	.size	fpwalk_regs_load, . - fpwalk_regs_load
	.popsection

	.pushsection .note.GNU-stack, "", %progbits
	.popsection
