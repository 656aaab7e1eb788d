/* Runs the main function of the library PLUGIN, which it loads with dlopen. */
#include <dlfcn.h>

int main(int argc, char **argv)
{
	void *plugin = dlopen(PLUGIN, RTLD_NOW);
	return plugin ? ((int (*)(int, char **))dlsym(plugin, "main"))(argc, argv) : 2;
}
