/* Never run: the tests map it and ask for the names of its addresses. */
extern int first_import(int), second_import(int), third_import(int);

#ifndef VERSION
#define VERSION 1
#endif
#define FUNCTION __attribute__((noinline, used))

FUNCTION int via_first(int n) { return first_import(n) + 1; }
FUNCTION int via_second(int n) { return second_import(n) + 2; }
FUNCTION int via_third(int n) { return third_import(n); } /* A tail call, for which Thumb has a stub of its own. */

/* An exported function without a size, and after it one that stripping leaves nameless. */
__asm__(".text\n.balign 4\n.globl sizeless\n.type sizeless, %function\nsizeless:\nnop\nnop\n");
static FUNCTION int private_function(int n) { return n * n + VERSION; }

static inline __attribute__((always_inline)) void innermost(volatile int *cell) {
    *cell = 7; /* line 18 */
}

static inline __attribute__((always_inline)) void middle(volatile int *cell) {
    innermost(cell); /* line 22 */
}

FUNCTION void outer(volatile int *cell) {
    middle(cell); /* line 26 */
}

FUNCTION int cart_add(int n) __asm__("_ZN4shop4Cart3addEi");
int cart_add(int n) { return private_function(n) + 5; }
