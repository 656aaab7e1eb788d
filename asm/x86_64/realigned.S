/*
 * Frames that realign the stack without a frame pointer, as ciphers do, for the single-step test. They have no tables.
 * int hand_written(int (*callback)(int), int x)
 */
	.macro function name
	.globl	\name
	.type	\name, @function
\name:
	.endm

	.text
/* The old sp lies in a slot of the aligned frame. */
function hand_written
	movq	%rsp, %rax
	pushq	%rbx
	pushq	%rbp
	subq	$96, %rsp
	andq	$-64, %rsp
	movq	%rax, 88(%rsp)
	movq	%rdi, %rbx
	movl	$2, %ebp
1:	movl	%ebp, %edi
	call	sp_in_scratch_register
	movl	%eax, %edi
	call	*%rbx
	decl	%ebp
	jnz	1b
	movq	88(%rsp), %rsi
	movq	-16(%rsi), %rbp
	movq	-8(%rsi), %rbx
	leaq	(%rsi), %rsp
	ret
	.size	hand_written, . - hand_written

function sp_in_scratch_register
	movq	%rsp, %r11
	pushq	%rbx
	subq	$64, %rsp
	andq	$-32, %rsp
	movl	$2, %ebx
1:	movl	%ebx, (%rsp)
	addl	(%rsp), %edi
	decl	%ebx
	jnz	1b
	movl	%edi, %eax
	movq	-8(%r11), %rbx
	movq	%r11, %rsp
	ret
	.size	sp_in_scratch_register, . - sp_in_scratch_register

	.section .note.GNU-stack, "", @progbits
