/* A policy that is a function of this process's Python. It runs on a thread of its own, which can
 * be left behind if it hangs, and on which Python runs no signal handler. */
#include <errno.h>
#include <semaphore.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "../probe.h"
#include "../process.h"
#include "../python.h"
#include "adviser.h"

static const int64_t SECOND = 1000000000;

/* The second of the two threads to be done with it frees it. */
struct errand {
    void *function;
    char *text;
    size_t length;
    const char *reply;
    sem_t done;
    _Atomic int users;
};

static void let_go(struct errand *errand) {
    if (--errand->users == 0) {
        free(errand->text);
        free(errand);
    }
}

static void *run_errand(void *argument) {
    struct errand *errand = argument;
    coala_stand_aside();
    errand->reply = coala_python_call(errand->function, errand->text, errand->length);
    sem_post(&errand->done);
    let_go(errand);
    return NULL;
}

/* Takes the text over. False if the time ran out. The reply is null if Python could not be asked.
 */
static bool send_on_errand(void *function, char *text, size_t length, int64_t patience,
                           const char **reply) {
    struct errand *errand = malloc(sizeof *errand);
    *reply = NULL;
    if (errand) {
        *errand = (struct errand){.function = function, .text = text, .length = length, .users = 2};
        sem_init(&errand->done, 0, 0);
    }
    if (!errand || !coala_spawn("coala-policy", run_errand, errand)) {
        free(errand);
        free(text);
        return true;
    }
    int64_t end = coala_now() + patience;
    struct timespec deadline = {end / SECOND, end % SECOND};
    int status;
    while ((status = sem_clockwait(&errand->done, CLOCK_MONOTONIC, &deadline)) != 0 &&
           errno == EINTR)
        continue;
    if (status == 0)
        *reply = errand->reply;
    let_go(errand);
    return status == 0;
}

static int ask(struct coala_adviser *adviser, const struct coala_plea *plea) {
    size_t length;
    char *text = coala_python_is_running() ? coala_plea_as_text(plea, &length) : NULL;
    if (!text)
        return -1;
    void *thread = coala_python_step_out();
    const char *reply = NULL;
    /* Waiting for other threads' answers does not count against its patience. */
    pthread_mutex_lock(&adviser->lock);
    /* Given no text, the function prints where it hangs. */
    if (adviser->failure)
        free(text);
    else if (!send_on_errand(adviser->function, text, length, adviser->patience, &reply) &&
             coala_adviser_fail(adviser, coala_adviser_lateness(adviser->patience)))
        send_on_errand(adviser->function, NULL, 0, 2 * SECOND, &(const char *){NULL});
    pthread_mutex_unlock(&adviser->lock);
    coala_python_step_in(thread);
    if (reply && strcmp(reply, "failed") == 0)
        coala_adviser_fail(adviser, NULL);
    return reply && !adviser->failure ? atoi(reply) : -1;
}

/* The caller keeps the function for ever. It is an Adviser of policies/answering.py. */
COALA_EXPORT bool coala_add_policy(const char *name, void *function, bool is_asked_every_time,
                                   int64_t patience) {
    static const struct coala_adviser_kind kind = {.ask = ask};
    struct coala_adviser *adviser = coala_adviser_find(name);
    if (adviser && adviser->function == function)
        return true;
    if (!(adviser = coala_adviser_add(&kind, name)))
        return false;
    adviser->function = function;
    adviser->is_asked_every_time = is_asked_every_time;
    adviser->patience = patience;
    return true;
}
