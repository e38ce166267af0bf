/* Finds others in this process who can have hardware write the host's memory: MPI, RDMA, or another
 * client of a GPU. No tracking sees such writes, and our pinning could clash with theirs. */
#ifndef COALA_CLIENTS_H
#define COALA_CLIENTS_H

/* Null, or from the moment that one is loaded, a text that names it. It is quick unless a module
 * has been loaded since the last call. Any thread may call it. */
const char *coala_other_client(void);

#endif
