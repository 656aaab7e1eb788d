#include "output.inc"
	output .long
	.text
	.globl _start
_start:
	movl	$stack_top + 4, %esp
	movl	$(VALUE32(1)), %ebx
	movl	$(VALUE32(2)), %ecx
	movl	$(VALUE32(3)), %edx
	movl	$(VALUE32(4)), %esi
	movl	$(VALUE32(5)), %edi
	movl	$(VALUE32(6)), %ebp
	movl	$dumps, %eax	/* the argument goes on the stack too */
	pushl	%eax
	pushl	$0xad7		/* every arithmetic flag */
	popfl
	call	fpwalk_regs_load
first_return:
	leal	DUMP_BYTES(%eax), %eax
	movl	%eax, (%esp)
	call	fpwalk_regs_load
second_return:
	movl	$1, %ebx
	movl	$dumps, %ecx
	movl	$(OUTPUT_BYTES), %edx
	movl	$4, %eax	/* write */
	int	$0x80
	xorl	%ebx, %ebx
	movl	$1, %eax	/* exit */
	int	$0x80
