#include "machine.h"

#include <dirent.h>
#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "text.h"

/* Appends the first line of each file that matches. */
static const char *with_files(const char *text, const char *label, const char *pattern) {
    glob_t found;
    if (glob(pattern, 0, NULL, &found) != 0)
        return text;
    for (size_t i = 0; i < found.gl_pathc; i++) {
        char line[128];
        FILE *file = fopen(found.gl_pathv[i], "re");
        if (file && fgets(line, sizeof line, file))
            text = coala_text("%s, %s %.*s", text, label, (int)strcspn(line, "\n"), line);
        if (file)
            fclose(file);
    }
    globfree(&found);
    return text;
}

/* Not from /proc/cpuinfo, which makes some kernels interrupt every CPU to ask for its clock. */
static const char *processor(void) {
#ifdef __x86_64__
    unsigned brand[13] = {0}, signature = 0, unused;
    for (unsigned i = 0; i < 3; i++)
        __cpuid(0x80000002 + i, brand[4 * i], brand[4 * i + 1], brand[4 * i + 2], brand[4 * i + 3]);
    __cpuid(1, signature, unused, unused, unused);
    const char *name = (const char *)brand + strspn((const char *)brand, " ");
    int length = (int)strlen(name);
    while (length > 0 && name[length - 1] == ' ')
        length--;
    return coala_text("%.*s (%x)", length, name, signature);
#else
    return with_files("CPU", "model", "/sys/devices/system/cpu/cpu0/regs/identification/midr_el1");
#endif
}

const char *coala_machine(void) {
    static const char *const drivers[] = {"nvidia", "amdgpu", "i915", "xe"};
    const char *text = processor();
    for (size_t i = 0; i < sizeof drivers / sizeof *drivers; i++)
        text = with_files(text, drivers[i],
                          coala_text("/sys/bus/pci/drivers/%s/*:*/device", drivers[i]));
    return with_files(text, "driver", "/sys/module/nvidia/version");
}

void coala_allowed_cpus(cpu_set_t *allowed) {
    CPU_ZERO(allowed);
    sched_getaffinity(0, sizeof *allowed, allowed);
    DIR *threads = opendir("/proc/self/task");
    for (struct dirent *thread; threads && (thread = readdir(threads));) {
        cpu_set_t own;
        if (sched_getaffinity(atoi(thread->d_name), sizeof own, &own) == 0)
            CPU_OR(allowed, allowed, &own);
    }
    if (threads)
        closedir(threads);
}

static int count_cpus(void) {
    cpu_set_t allowed;
    coala_allowed_cpus(&allowed);
    /* The set is empty on a machine with more CPUs than it has room for. */
    return CPU_COUNT(&allowed) ? CPU_COUNT(&allowed) : CPU_SETSIZE;
}

int coala_thread_limit(void) {
    /* In the order in which OpenBLAS reads them. */
    static const char *const variables[] = {"OPENBLAS_NUM_THREADS", "GOTO_NUM_THREADS",
                                            "OMP_NUM_THREADS"};
    int cpus = count_cpus();
    for (size_t i = 0; i < sizeof variables / sizeof *variables; i++) {
        const char *value = getenv(variables[i]);
        long limit = value ? strtol(value, NULL, 10) : 0;
        if (limit > 0)
            return limit < cpus ? (int)limit : cpus;
    }
    return cpus;
}

int coala_cores(void) {
    static _Atomic int cores;
    return cores ? cores : (cores = coala_thread_limit());
}

int coala_spare_cpus(void) {
    static _Atomic int cpus;
    return (cpus ? cpus : (cpus = count_cpus())) - coala_cores();
}
