/*
 * void fpwalk_regs_load(uint64_t regs[32]) for mips o32, n32 and n64, in both byte orders.
 *
 * Slot 0 is the caller's pc, and slot n is $n. o32 registers are zero-extended. No register changes.
 * Rust includes this file without the C preprocessor, so it defines the two constants itself.
 */
#if _MIPS_SIM == _ABIO32
#define FPWALK_REGISTER_BYTES 4
#else
#define FPWALK_REGISTER_BYTES 8
#endif
#ifdef __MIPSEB__
#define FPWALK_LOW_HALF 4
#else
#define FPWALK_LOW_HALF 0
#endif

	.macro fpwalk_store register, slot
	.if FPWALK_REGISTER_BYTES == 8
	sd	\register, 8 * \slot($4)
	.else
	sw	\register, 8 * \slot + FPWALK_LOW_HALF($4)
	sw	$0, 8 * \slot + 4 - FPWALK_LOW_HALF($4)
	.endif
	.endm

	.pushsection .text.fpwalk_regs_load, "ax", %progbits
	.set	push
	.set	noat
	.set	noreorder
	.globl	fpwalk_regs_load
	.type	fpwalk_regs_load, %function
	.p2align 2
fpwalk_regs_load:
	.cfi_startproc
	fpwalk_store $31, 0
	.irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	fpwalk_store $\n, \n
	.endr
	jr	$31
	nop
	.cfi_endproc
	.size	fpwalk_regs_load, . - fpwalk_regs_load
	.set	pop
	.popsection

	.purgem fpwalk_store

	.pushsection .note.GNU-stack, "", %progbits
	.popsection
