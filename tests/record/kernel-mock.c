/*
 * Preloaded into fpwalk, this makes the kernel seem to be the one that $KERNEL names:
 * no-perf, no-stacks, no-pmu, legacy-pmu, no-hrtimer, linux-3, no-mlock, paranoid-2, paranoid-3, or kptr-restrict.
 * `busy` never has an idle CPU, and says when it is asked for samples without the user's chain.
 */
#define _GNU_SOURCE
#include <dlfcn.h>
#include <errno.h>
#include <linux/perf_event.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

static int is(const char *kernel) { return !strcmp(getenv("KERNEL"), kernel); }

static int refusal(const struct perf_event_attr *attr, int task)
{
    if (is("no-perf"))
        return ENOSYS;
    if (is("linux-3"))
        return E2BIG;
    if (is("no-stacks") && attr->sample_regs_user)
        return EINVAL;
    if (is("no-pmu") && attr->type == PERF_TYPE_HARDWARE)
        return ENOENT;
    if (is("paranoid-3") || (is("paranoid-2") && (!attr->exclude_kernel || task == -1)))
        return EACCES;
    return 0;
}

long syscall(long number, ...)
{
    long arguments[6];
    va_list list;
    va_start(list, number);
    for (int i = 0; i < 6; i++)
        arguments[i] = va_arg(list, long);
    va_end(list);
    struct perf_event_attr *attr = (void *)arguments[0];
    /* The dummy event is accepted for sampling, and never gives a sample. */
    if (number == SYS_perf_event_open && is("legacy-pmu") && attr->type == PERF_TYPE_HARDWARE)
        attr->type = PERF_TYPE_SOFTWARE, attr->config = PERF_COUNT_SW_DUMMY;
    if (number == SYS_perf_event_open && (errno = refusal(attr, arguments[1])))
        return -1;
    if (number == SYS_perf_event_open && is("busy") && attr->exclude_callchain_user)
        fprintf(stderr, "lean samples with %u bytes\n", attr->sample_stack_user);
    long (*real)(long, ...) = dlsym(RTLD_NEXT, "syscall");
    return real(number, arguments[0], arguments[1], arguments[2], arguments[3], arguments[4], arguments[5]);
}

void *mmap64(void *address, size_t length, int protection, int flags, int file, off64_t offset)
{
    if (is("no-mlock") && flags & MAP_SHARED && protection & PROT_WRITE) {
        errno = EPERM;
        return MAP_FAILED;
    }
    return mmap(address, length, protection, flags, file, offset);
}

int clock_getres(clockid_t clock, struct timespec *resolution)
{
    *resolution = (struct timespec){.tv_nsec = is("no-hrtimer") ? 10000000 : 1};
    return 0;
}

static int file_of(const char *text)
{
    int ends[2];
    if (pipe(ends) || write(ends[1], text, strlen(text)) < 0)
        abort();
    close(ends[1]);
    return ends[0];
}

int open64(const char *path, int flags, int mode)
{
    if (!strcmp(path, "/proc/sys/kernel/perf_event_paranoid") && (is("paranoid-2") || is("paranoid-3")))
        return file_of(is("paranoid-2") ? "2\n" : "3\n");
    if (!strcmp(path, "/proc/sys/kernel/osrelease") && is("linux-3"))
        return file_of("3.18.140\n");
    if (!strcmp(path, "/proc/kallsyms") && is("kptr-restrict"))
        return file_of("0000000000000000 T _stext\n");
    if (!strcmp(path, "/proc/loadavg") && is("busy"))
        path = "/dev/null";
    int (*real)(const char *, int, int) = dlsym(RTLD_NEXT, "open64");
    return real(path, flags, mode);
}
