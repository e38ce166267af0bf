/* What each file in routines/ provides. The build lists them, so a new library is one new file
 * NAME.c that defines coala_NAME. */
#ifndef COALA_LIBRARY_H
#define COALA_LIBRARY_H

#include "device.h"
#include "task.h"

struct coala_library {
    const char *name;
    const char *advice;                   /* how to get it */
    const struct coala_device_kind *kind; /* where it runs; null for the host */
    struct coala_file *file;
    /* Gets ready for an operation, or says why it cannot do it on this device. The file is loaded,
     * the device is open and entered, and no other library is being opened. */
    const char *(*open)(struct coala_device *device, const struct coala_operation *operation);
    /* Null, or what says why the library cannot take a task. It looks at the shape alone. */
    const char *(*declines)(const struct coala_task *task);
    /* On the host, computes the task. On a device, which is locked and entered, queues it on the
     * operands' places and fills `event`. */
    const char *(*run)(struct coala_device *device, const struct coala_task *task, void **event);
};

extern const struct coala_library *const coala_libraries[]; /* ends with null */

#endif
