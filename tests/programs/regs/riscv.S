#include "output.inc"
#if __riscv_xlen == 64
#define VALUE VALUE64
	output .quad
#else
#define VALUE VALUE32
	output .long
#endif
	.option norelax
	.text
	.globl _start
_start:
	.irp n, 3,4,5,6,7,8,9,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	li	x\n, VALUE(\n)
	.endr
	lla	sp, stack_top
	lla	a0, dumps
	jal	fpwalk_regs_load
first_return:
	addi	a0, a0, DUMP_BYTES
	jal	fpwalk_regs_load
second_return:
	li	a0, 1
	lla	a1, dumps
	li	a2, OUTPUT_BYTES
	li	a7, 64		/* write */
	ecall
	li	a0, 0
	li	a7, 93		/* exit */
	ecall
