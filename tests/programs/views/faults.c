/* One way to spoil a profile for each argument. `doctor` must name it, and its remedy must mend it. */
#define _GNU_SOURCE
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <pthread.h>
#include <unistd.h>

#define FUNCTION __attribute__((noipa, optimize("no-optimize-sibling-calls")))

enum { ROUNDS = 40 * 1000 * 1000 };
volatile long sum;

FUNCTION void spin(void)
{
    for (long i = 0; i < ROUNDS; i++)
        sum += i;
}

FUNCTION void call(void (*function)(void))
{
    function();
}

FUNCTION void recurse(int depth)
{
    volatile char padding[32] = { 0 };
    depth ? recurse(depth - 1) : spin();
    sum += padding[0];
}

/* It keeps a frame record, but borrows the frame pointer for its loop. */
void borrow_frame_pointer(void);
__asm__(".type borrow_frame_pointer, @function\n"
        "borrow_frame_pointer: .cfi_startproc\n"
        "push %rbp; .cfi_adjust_cfa_offset 8; .cfi_offset %rbp, -16\n"
        "mov %rsp, %rbp\n"
        "mov $200000000, %rbp\n"
        "1: dec %rbp; jnz 1b\n"
        "pop %rbp; .cfi_adjust_cfa_offset -8\n"
        "ret; .cfi_endproc\n"
        ".size borrow_frame_pointer, . - borrow_frame_pointer");

/* The pages between its two ends stay untouched, on a new thread's stack. */
FUNCTION void *hold_large_array(void *unused)
{
    volatile char array[24 * 1024];
    array[0] = 1;
    spin();
    sum += array[0];
    return unused;
}

#ifdef DIRECTIVES
#define CFI(directive) directive "\n"
#else
#define CFI(directive)
#endif

/* Only its author knows that the size is always 64. */
void size_in_register(long size, long rounds);
__asm__(".type size_in_register, @function\n"
        "size_in_register:\n" CFI(".cfi_startproc")
        "sub %rdi, %rsp\n" CFI(".cfi_adjust_cfa_offset 64")
        "1: dec %rsi\n"
        "jnz 1b\n"
        "add %rdi, %rsp\n" CFI(".cfi_adjust_cfa_offset -64")
        "ret\n" CFI(".cfi_endproc")
        ".size size_in_register, . - size_in_register");

/* A loop that counts in rax and keeps a frame record, or counts in the frame pointer. */
FUNCTION void run_generated_code(int keeps_frame_pointer, int writes_map)
{
    static const unsigned char with[] = { 0x55, 0x48, 0x89, 0xe5, 0x48, 0x89, 0xf8, 0x48, 0xff, 0xc8, 0x75, 0xfb, 0x5d, 0xc3 };
    static const unsigned char without[] = { 0x55, 0x48, 0x89, 0xfd, 0x48, 0xff, 0xcd, 0x75, 0xfb, 0x5d, 0xc3, 0, 0, 0 };
    void *code = mmap(NULL, 4096, PROT_READ | PROT_WRITE | PROT_EXEC, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    memcpy(code, keeps_frame_pointer ? with : without, sizeof with);
    if (writes_map) {
        char name[32];
        sprintf(name, "perf-%d.map", getpid());
        FILE *map = fopen(name, "w");
        fprintf(map, "%lx 10 generated\n", (unsigned long)code);
        fclose(map);
    }
    ((void (*)(long))code)(8 * ROUNDS);
}

/* The recorder is the parent. Its buffer gets 0.3 s of samples before it can read any. */
FUNCTION void stall_recorder(void)
{
    kill(getppid(), SIGSTOP);
    while (clock() < CLOCKS_PER_SEC * 3 / 10)
        spin();
    kill(getppid(), SIGCONT);
    usleep(100 * 1000);
    spin();
}

int main(int count, char **arguments)
{
    const char *fault = arguments[count - 1];
    pthread_t thread;
    if (!strcmp(fault, "indirect"))
        call(spin);
    if (!strcmp(fault, "deep"))
        recurse(40);
    if (!strcmp(fault, "endless"))
        recurse(1300);
    if (!strcmp(fault, "borrow"))
        spin(), borrow_frame_pointer();
    if (!strcmp(fault, "array") && !pthread_create(&thread, NULL, hold_large_array, NULL))
        pthread_join(thread, NULL);
    if (!strcmp(fault, "assembly"))
        size_in_register(64, 8 * ROUNDS);
    if (!strncmp(fault, "jit", 3))
        run_generated_code(strstr(fault, "-fp") != NULL, strstr(fault, "-map") != NULL);
    if (!strcmp(fault, "stall"))
        stall_recorder();
    if (!strcmp(fault, "sleep"))
        sleep(1);
    return 0;
}
