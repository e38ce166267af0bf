#include "watch.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/userfaultfd.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "clients.h"
#include "memory.h"
#include "pool.h"
#include "text.h"

/* From Linux 6.7, which is newer than many machines' headers. */
enum {
    USER_MODE_ONLY = 1,
    FEATURE_WP_UNPOPULATED = 1 << 13,
    FEATURE_WP_ASYNC = 1 << 15,
    SCAN_CHECK_WP_ASYNC = 1 << 1,
    IS_WRITTEN = 1 << 1,
    IS_FILE = 1 << 2,
    IS_PRESENT = 1 << 3,
};

struct scan {
    uint64_t size, flags, start, end, walk_end, regions, region_count, most_pages;
    uint64_t inverted, all_of, any_of, returned;
};

#define SCAN _IOWR('f', 16, struct scan)

static bool has_started;
static const char *_Atomic problem;
static int faults = -1, pagemap = -1;
static struct coala_watch *watches;

static const char *start(void) {
    struct uffdio_api api = {.api = UFFD_API,
                             .features = FEATURE_WP_ASYNC | FEATURE_WP_UNPOPULATED};
    /* It needs no privilege, and asynchronous protection still sees the kernel's own writes. */
    faults = (int)syscall(SYS_userfaultfd, O_CLOEXEC | O_NONBLOCK | USER_MODE_ONLY);
    if (faults < 0 && errno != EINVAL)
        return coala_text("userfaultfd is not allowed here (%s)", strerrorname_np(errno));
    const char *failure = NULL;
    if (faults < 0 || ioctl(faults, UFFDIO_API, &api) != 0)
        failure = "tracking writes needs Linux 6.7 or newer";
    else if ((pagemap = open("/proc/self/pagemap", O_RDONLY | O_CLOEXEC)) < 0)
        failure = "/proc/self/pagemap cannot be read";
    if (failure && faults >= 0)
        close(faults);
    return failure;
}

const char *coala_watch_problem(void) {
    if (!problem && !(problem = coala_other_client()) && !has_started) {
        has_started = true;
        problem = start();
    }
    return problem;
}

static int checked(int result) {
    if (result < 0 && (errno == EBADF || errno == ENOTTY))
        problem = "the program has closed the descriptors that track writes";
    return result;
}

/* 1 if any page is of one of these kinds, 0 if none is, and -1 if that cannot be told. */
static int find_page(struct coala_range pages, uint64_t flags, uint64_t kinds, uint64_t inverted) {
    uint64_t region[3];
    struct scan scan = {.size = sizeof scan,
                        .flags = flags,
                        .start = (uintptr_t)pages.start,
                        .end = (uintptr_t)pages.end,
                        .regions = (uintptr_t)region,
                        .region_count = 1,
                        .most_pages = 1,
                        .inverted = inverted,
                        .any_of = kinds,
                        .returned = kinds};
    return checked(ioctl(pagemap, SCAN, &scan));
}

const char *coala_watch_doubt(struct coala_range range) {
    if (coala_watch_problem())
        return problem;
    char *start = coala_pages_within(range).start;
    struct coala_range first = coala_pages_around((struct coala_range){start, start + 1});
    return find_page(first, 0, IS_FILE, 0) > 0 ? coala_shared_mapping : problem;
}

static struct uffdio_range as_kernel_range(struct coala_range range) {
    return (struct uffdio_range){(uintptr_t)range.start, coala_range_bytes(range)};
}

/* Spares the pages of other watches: protecting one again would hide a write from them. */
static bool protect(struct coala_range range, uint64_t mode) {
    struct coala_range rest = coala_pages_within(range);
    while (rest.start < rest.end) {
        struct coala_range gap = rest;
        char *covered = rest.start;
        for (const struct coala_watch *other = watches; other; other = other->next) {
            struct coala_range pages = coala_pages_within(other->range);
            if (pages.start <= rest.start && pages.end > covered)
                covered = pages.end;
            else if (pages.start > rest.start && pages.start < gap.end)
                gap.end = pages.start;
        }
        struct uffdio_writeprotect request = {as_kernel_range(gap), mode};
        if (covered == rest.start && checked(ioctl(faults, UFFDIO_WRITEPROTECT, &request)) != 0)
            return false;
        rest.start = covered == rest.start ? gap.end : covered;
    }
    return true;
}

static struct coala_range head_of(struct coala_range range) {
    return (struct coala_range){range.start, coala_pages_within(range).start};
}

static struct coala_range tail_of(struct coala_range range) {
    return (struct coala_range){coala_pages_within(range).end, range.end};
}

const char *coala_watch_begin(struct coala_watch *watch, struct coala_range range) {
    struct coala_range pages = coala_pages_within(range);
    if (pages.start >= pages.end) /* a large stack's matrices may overlap */
        return "it covers no whole page";
    /* Registering a part would split a mapping, and then the program's mremap of it would fail. */
    struct coala_range mappings;
    const char *obstacle = coala_watch_problem();
    if (obstacle || (!coala_pool_block_of(range, &mappings) &&
                     (obstacle = coala_own_mappings(pages, &mappings))))
        return obstacle;
    struct uffdio_register request = {.range = as_kernel_range(mappings),
                                      .mode = UFFDIO_REGISTER_MODE_WP};
    if (checked(ioctl(faults, UFFDIO_REGISTER, &request)) != 0 ||
        !protect(range, UFFDIO_WRITEPROTECT_MODE_WP))
        return coala_text("the kernel does not track this memory (%s)", strerrorname_np(errno));

    size_t head = coala_range_bytes(head_of(range)), tail = coala_range_bytes(tail_of(range));
    *watch = (struct coala_watch){watches, range, malloc(head + tail + 1)};
    watches = watch;
    if (!watch->edges) {
        coala_watch_end(watch);
        return "out of memory";
    }
    memcpy(watch->edges, range.start, head);
    memcpy(watch->edges + head, range.end - tail, tail);
    return NULL;
}

enum coala_watched coala_watch_check(const struct coala_watch *watch, bool is_live) {
    struct coala_range range = watch->range;
    /* Most kernels do not count a page that MADV_DONTNEED has dropped as written. A new mapping at
     * the same address is not registered, so there the scan fails. */
    int found = problem ? -1
                        : find_page(coala_pages_within(range), SCAN_CHECK_WP_ASYNC,
                                    IS_WRITTEN | IS_PRESENT, IS_PRESENT);
    if (found != 0)
        return found < 0 ? COALA_UNMAPPED : COALA_WRITTEN;
    size_t head = coala_range_bytes(head_of(range)), tail = coala_range_bytes(tail_of(range));
    bool differs = is_live && (memcmp(watch->edges, range.start, head) != 0 ||
                               memcmp(watch->edges + head, range.end - tail, tail) != 0);
    return differs ? COALA_WRITTEN : COALA_INTACT;
}

void coala_watch_end(struct coala_watch *watch) {
    struct coala_watch **link = &watches;
    while (*link != watch)
        link = &(*link)->next;
    *link = watch->next;
    protect(watch->range, 0);
    free(watch->edges);
    watch->edges = NULL;
}

void coala_watch_after_fork(void) {
    /* Both descriptors still speak of the parent's memory. */
    has_started = false;
    watches = NULL;
    faults = pagemap = -1;
}
