/*
 * void fpwalk_regs_load(uint64_t regs[32]) for riscv32 and riscv64.
 *
 * Slot 0 is the caller's pc, and slot n is xn. No register changes.
 * Rust includes this file without the C preprocessor, so it defines FPWALK_REGISTER_BYTES itself.
 */
#define FPWALK_REGISTER_BYTES (__riscv_xlen / 8)

	.macro fpwalk_store register, slot
	.if FPWALK_REGISTER_BYTES == 8
	sd	\register, 8 * \slot(a0)
	.else
	sw	\register, 8 * \slot(a0)
	sw	zero, 8 * \slot + 4(a0)
	.endif
	.endm

	.pushsection .text.fpwalk_regs_load, "ax", %progbits
	.globl	fpwalk_regs_load
	.type	fpwalk_regs_load, %function
	.p2align 2
fpwalk_regs_load:
	.cfi_startproc
	fpwalk_store ra, 0
	.irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	fpwalk_store x\n, \n
	.endr
	ret
	.cfi_endproc
	.size	fpwalk_regs_load, . - fpwalk_regs_load
	.popsection

	.purgem fpwalk_store

	.pushsection .note.GNU-stack, "", %progbits
	.popsection
