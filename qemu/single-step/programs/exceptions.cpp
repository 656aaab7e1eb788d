// Virtual calls, a thunk, destructors that run during a throw, and a catch.
#include "shapes.h"

volatile int sink;

struct Guard {
	KEEP ~Guard() { sink = sink + 1; }
};

struct Named {
	virtual int name() { return 1; }
};

struct Task {
	virtual int run(int x) = 0;
};

struct Thrower : Named, Task {
	KEEP int run(int x) override
	{
		Guard guard;
		if (x > 1)
			throw x;
		return name();
	}
};

KEEP int guarded(Task &task, int x)
{
	Guard guard;
	return task.run(x) + x;
}

KEEP int catching(Task &task, int x)
{
	try {
		return guarded(task, x) + 1;
	} catch (int thrown) {
		Guard guard;
		return thrown;
	}
}

int main()
{
	Thrower thrower;
	sink = catching(thrower, 1) + catching(thrower, 2);
	return 0;
}
