/* Each case takes a matrix to a site. Its name says how many of its blocks the pool must give. */
#include <errno.h>
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <sys/mman.h>

#include "pool_prelude.h"

/* Declares a matrix that has been to a site. */
#define MATRIX(m)                                                                                  \
    double *m = malloc(BIG);                                                                       \
    SITE(m)

struct matrix {
    size_t rows;
    char *name;
    double *data;
};

void pwrite(double *), destroy_(double *);

/* Allocators */

CASE(1_malloc) {
    MATRIX(m);
    free(m);
}

CASE(1_calloc) {
    double *m = calloc(BIG / 8, 8);
    assert(m[0] == 0 && m[2] == 0 && m[BIG / 8 - 1] == 0);
    SITE(m);
    free(m);
}

CASE(3_aligned) {
    double *a = aligned_alloc(64, BIG), *b = memalign(4096, BIG), *c;
    assert(posix_memalign((void **)&c, 32, BIG) == 0);
    SITE(a);
    SITE(b);
    SITE(c);
    free(a), free(b), free(c);
}

CASE(0_aligned_beyond_a_page) {
    double *m = aligned_alloc(BIG, BIG);
    SITE(m);
    free(m);
}

CASE(0_invalid_requests) {
    volatile size_t huge = SIZE_MAX / 2 + 1 + BIG, odd = 48, narrow = 4;
    double *volatile m = calloc(huge, 2);
    assert(!m && !(m = malloc(huge)));
    assert(posix_memalign((void **)&m, odd, BIG) == EINVAL);
    assert(posix_memalign((void **)&m, narrow, BIG) == EINVAL);
    m = malloc(16);
    SITE(m);
    free(m);
}

CASE(0_small) {
    volatile size_t bytes = BIG - 1;
    double *m = malloc(bytes);
    SITE(m);
    free(m);
}

CASE(1_beside_a_block_that_feeds_no_site) {
    double *volatile other = malloc(2 * BIG);
    MATRIX(m);
    other[0] = m[1];
    free(other), free(m);
}

/* realloc */

CASE(1_grown) {
    MATRIX(m);
    m[BIG / 8 - 1] = 5;
    double *grown = realloc(m, 4 * BIG);
    assert(grown[1] == 9 && grown[BIG / 8 - 1] == 5);
    grown[4 * BIG / 8 - 1] = 6;
    give(grown);
}

CASE(1_shrunk) {
    MATRIX(m);
    m = reallocarray(m, 2, 8);
    assert(m[1] == 9);
    free(m);
}

CASE(1_shrunk_to_nothing) {
    MATRIX(m);
    assert(!realloc(m, 0));
}

CASE(1_too_large_to_grow) {
    volatile size_t huge = SIZE_MAX / 2 + 1;
    MATRIX(m);
    void *volatile grown = realloc(m, huge);
    assert(!grown && !reallocarray(m, huge, 2) && m[1] == 9);
    free(m);
}

/* Ways that stay in sight */

CASE(1_freed_where_others_are_too) {
    MATRIX(m);
    void *all[] = {NULL, elsewhere_malloc(BIG), m, aligned_alloc(4096, 4096)};
    for (int i = 0; i < 4; i++)
        free(all[i]);
}

CASE(1_beside_fields_that_escape) {
    struct matrix *m = malloc(sizeof *m), copy;
    *m = (struct matrix){.rows = 1, .name = malloc(8), .data = malloc(BIG)};
    copy = *m;
    SITE(copy.data);
    give(copy.name);
    echo((void *)m->rows);
    free(m->data), free(m);
}

CASE(2_in_an_array_of_structs_whose_other_fields_escape) {
    struct matrix all[2];
    for (int i = 0; i < 2; i++)
        all[i] = (struct matrix){.rows = 1, .name = malloc(8), .data = malloc(BIG)};
    for (struct matrix *m = all; m < all + 2; m++) {
        SITE(m->data);
        echo((void *)m->rows);
        give(m->name);
        free(m->data);
    }
}

CASE(1_in_a_static_variable) {
    static double *m;
    m = malloc(BIG);
    SITE(m);
    free(m);
}

CASE(1_behind_row_pointers) {
    double **rows = malloc(4 * sizeof *rows), *data = malloc(BIG);
    for (int i = 0; i < 4; i++)
        rows[i] = data + 100 * i;
    SITE(rows[2]);
    free(rows[0]), free(rows);
}

CASE(1_aligned_by_hand) {
    void *raw = malloc(BIG);
    double *m = (double *)(((uintptr_t)raw + 64) & ~(uintptr_t)63);
    SITE(m);
    free(raw);
}

CASE(1_used_by_libc_and_blas) {
    double *m = malloc(BIG);
    FILE *file = tmpfile();
    memset(m, 0, 64);
    SITE(m);
    memcpy(m + 2, m, 16);
    cblas_dscal(4, 2, m, 1);
    assert(fwrite(m, 8, 4, file) == 4);
    rewind(file);
    assert(fread(m + 4, 8, 4, file) == 4 && m[7] == 18);
    fprintf(file, "%g", m[7]);
    free(m);
}

CASE(1_parsed_and_saved_with_its_size) {
    struct matrix m = {.data = malloc(BIG)};
    assert(sscanf("1 5", "%zu %lf", &m.rows, &m.data[2]) == 2 && m.data[2] == 5);
    SITE(m.data);
    assert(fwrite(&m.rows, sizeof m.rows, 1, tmpfile()) == 1);
    free(m.data);
}

CASE(1_freed_after_a_jump) {
    jmp_buf back;
    double *volatile m = NULL;
    if (setjmp(back)) {
        free(m);
        return;
    }
    m = malloc(BIG);
    SITE(m);
    longjmp(back, 1);
}

double *public_new(void) {
    return malloc(BIG);
}

void public_use(double *m) {
    SITE(m);
}

void public_free(double *m) {
    free(m);
}

/* Other files may call the same functions, and must get malloc's memory. */
CASE(1_through_public_functions) {
    double *m = public_new();
    public_use(m);
    public_free(m);
    free_result(public_new);
    public_free(elsewhere_malloc(BIG));
}

/* Ways of escaping */

CASE(0_as_an_argument) {
    MATRIX(m);
    give(m);
}

CASE(0_as_an_inner_pointer) {
    MATRIX(m);
    free((double *)echo(m + 7) - 7);
}

static double *make(void) {
    MATRIX(m);
    return m;
}

CASE(0_as_a_result) {
    free_result(make);
}

CASE(0_in_a_public_variable) {
    MATRIX(m);
    shared = m;
    free_shared();
}

CASE(0_in_a_variable_whose_address_escapes) {
    MATRIX(m);
    free_inside(&m);
}

CASE(0_stored_after_the_address_has_escaped) {
    double *holder[2], **alias = echo(holder);
    MATRIX(m);
    holder[1] = m;
    give(alias[1]);
}

static double *hidden;
double **window = &hidden;

CASE(0_in_a_static_variable_that_a_public_one_points_to) {
    MATRIX(m);
    hidden = m;
    free_inside(window);
}

CASE(0_in_foreign_memory) {
    double **holder = elsewhere_malloc(8);
    MATRIX(m);
    *holder = m;
    give(*holder);
}

CASE(0_stored_at_an_address_that_was_a_number) {
    uintptr_t address = 1 << 30;
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED_NOREPLACE;
    void *page = mmap((void *)address, 8, PROT_READ | PROT_WRITE, flags, -1, 0);
    MATRIX(m);
    *(double **)address = m;
    free_inside(page);
}

CASE(0_stored_at_an_address_that_other_code_filled_in) {
    double **holder;
    point_at_shared(&holder);
    MATRIX(m);
    *holder = m;
    free_shared();
}

CASE(0_in_a_copied_struct) {
    MATRIX(m);
    struct matrix one = {.data = m}, other;
    memcpy(&other, &one, sizeof one);
    give(other.data);
}

CASE(0_in_a_field_that_is_reached_by_its_offset) {
    MATRIX(m);
    struct matrix one = {.data = m};
    give(*(void **)((char *)&one.name + 8));
}

CASE(0_in_an_array_that_is_read_as_one_of_other_structs) {
    struct pair {
        void *first, *second;
    };
    volatile int one = 1, two = 2;
    struct matrix *all = calloc(2, sizeof *all);
    MATRIX(m);
    all[one].data = m;
    give(((struct pair *)all)[two].second);
}

CASE(0_in_a_block_that_realloc_moves) {
    double **holder = malloc(8);
    MATRIX(m);
    *holder = m;
    free_inside(realloc(holder, BIG));
}

CASE(0_as_a_number) {
    MATRIX(m);
    free_number((uintptr_t)m);
}

CASE(0_in_halves) {
    MATRIX(m);
    uint32_t halves[2];
    memcpy(halves, &m, 8);
    free_halves(halves[0], halves[1]);
}

CASE(0_as_a_distance) {
    double *base = elsewhere_malloc(16);
    MATRIX(m);
    give(base + (m - base));
}

CASE(0_stored_at_a_distance) {
    double *near[1], **far = echo(&shared);
    MATRIX(m);
    *(double **)((char *)near + ((uintptr_t)far - (uintptr_t)near)) = m;
    free_shared();
}

CASE(0_printed) {
    char text[32];
    FILE *file = tmpfile();
    MATRIX(m);
    fprintf(file, "%p", (void *)m);
    rewind(file);
    free_text(fgets(text, sizeof text, file));
}

CASE(0_spelled_from_a_table) {
    char text[17] = {0};
    MATRIX(m);
    for (int i = 0; i < 16; i++)
        text[15 - i] = "0123456789abcdef"[(uintptr_t)m >> 4 * i & 15];
    free_text(text);
}

CASE(0_written_to_a_file) {
    FILE *file = tmpfile();
    double *again;
    MATRIX(m);
    fwrite(&m, 8, 1, file);
    rewind(file);
    assert(fread(&again, 8, 1, file));
    free(again);
}

CASE(0_written_as_the_last_of_several_items) {
    FILE *file = tmpfile();
    MATRIX(m);
    struct matrix one = {.data = m}, again;
    fwrite(&one, 8, 3, file);
    rewind(file);
    assert(fread(&again, 8, 3, file));
    free(again.data);
}

CASE(0_parsed_from_a_copy_of_its_bytes) {
    double *again;
    MATRIX(m);
    char text[2] = {0};
    for (int i = 0; i < 8; i++) {
        text[0] = ((char *)&m)[i];
        if (sscanf(text, "%c", (char *)&again + i) != 1)
            ((char *)&again)[i] = 0;
    }
    free(again);
}

CASE(0_to_a_pointer_to_free) {
    void (*volatile release)(void *) = free;
    MATRIX(m);
    release(m);
}

static void variadic(int count, ...) {
    va_list list;
    va_start(list, count);
    free_listed(list);
    va_end(list);
}

CASE(0_among_variadic_arguments) {
    MATRIX(m);
    variadic(1, m);
}

__attribute__((weak)) void hook(double *m) {
}

CASE(0_to_a_weak_function) {
    MATRIX(m);
    hook(m);
}

static void *worker(void *m) {
    free(m);
    return NULL;
}

CASE(0_to_a_thread) {
    pthread_t thread;
    MATRIX(m);
    pthread_create(&thread, NULL, worker, m);
    pthread_join(thread, NULL);
}

CASE(0_by_an_atomic_exchange) {
    MATRIX(m);
    __atomic_exchange_n(&shared, m, __ATOMIC_SEQ_CST);
    free_shared();
}

CASE(0_through_assembly) {
    double *same;
    MATRIX(m);
    __asm__("" : "=r"(same) : "0"(m));
    free(same);
}

CASE(0_to_a_function_that_reads_the_allocators_header) {
    MATRIX(m);
    assert(malloc_usable_size(m) >= BIG);
    free(m);
}

CASE(0_to_functions_with_familiar_names) {
    MATRIX(a);
    MATRIX(b);
    pwrite(a);
    destroy_(b);
}
