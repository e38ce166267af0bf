#include "duplicate.h"

#include <stdatomic.h>
#include <string.h>

#include "crew.h"
#include "machine.h"

enum { PIECE_BYTES = 1 << 20, PIECES_PER_HELPER = 4, MOST_HELPERS = 7 };

static struct {
    struct coala_operand to, from;
    _Atomic size_t unclaimed, unfinished; /* pieces */
} job;

static bool copy_piece(void *unused) {
    (void)unused;
    size_t left = job.unclaimed;
    while (left && !atomic_compare_exchange_weak(&job.unclaimed, &left, left - 1))
        continue;
    if (!left)
        return false;
    size_t end = coala_least(left * PIECE_BYTES, coala_operand_bytes(&job.to));
    for (size_t done = (left - 1) * PIECE_BYTES, length; done < end; done += length) {
        size_t room, run;
        char *to = coala_operand_at(&job.to, done, &room);
        const char *from = coala_operand_at(&job.from, done, &run);
        memcpy(to, from, length = coala_least(end - done, coala_least(room, run)));
    }
    job.unfinished--;
    return true;
}

void coala_duplicate(const struct coala_operand *to, const struct coala_operand *from) {
    static struct coala_crew crew;
    size_t pieces = (coala_operand_bytes(to) + PIECE_BYTES - 1) / PIECE_BYTES;
    job.to = *to, job.from = *from;
    job.unfinished = pieces;
    job.unclaimed = pieces;
    if (pieces >= PIECES_PER_HELPER) {
        if (!crew.do_piece)
            coala_crew_init(&crew, "coala-copy",
                            (int)coala_least((size_t)coala_thread_limit() - 1, MOST_HELPERS),
                            copy_piece, NULL);
        coala_crew_call(&crew, (int)coala_least(pieces / PIECES_PER_HELPER, MOST_HELPERS));
    }
    while (job.unfinished)
        if (!copy_piece(NULL))
            sched_yield();
}
