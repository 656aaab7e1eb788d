/* Stands in for the C library on the riscv and mips ABIs for which Debian has none. */
#include "shapes.h"

#ifdef __riscv
enum { SIGUSR1 = 10, SIGUSR2 = 12, SA_SIGINFO = 4, SIGSET_BYTES = 8, SYS_EXIT = 93, SYS_SIGACTION = 134 };
struct action { void *handler; long flags; char mask[SIGSET_BYTES]; };

__asm__(".globl _start; .type _start, @function; _start:\n"
	".option push; .option norelax; lla gp, __global_pointer$; .option pop\n"
	"li s0, 0; call main; call leave\n"
	".size _start, . - _start");

static void system_call(long number, long first, long second, long third, long fourth)
{
	register long a7 __asm__("a7") = number, a0 __asm__("a0") = first, a1 __asm__("a1") = second;
	register long a2 __asm__("a2") = third, a3 __asm__("a3") = fourth;
	__asm__ volatile("ecall" : "+r"(a0) : "r"(a7), "r"(a1), "r"(a2), "r"(a3) : "memory");
}
#else
enum { SIGUSR1 = 16, SIGUSR2 = 17, SA_SIGINFO = 8, SIGSET_BYTES = 16 };
#if _MIPS_SIM == _ABIO32
enum { SYS_EXIT = 4001, SYS_SIGACTION = 4194 };
#elif _MIPS_SIM == _ABIN32
enum { SYS_EXIT = 6058, SYS_SIGACTION = 6013 };
#else
enum { SYS_EXIT = 5058, SYS_SIGACTION = 5013 };
#endif
struct action { int flags; void *handler; char mask[SIGSET_BYTES]; };

int main(void);

void __start(void)
{
	main();
	leave();
}

static void system_call(long number, long first, long second, long third, long fourth)
{
	register long v0 __asm__("$2") = number, a0 __asm__("$4") = first, a1 __asm__("$5") = second;
	register long a2 __asm__("$6") = third, a3 __asm__("$7") = fourth;
	__asm__ volatile("syscall" : "+r"(v0), "+r"(a3) : "r"(a0), "r"(a1), "r"(a2) : "memory");
}
#endif

/* The hand-written frames are linked without handlers. */
#pragma weak on_signal
#pragma weak on_signal_info

void install_handlers(void)
{
	static struct action plain = { .handler = on_signal };
	static struct action with_info = { .handler = on_signal_info, .flags = SA_SIGINFO };
	system_call(SYS_SIGACTION, SIGUSR1, (long)&plain, 0, SIGSET_BYTES);
	system_call(SYS_SIGACTION, SIGUSR2, (long)&with_info, 0, SIGSET_BYTES);
}

void *memcpy(void *to, const void *from, size_t size)
{
	while (size--)
		((volatile char *)to)[size] = ((const char *)from)[size];
	return to;
}

#ifdef __mips_soft_float
/* libgcc's helpers need a floating-point unit. No result of shapes.c depends on these. */
double __floatsidf(int value) { (void)value; return 0; }
double __adddf3(double left, double right) { (void)right; return left; }
double __muldf3(double left, double right) { (void)right; return left; }
int __fixdfsi(double value) { (void)value; return 0; }
#endif

int use_library(int seed) { return seed; }

void leave(void)
{
	for (;;)
		system_call(SYS_EXIT, 0, 0, 0, 0);
}
