#include "output.inc"
	output .long
	.syntax unified
	.text
	.globl _start
	.type _start, %function
_start:
	ldr	r0, =stack_top
	mov	sp, r0
	.irp n, 1,2,3,4,5,6,7,8,9,10,11,12
	ldr	r\n, =VALUE32(\n)
	.endr
	ldr	r0, =dumps
	cmp	r0, #0
	bl	fpwalk_regs_load
first_return:
	add	r0, r0, #DUMP_BYTES
	bl	fpwalk_regs_load
second_return:
	ite	eq		/* fail if the flags changed */
	moveq	r4, #1
	movne	r4, #0
	mov	r0, #1
	ldr	r1, =dumps
	ldr	r2, =OUTPUT_BYTES
	mov	r7, #4		/* write */
	svc	0
	mov	r0, r4
	mov	r7, #1		/* exit */
	svc	0
