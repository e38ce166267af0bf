/* Finds an installation of COALA from inside a compiled program, perhaps on another machine. */
#ifndef COALA_LINK_SEARCH_H
#define COALA_LINK_SEARCH_H

/* Calls `open` with the path that each installation's libcoala.so would have, best first, and
 * returns its first result that is not null. Only the path of a library that is already loaded may
 * be relative. Any thread may call it. It changes errno and may
 * leave a message for dlerror. */
void *coala_search(void *(*open)(const char *runtime));

#endif
