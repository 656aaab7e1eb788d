#include "output.inc"
	output .long

	.macro	load register, value
	lis	\register, (\value)@ha
	addi	\register, \register, (\value)@l
	.endm

	.text
	.globl _start
	.type _start, @function
_start:
	load	1, stack_top
	load	3, VALUE32(35)
	mtctr	3
	load	3, VALUE32(0)
	mr	0, 3
	.irp n, 2,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29,30,31
	load	\n, VALUE32(\n)
	.endr
	load	3, dumps
	bl	fpwalk_regs_load
first_return:
	addi	3, 3, DUMP_BYTES
	bl	fpwalk_regs_load
second_return:
	li	3, 1
	load	4, dumps
	li	5, OUTPUT_BYTES
	li	0, 4		/* write */
	sc
	li	3, 0
	li	0, 1		/* exit */
	sc
