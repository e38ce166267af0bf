/* A stand-in leaves out the last parameters of its function where they make no difference. */
#include "cufft_plans.h"

#include <errno.h>
#include <stdlib.h>

#include "borrowed.h"
#include "stand_in.h"
#include "text.h"
#include "trace.h"

enum { MAJOR = 12, NULL_HANDLE = -1 };

/* The arguments of cufftMakePlanMany64, which all the others come down to. */
struct request {
    int type, rank;
    int64_t lengths[3], batch;
    bool is_advanced;
    struct layout {
        int64_t extents[3], stride, distance;
    } layouts[2];
};

/* A handle is one more than its place. */
static struct slot {
    bool is_taken;
    struct coala_cufft_plan plan;
} *slots;
static int slot_count, first_vacant;
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void lock_slots(void) {
    pthread_mutex_lock(&lock);
}

static void unlock_slots(void) {
    pthread_mutex_unlock(&lock);
}

__attribute__((constructor)) static void watch_forks(void) {
    pthread_atfork(lock_slots, unlock_slots, unlock_slots);
}

static struct slot *slot_of(int handle) {
    return handle > 0 && handle <= slot_count && slots[handle - 1].is_taken ? &slots[handle - 1]
                                                                            : NULL;
}

static bool grow(void) {
    int count = slot_count < INT32_MAX / 4 ? 2 * slot_count + 16 : 0;
    struct slot *more = count ? realloc(slots, (size_t)count * sizeof *more) : NULL;
    if (more) {
        memset(more + slot_count, 0, (size_t)(count - slot_count) * sizeof *more);
        slots = more, slot_count = count;
    }
    return more != NULL;
}

static int create(int *handle) {
    if (!handle)
        return CUFFT_INVALID_VALUE;
    lock_slots();
    while (slot_of(first_vacant + 1))
        first_vacant++;
    bool has_room = first_vacant < slot_count || grow();
    if (has_room) {
        slots[first_vacant] = (struct slot){.is_taken = true};
        *handle = ++first_vacant;
    }
    unlock_slots();
    return has_room ? 0 : CUFFT_ALLOC_FAILED;
}

static int destroy(int handle) {
    lock_slots();
    struct slot *slot = slot_of(handle);
    if (slot) {
        slot->is_taken = false;
        first_vacant = handle <= first_vacant ? handle - 1 : first_vacant;
    }
    unlock_slots();
    return slot || handle == NULL_HANDLE ? 0 : CUFFT_INVALID_PLAN;
}

static int check(int handle) {
    lock_slots();
    bool is_known = slot_of(handle);
    unlock_slots();
    return is_known ? 0 : CUFFT_INVALID_PLAN;
}

bool coala_cufft_find(int handle, struct coala_cufft_plan *plan) {
    lock_slots();
    const struct slot *slot = slot_of(handle);
    *plan = slot ? slot->plan : (struct coala_cufft_plan){0};
    unlock_slots();
    return plan->operation != NULL;
}

/* A handle takes one plan in its life. */
static int store(int handle, const struct coala_cufft_plan *plan) {
    lock_slots();
    struct slot *slot = slot_of(handle);
    bool is_blank = slot && !slot->plan.operation;
    if (is_blank)
        slot->plan = *plan;
    unlock_slots();
    return is_blank ? 0 : CUFFT_INVALID_PLAN;
}

/* Null for a number that is no cufftType. */
static const struct coala_operation *operation_of(int type) {
    static const int types[3][2] = {{0x29, 0x69}, {0x2a, 0x6a}, {0x2c, 0x6c}};
    for (int kind = 0; kind < 3; kind++)
        for (int is_double = 0; is_double < 2; is_double++)
            if (types[kind][is_double] == type)
                return coala_transform_operation(kind, is_double ? 8 : 4);
    return NULL;
}

/* Sets one array's steps. False if they are negative, or too large for any memory. */
static bool lay_out(struct coala_cufft_plan *plan, const struct request *request, bool is_in_place,
                    int side) {
    const struct coala_operation *operation = plan->operation;
    const struct layout *layout = &request->layouts[side];
    enum coala_element element = operation->operands[side].element;
    int64_t bytes = (int64_t)coala_element_bytes(operation, element, 0), step = bytes,
            reach = bytes;
    if (request->is_advanced && __builtin_mul_overflow(bytes, layout->stride, &step))
        return false;
    for (int i = plan->rank - 1; i >= 0; i--) {
        int64_t length = request->lengths[i], extent = length, span;
        plan->axes[is_in_place][i].length = length;
        plan->axes[is_in_place][i].steps[side] = step;
        if (step <= 0 || __builtin_mul_overflow(step, length, &span) ||
            __builtin_add_overflow(reach, span, &reach))
            return false;
        /* In place, a row of real numbers is padded to the size of its spectrum. */
        if (request->is_advanced)
            extent = i ? layout->extents[i] : 1;
        else if (i == plan->rank - 1 && !coala_is_complex(operation))
            extent = element == COALA_COMPLEX ? length / 2 + 1
                     : is_in_place            ? length / 2 * 2 + 2
                                              : length;
        if (__builtin_mul_overflow(step, extent, &step))
            return false;
    }
    if (request->is_advanced && __builtin_mul_overflow(bytes, layout->distance, &step))
        return false;
    plan->axes[is_in_place][plan->rank].length = request->batch;
    plan->axes[is_in_place][plan->rank].steps[side] = step;
    return step >= 0 && !__builtin_mul_overflow(step, request->batch, &step) &&
           !__builtin_add_overflow(reach, step, &reach);
}

static int describe(struct coala_cufft_plan *plan, const struct request *request) {
    static const int64_t MOST_POINTS = INT64_C(1) << 48;
    *plan =
        (struct coala_cufft_plan){.operation = operation_of(request->type), .rank = request->rank};
    if (!plan->operation)
        return CUFFT_INVALID_TYPE;
    if (plan->rank < 1 || plan->rank > 3)
        return CUFFT_INVALID_VALUE;
    int64_t points = 1;
    for (int i = 0; i <= plan->rank; i++) {
        int64_t length = i < plan->rank ? request->lengths[i] : request->batch;
        if (length < 1 || length > MOST_POINTS / points)
            return CUFFT_INVALID_SIZE;
        points *= length;
    }
    for (int i = 0; i < 4; i++)
        if (!lay_out(plan, request, i / 2, i % 2))
            return CUFFT_INVALID_SIZE;
    return 0;
}

/* No work area is ever needed. */
static int estimate(struct request request, size_t *work_bytes) {
    struct coala_cufft_plan plan;
    int status = work_bytes ? describe(&plan, &request) : CUFFT_INVALID_VALUE;
    if (!status)
        *work_bytes = 0;
    return status;
}

static int get_size(int handle, struct request request, size_t *work_bytes) {
    int status = work_bytes ? check(handle) : CUFFT_INVALID_VALUE;
    return status ? status : estimate(request, work_bytes);
}

static int get_plans_size(int handle, size_t *work_bytes) {
    int status = work_bytes ? check(handle) : CUFFT_INVALID_VALUE;
    if (!status)
        *work_bytes = 0;
    return status;
}

/* Programs check the status of a plan more often than that of its execution. */
static int check_host(const struct coala_operation *operation) {
    int error = errno;
    struct coala_routine *routine;
    const char *problem = coala_open_fftw(operation, &routine);
    if (problem && routine && coala_trace_is_on())
        coala_trace_add(coala_trace_row(program_invocation_short_name, routine,
                                        coala_text("no plan was made, as %s", problem), NULL),
                        &(struct coala_counts){.calls = 1});
    errno = error;
    return problem ? CUFFT_SETUP_FAILED : 0;
}

static int make(int handle, struct request request, size_t *work_bytes) {
    struct coala_cufft_plan plan;
    int status = get_plans_size(handle, work_bytes);
    if (status || (status = describe(&plan, &request)) || (status = check_host(plan.operation)))
        return status;
    return store(handle, &plan);
}

static int create_and_make(int *handle, struct request request) {
    int made, status = handle ? create(&made) : CUFFT_INVALID_VALUE;
    if (!status && (status = make(made, request, &(size_t){0})))
        destroy(made);
    if (!status)
        *handle = made;
    return status;
}

static struct request basic(int type, int rank, int x, int y, int z, int batch) {
    return (struct request){.type = type, .rank = rank, .lengths = {x, y, z}, .batch = batch};
}

static int64_t integer_at(const void *integers, int index, size_t bytes) {
    return bytes == sizeof(int) ? ((const int *)integers)[index]
                                : ((const long long *)integers)[index];
}

/* If either array has no extents, both have the basic layout, whatever their strides. */
static struct request many(size_t bytes, int rank, const void *lengths, const void *in,
                           int64_t in_stride, int64_t in_distance, const void *out,
                           int64_t out_stride, int64_t out_distance, int type, int64_t batch) {
    struct request request = {.type = type,
                              .rank = lengths && rank <= 3 ? rank : 0,
                              .batch = batch,
                              .is_advanced = in && out,
                              .layouts = {{.stride = in_stride, .distance = in_distance},
                                          {.stride = out_stride, .distance = out_distance}}};
    for (int i = 0; i < request.rank; i++) {
        request.lengths[i] = integer_at(lengths, i, bytes);
        for (int side = 0; side < 2 && request.is_advanced; side++)
            request.layouts[side].extents[i] = integer_at(side ? out : in, i, bytes);
    }
    return request;
}

/* The four functions that take one way of describing a transform. */
#define FAMILY(name, request, ...)                                                                 \
    static int plan_##name(int *handle, __VA_ARGS__) {                                             \
        return create_and_make(handle, request);                                                   \
    }                                                                                              \
    static int estimate_##name(__VA_ARGS__, size_t *work_bytes) {                                  \
        return estimate(request, work_bytes);                                                      \
    }                                                                                              \
    WITH_HANDLE(name, request, __VA_ARGS__)

#define WITH_HANDLE(name, request, ...)                                                            \
    static int make_##name(int handle, __VA_ARGS__, size_t *work_bytes) {                          \
        return make(handle, request, work_bytes);                                                  \
    }                                                                                              \
    static int get_size_##name(int handle, __VA_ARGS__, size_t *work_bytes) {                      \
        return get_size(handle, request, work_bytes);                                              \
    }

#define MANY many(sizeof *n, rank, n, in, istride, idist, out, ostride, odist, type, batch)
#define MANY_PARAMETERS(integer)                                                                   \
    int rank, const integer *n, const integer *in, integer istride, integer idist,                 \
        const integer *out, integer ostride, integer odist, int type, integer batch

FAMILY(1d, basic(type, 1, x, 0, 0, batch), int x, int type, int batch)
FAMILY(2d, basic(type, 2, x, y, 0, 1), int x, int y, int type)
FAMILY(3d, basic(type, 3, x, y, z, 1), int x, int y, int z, int type)
FAMILY(many, MANY, MANY_PARAMETERS(int))
WITH_HANDLE(many64, MANY, MANY_PARAMETERS(long long))

static int get_version(int *version) {
    if (version)
        *version = MAJOR * 1000;
    return 0;
}

static int get_property(unsigned property, int *value) {
    enum { MAJOR_VERSION, MINOR_VERSION, PATCH_LEVEL };
    if (value && property <= PATCH_LEVEL)
        *value = property == MAJOR_VERSION ? MAJOR : 0;
    return !value ? CUFFT_INVALID_VALUE : property <= PATCH_LEVEL ? 0 : CUFFT_INVALID_TYPE;
}

const struct coala_stand_in coala_cufft_stand_ins[] = {
    {"cufftCreate", create},
    {"cufftDestroy", destroy},
    {"cufftPlan1d", plan_1d},
    {"cufftPlan2d", plan_2d},
    {"cufftPlan3d", plan_3d},
    {"cufftPlanMany", plan_many},
    {"cufftMakePlan1d", make_1d},
    {"cufftMakePlan2d", make_2d},
    {"cufftMakePlan3d", make_3d},
    {"cufftMakePlanMany", make_many},
    {"cufftMakePlanMany64", make_many64},
    {"cufftEstimate1d", estimate_1d},
    {"cufftEstimate2d", estimate_2d},
    {"cufftEstimate3d", estimate_3d},
    {"cufftEstimateMany", estimate_many},
    {"cufftGetSize", get_plans_size},
    {"cufftGetSize1d", get_size_1d},
    {"cufftGetSize2d", get_size_2d},
    {"cufftGetSize3d", get_size_3d},
    {"cufftGetSizeMany", get_size_many},
    {"cufftGetSizeMany64", get_size_many64},
    {"cufftSetStream", check},
    {"cufftSetWorkArea", check},
    {"cufftSetAutoAllocation", check},
    {"cufftGetVersion", get_version},
    {"cufftGetProperty", get_property},
    {0},
};
