/* Functions of several shapes, each of which keeps a frame record when it is built with frame pointers. */

volatile long sink;

__attribute__((noipa)) static void use(volatile char *bytes) { sink += *bytes; }

#define EIGHT_TIMES(statement) statement statement statement statement statement statement statement statement

__attribute__((noipa)) static void with_alloca(long size)
{
	use(__builtin_alloca(size));
	sink++;
}

__attribute__((noipa)) static void with_large_frame(void)
{
	volatile char bytes[5000];
	use(bytes);
	sink++;
}

void long_function(long size)
{
	volatile char byte = 0;
	EIGHT_TIMES(EIGHT_TIMES(if (sink == size) use(&byte); sink += size;))
	with_alloca(size);
	with_large_frame();
	sink++;
}
