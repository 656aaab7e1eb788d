/*
 * Frame records that Debian 12's compilers don't emit, for the single-step test. They have no tables.
 * int hand_written(int (*callback)(int), int x)
 */
#if __riscv_xlen == 64
#define STORE sd
#define LOAD ld
#else
#define STORE sw
#define LOAD lw
#endif
#define WORD (__riscv_xlen / 8)

	.macro function name
	.globl	\name
	.type	\name, @function
\name:
	.endm

	.macro enter size
	addi	sp, sp, -\size
	STORE	ra, \size - WORD(sp)
	STORE	s0, \size - 2 * WORD(sp)
	addi	s0, sp, \size
	.endm

	.macro return size
	LOAD	ra, \size - WORD(sp)
	LOAD	s0, \size - 2 * WORD(sp)
	addi	sp, sp, \size
	ret
	.endm

	.text
function hand_written
	enter	32
	STORE	a0, 0(sp)
	mv	a0, a1
	call	gcc14_leaf
	call	gcc13_leaf
	call	gcc14_scheduled_leaf
	LOAD	a5, 0(sp)
	jalr	a5
	return	32
	.size	hand_written, . - hand_written

/* From gcc 14 on, a leaf keeps the whole record. */
function gcc14_leaf
	enter	16
	addi	a0, a0, 1
	return	16
	.size	gcc14_leaf, . - gcc14_leaf

/* Before, it kept only s0, in the return address's slot. */
function gcc13_leaf
	addi	sp, sp, -16
	STORE	s0, 16 - WORD(sp)
	addi	s0, sp, 16
	addi	a0, a0, 1
	LOAD	s0, 16 - WORD(sp)
	addi	sp, sp, 16
	ret
	.size	gcc13_leaf, . - gcc13_leaf

/* The scheduler may set s0 before ra is stored, and reload ra ahead of the body. */
function gcc14_scheduled_leaf
	addi	sp, sp, -16
	STORE	s0, 16 - 2 * WORD(sp)
	addi	s0, sp, 16
	slli	a5, a0, 1
	STORE	ra, 16 - WORD(sp)
	LOAD	ra, 16 - WORD(sp)
	add	a0, a0, a5
	LOAD	s0, 16 - 2 * WORD(sp)
	addi	sp, sp, 16
	ret
	.size	gcc14_scheduled_leaf, . - gcc14_scheduled_leaf

	.section .note.GNU-stack, "", @progbits
