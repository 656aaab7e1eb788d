#include "output.inc"
	output .quad
	.text
	.globl _start
_start:
	ldr	x0, =stack_top
	mov	sp, x0
	.irp n, 1,2,3,4,5,6,7,8,9,10,11,12,13,14,15,16,17,18,19,20,21,22,23,24,25,26,27,28,29
	ldr	x\n, =VALUE64(\n)
	.endr
	ldr	x0, =dumps
	cmp	x0, x0
	bl	fpwalk_regs_load
first_return:
	add	x0, x0, DUMP_BYTES
	bl	fpwalk_regs_load
second_return:
	cset	x19, ne		/* fail if the flags changed */
	mov	x0, 1
	ldr	x1, =dumps
	mov	x2, OUTPUT_BYTES
	mov	x8, 64		/* write */
	svc	0
	mov	x0, x19
	mov	x8, 93		/* exit */
	svc	0
