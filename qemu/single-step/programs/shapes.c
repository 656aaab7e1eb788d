/* One function for each shape of frame that compilers make. */
#include "shapes.h"

volatile int sink;
static volatile int one = 1;

KEEP int leaf(int x) { return x * 3 + 1; }

KEEP int leaf_with_locals(int x)
{
	volatile int cells[6];
	cells[x & 3] = x;
	return cells[x & 3];
}

KEEP int two_calls(int x) { return leaf(x) + leaf_with_locals(x + 1); }

KEEP int many_saved_registers(int x)
{
	int a = leaf(x), b = sink, c = sink, d = sink, e = sink, f = sink, g = sink, h = sink, i = sink, j = sink;
	sink = leaf(a);
	return ((a ^ b) + (c ^ d)) * (e + f) + ((g - h) ^ (i * j));
}

KEEP int stack_arguments(int a, int b, int c, int d, int e, int f, int g, int h, int i, int j)
{
	return leaf(a + b + c + d + e) + f + g + h + i + j;
}

KEEP int shrink_wrapped(int x)
{
	if (__builtin_expect(x == 0, 1))
		return 7;
	if (x == 1)
		return leaf(x);
	return two_calls(x) + x;
}

KEEP int recursive(int depth)
{
	if (depth == 0)
		return sink;
	int below = recursive(depth - 1);
	USE(below);
	return below + depth;
}

KEEP int with_alloca(int size)
{
	char *bytes = __builtin_alloca(size * 24);
	USE(bytes);
	return leaf(size) + 1;
}

KEEP int leaf_with_alloca(int size)
{
	volatile char *bytes = __builtin_alloca(size * 40);
	return bytes[0] = 1;
}

KEEP int array_in_loop(int rounds)
{
	int total = 0;
	for (int round = 1; round <= rounds; round++) {
		int cells[round * 8];
		USE(cells);
		total += with_alloca(round);
	}
	return total;
}

/* Past riscv's 12-bit and arm64's 9-bit offsets. */
KEEP int large_frame(int x)
{
	char bytes[5000];
	USE(bytes);
	return leaf(x) + x;
}

/* Past mips's 16-bit offsets. */
KEEP int huge_frame(int x)
{
	char bytes[33000];
	USE(bytes);
	return leaf(x) + x;
}

KEEP int realigned(int x)
{
	_Alignas(128) char bytes[128];
	USE(bytes);
	return leaf(x) + x;
}

KEEP int realigned_with_alloca(int x)
{
	_Alignas(64) char bytes[64];
	char *more = __builtin_alloca(x * 16);
	USE(bytes);
	USE(more);
	return stack_arguments(x, 2, 3, 4, 5, 6, 7, 8, 9, 10) + x;
}

KEEP int varargs(int count, ...)
{
	va_list list;
	int total = 0;
	va_start(list, count);
	while (count--)
		total += leaf(va_arg(list, int));
	va_end(list);
	return total;
}

struct wide { int cells[6]; };

KEEP int by_value(int x, struct wide wide)
{
	USE(&wide);
	return leaf(x) + wide.cells[5];
}

KEEP double floating(double x)
{
	double kept = x * sink;
	return leaf(1) + kept * x;
}

KEEP int jump_table(int x)
{
	switch (x) {
	case 0: return leaf(x) + 1;
	case 1: sink = 5; return 2;
	case 2: return leaf_with_locals(x);
	case 3: sink = leaf(x); return sink;
	case 4: sink = 9; /* fall through */
	case 5: return sink * 3;
	case 6: return leaf(sink) ^ x;
	default: return 0;
	}
}

KEEP int leaf_jump_table(int x)
{
	switch (x) {
	case 0: sink = 3; break;
	case 1: sink += 5; break;
	case 2: sink ^= 9; break;
	case 3: sink *= 7; break;
	case 4: sink >>= 1; break;
	case 5: sink |= 64; break;
	}
	return x;
}

KEEP int computed_goto(const volatile unsigned char *code)
{
	static const void *const labels[] = { &&add, &&call, &&done };
	int value = 0;
	goto *labels[*code++];
add:
	value += sink;
	goto *labels[*code++];
call:
	value += leaf(value);
	goto *labels[*code++];
done:
	return value;
}

KEEP int tail_call(int x) { return two_calls(x + 2); }
KEEP int tail_call_after_frame(int x) { return tail_call(leaf(x) + x); }
KEEP int indirect_tail_call(int (*next)(int), int x) { return next(leaf(x) + x); }

KEEP __attribute__((cold)) void complain(int x) { sink = leaf(x); }

/* gcc moves the unlikely branch out of the function, into cold_part.cold. */
KEEP int cold_part(int x)
{
	int value = leaf(x);
	if (value == 4) {
		complain(value);
		complain(x);
		value = sink;
	}
	return leaf(value) + x;
}

void on_signal(int number) { sink = leaf(number); }

void on_signal_info(int number, void *info, void *context)
{
	USE(info);
	USE(context);
	sink = number;
}

KEEP int take_signals(int x) { return leaf(x) + x; }

KEEP __attribute__((noreturn)) void never_returns(int x)
{
	sink = leaf(x);
	leave();
}

/* The call is the last instruction, so its return address is outside the function. */
KEEP int ends_in_noreturn(int x)
{
	if (x == 0)
		return leaf(x) + 1;
	never_returns(leaf(x) + x);
}

KEEP int frames(int x)
{
	struct wide wide = { { x, x, x, x, x, x } };
	return many_saved_registers(x) + recursive(x + 1) + leaf_with_alloca(x) + array_in_loop(x + 1) +
	       large_frame(x) + huge_frame(x) + realigned(x) + realigned_with_alloca(x) + varargs(2, x, x) +
	       by_value(x, wide) + (int)floating(x);
}

KEEP int branches(int x)
{
	static const volatile unsigned char code[] = { 0, 1, 0, 2 };
	int total = computed_goto(code) + tail_call_after_frame(x) + indirect_tail_call(leaf, x) + cold_part(x);
	for (int i = 0; i < x + 7; i++)
		total += jump_table(i) + leaf_jump_table(i) + shrink_wrapped(i);
	return total;
}

int main(void)
{
	install_handlers();
	sink = frames(one) + branches(one) + use_library(one);
	sink = take_signals(one);
	sink = ends_in_noreturn(one - 1);
	return ends_in_noreturn(one) + 1;
}
