/*
 * void fpwalk_regs_load(uint64_t regs[37]) for 32-bit powerpc.
 *
 * Stores the caller's registers by perf's numbers. The slots of nip and link get the return address.
 * Registers are written as bare numbers, which every assembler takes.
 */
	.macro	fpwalk_store register, slot
	stw	\register, 8 * \slot + 4(3)
	.endm

	.pushsection .text.fpwalk_regs_load, "ax", @progbits
	.globl	fpwalk_regs_load
	.type	fpwalk_regs_load, @function
	.p2align 2
fpwalk_regs_load:
	.irp	n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	fpwalk_store \n, \n
	.endr
	mflr	0
	fpwalk_store 0, 32
	fpwalk_store 0, 36
	mfctr	0
	fpwalk_store 0, 35
	/* The upper halves, and the slots of msr and orig_r3, which user code can't read. */
	li	0, 0
	fpwalk_store 0, 33
	fpwalk_store 0, 34
	.irp	n, 0,1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31,32,33,34,35,36
	stw	0, 8 * \n(3)
	.endr
	lwz	0, 4(3)
	blr
	.size	fpwalk_regs_load, . - fpwalk_regs_load
	.popsection

	.purgem fpwalk_store

	.pushsection .note.GNU-stack, "", @progbits
	.popsection
