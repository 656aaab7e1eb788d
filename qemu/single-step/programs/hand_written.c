/* Calls the frames in asm/, which call back. */
#include "shapes.h"

int hand_written(int (*callback)(int), int x);

KEEP int innermost(int x) { return x + 1; }
KEEP int callback(int x) { return innermost(x) + x; }
KEEP int outer(int x) { return hand_written(callback, x) + x; }

int main(void)
{
	USE(outer(1));
	return 0;
}
