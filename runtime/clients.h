/* Finds others in this process who can have hardware write the host's memory: MPI, RDMA, or another
 * client of a GPU. No tracking sees such writes, and our pinning could clash with theirs.
 *
 * It asks the kernel and not the loader, whose lock another thread may hold while it waits for
 * Python's. Any thread may call these. */
#ifndef COALA_CLIENTS_H
#define COALA_CLIENTS_H

/* Null, or from the moment that one has been found, a text that names it. */
const char *coala_other_client(void);

/* Looks first. That takes microseconds, unless code has been loaded since the last look. */
const char *coala_find_client(void);

/* For a driver that somebody else has loaded. */
void coala_note_client(const char *name);

void coala_clients_after_fork(void);

#endif
