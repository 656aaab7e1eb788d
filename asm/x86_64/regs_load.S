/*
 * void fpwalk_regs_load(uint64_t regs[24]) for x86-64.
 *
 * The slots are ax bx cx dx si di bp sp ip flags cs ss ds es fs gs r8-r15, where sp and ip are the
 * caller's after the return. No register or flag changes.
 */
	.pushsection .text.fpwalk_regs_load, "ax", @progbits
	.globl	fpwalk_regs_load
	.type	fpwalk_regs_load, @function
	.p2align 4
fpwalk_regs_load:
	.cfi_startproc
	endbr64
	movq	%rax, 8 * 0(%rdi)
	movq	%rbx, 8 * 1(%rdi)
	movq	%rcx, 8 * 2(%rdi)
	movq	%rdx, 8 * 3(%rdi)
	movq	%rsi, 8 * 4(%rdi)
	movq	%rdi, 8 * 5(%rdi)
	movq	%rbp, 8 * 6(%rdi)
	leaq	8(%rsp), %rax
	movq	%rax, 8 * 7(%rdi)
	movq	(%rsp), %rax
	movq	%rax, 8 * 8(%rdi)
	pushfq
	.cfi_adjust_cfa_offset 8
	popq	%rax
	.cfi_adjust_cfa_offset -8
	movq	%rax, 8 * 9(%rdi)
	movl	%cs, %eax
	movq	%rax, 8 * 10(%rdi)
	movl	%ss, %eax
	movq	%rax, 8 * 11(%rdi)
	movl	%ds, %eax
	movq	%rax, 8 * 12(%rdi)
	movl	%es, %eax
	movq	%rax, 8 * 13(%rdi)
	movl	%fs, %eax
	movq	%rax, 8 * 14(%rdi)
	movl	%gs, %eax
	movq	%rax, 8 * 15(%rdi)
	.irp n, 8,9,10,11,12,13,14,15
	movq	%r\n, 8 * (8 + \n)(%rdi)
	.endr
	movq	8 * 0(%rdi), %rax
	ret
	.cfi_endproc
	.size	fpwalk_regs_load, . - fpwalk_regs_load
	.popsection

	.pushsection .note.GNU-stack, "", %progbits
	.popsection
