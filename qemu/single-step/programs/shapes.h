#include <stdarg.h>
#include <stddef.h>

/* Keeps a function whole and under its own name. */
#ifdef __clang__
#define KEEP __attribute__((noinline))
#else
#define KEEP __attribute__((noipa))
#endif

/* Makes the compiler keep a value or an object, and ends any tail call. */
#define USE(value) __asm__ volatile("" : : "r"(value) : "memory")

/* The harness sends both signals, at instructions inside take_signals(). */
void on_signal(int number);
void on_signal_info(int number, void *info, void *context);
void install_handlers(void);

/* Calls into the C library, where there is one. */
int use_library(int seed);
__attribute__((noreturn)) void leave(void);
