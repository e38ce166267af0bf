/* When the pool's blocks are pinned: only once tasks keep using them. Any thread may call these. */
#ifndef COALA_PINNING_H
#define COALA_PINNING_H

#include "device.h"
#include "task.h"

struct coala_block;

enum coala_pinning { COALA_UNPINNED, COALA_WORTH_PINNING, COALA_PINNED };

/* Counts a task's use of some memory, and says how it stands. It never waits. */
enum coala_pinning coala_pinning_look(struct coala_range range);

/* Keeps a range's block pinned until its release, for a device that is taken and can pin. Null if
 * there is no block, or it is not pinned and is not to be. */
struct coala_block *coala_pinning_hold(struct coala_range range, struct coala_device *device,
                                       bool may_pin);
void coala_pinning_release(struct coala_block *block);

/* For memory that was seen to change. That may have been by madvise or mmap, after which a driver
 * still has the old pages, so its block is pinned anew. */
void coala_pinning_doubt(struct coala_range range);

/* Once a device is open, looks for another client of the hardware, and if there is one, unpins
 * everything. */
COALA_EXPORT void coala_pinning_heed_clients(void);

#endif
