/*
 * measure FILE COMMAND... runs COMMAND and appends "WALL-MS CPU-MS PEAK-KIB" to FILE. The figures take in
 * the processes that COMMAND waits for. BusyBox's `time` multiplies the peak by the page size in KiB.
 */
#include <stdio.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

int main(int argc, char **argv)
{
    struct timespec start, end;
    struct rusage usage;
    int status;
    if (argc < 3)
        return 2;
    clock_gettime(CLOCK_MONOTONIC, &start);
    if (fork() == 0) {
        execvp(argv[2], argv + 2);
        perror(argv[2]);
        _exit(127);
    }
    if (wait4(-1, &status, 0, &usage) < 0)
        return 1;
    clock_gettime(CLOCK_MONOTONIC, &end);

    FILE *file = fopen(argv[1], "a");
    if (!file)
        return 1;
    fprintf(file, "%.0f %.0f %ld\n", (end.tv_sec - start.tv_sec) * 1e3 + (end.tv_nsec - start.tv_nsec) / 1e6,
            (usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * 1e3 + (usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) / 1e3,
            usage.ru_maxrss);
    return fclose(file) || status;
}
