#include "output.inc"
	output .quad
	.text
	.globl _start
_start:
	leaq	stack_top(%rip), %rsp
	leaq	dumps(%rip), %rdi
	movabsq	$(VALUE64(0)), %rax
	movabsq	$(VALUE64(1)), %rbx
	movabsq	$(VALUE64(2)), %rcx
	movabsq	$(VALUE64(3)), %rdx
	movabsq	$(VALUE64(4)), %rsi
	movabsq	$(VALUE64(6)), %rbp
	.irp n, 8,9,10,11,12,13,14,15
	movabsq	$(VALUE64(8 + \n)), %r\n
	.endr
	pushq	$0xad7		/* every arithmetic flag */
	popfq
	call	fpwalk_regs_load
first_return:
	leaq	DUMP_BYTES(%rdi), %rdi
	call	fpwalk_regs_load
second_return:
	movl	$1, %edi
	leaq	dumps(%rip), %rsi
	movl	$(OUTPUT_BYTES), %edx
	movl	$1, %eax	/* write */
	syscall
	xorl	%edi, %edi
	movl	$60, %eax	/* exit */
	syscall
