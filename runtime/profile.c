#include "profile.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "home.h"
#include "machine.h"
#include "policy.h"
#include "text.h"

enum { VERSION = 1, MOST_BYTES = 16 << 20, MOST_FIELDS = 8 };

struct header {
    char magic[8];
    uint32_t version, record_bytes;
    uint64_t checksum;
};

struct record {
    const char *fields[MOST_FIELDS];
    int field_count;
    const float *numbers;
    size_t number_count;
};

static const char damaged[] = "is damaged";
static const struct coala_profile *_Atomic loaded;

static bool read_bus(struct coala_profile *profile, const struct record *record) {
    enum { PER_POINT = 1 + COALA_BUS_TIMES };
    const float *numbers = record->numbers;
    size_t count = record->number_count;
    if (record->field_count < 3 || count <= PER_POINT || count % PER_POINT != 1 ||
        numbers[0] < 0x1p21f || numbers[0] > 0x1p60f)
        return false;
    for (size_t i = 1; i < count; i++)
        if (numbers[i] < 0)
            return false;
    struct coala_bus bus = {coala_device_named(record->fields[1]),
                            coala_text("%s", record->fields[2]), (size_t)numbers[0],
                            (const struct coala_bus_point *)(numbers + 1), count / PER_POINT};
    for (size_t i = 0; i < bus.point_count; i++)
        if (bus.points[i].bytes <= (i ? bus.points[i - 1].bytes : 0))
            return false;
    if (bus.device && profile->bus_count < COALA_MAX_MODELS)
        profile->buses[profile->bus_count++] = bus;
    return true;
}

/* One GPU may be both a CUDA and an OpenCL device. What slows the one down slows the other. */
static struct coala_corrections *corrections_of(const struct coala_model *model,
                                                const struct coala_models *earlier) {
    const struct coala_bus *bus = model->bus;
    for (const struct coala_model *twin = earlier->all; twin < earlier->all + earlier->count;
         twin++)
        if (twin->bus && twin->bus->description == bus->description &&
            twin->bus->device->ordinal == bus->device->ordinal)
            return twin->corrections;
    return &model->routine->corrections;
}

/* What this release does not know, it passes over. */
static bool read_model(struct coala_profile *profile, const struct record *record,
                       bool is_original) {
    const float *numbers = record->numbers;
    if (record->field_count < 5 || record->number_count < 3 || numbers[0] <= 0 || numbers[1] < 0 ||
        numbers[2] < 0)
        return false;
    const struct coala_operation *operation = coala_operation_named(record->fields[1]);
    const struct coala_library *library = coala_library_named(record->fields[2]);
    struct coala_device *device = coala_device_named(record->fields[3]);
    if (!operation || !device || !(is_original || library))
        return true;

    struct coala_model model = {
        .peak = numbers[0], .cold_seconds = numbers[1], .first_seconds = numbers[2]};
    for (int i = 0; i < profile->bus_count; i++)
        if (profile->buses[i].device == device)
            model.bus = &profile->buses[i];
    if (device->kind != (is_original ? NULL : library->kind) || !model.bus != !device->kind ||
        !coala_network_read(&model.network, operation, numbers + 3, record->number_count - 3))
        return false;
    if (!device->kind)
        model.build = coala_text("%s", record->fields[4]);
    if (!is_original && !(model.routine = coala_routine_of(library, device, operation)))
        return true;
    struct coala_models *models = &profile->models[coala_operation_index(operation)];
    if (model.bus)
        model.corrections = corrections_of(&model, models);
    if (models->count < COALA_MAX_MODELS)
        models->all[models->count++] = model;
    return true;
}

/* Takes the next record off the front of some bytes. */
static bool split_record(struct record *record, const char **bytes, const char *end) {
    uint32_t counts[2]; /* of text bytes, and of numbers */
    if ((size_t)(end - *bytes) < sizeof counts)
        return false;
    memcpy(counts, *bytes, sizeof counts);
    const char *text = *bytes + sizeof counts;
    if (counts[0] == 0 || counts[0] % 4 != 0 ||
        counts[0] + (size_t)4 * counts[1] > (size_t)(end - text) || text[counts[0] - 1] != '\0')
        return false;
    *record =
        (struct record){.numbers = (const float *)(text + counts[0]), .number_count = counts[1]};
    for (; text < (const char *)record->numbers && record->field_count < MOST_FIELDS;
         text += strlen(text) + 1)
        record->fields[record->field_count++] = text;
    for (size_t i = 0; i < record->number_count; i++)
        if (!isfinite(record->numbers[i]))
            return false;
    *bytes = (const char *)(record->numbers + record->number_count);
    return true;
}

static const char *read_records(struct coala_profile *profile, const char *bytes, const char *end,
                                const char *machine) {
    struct record record;
    if (!split_record(&record, &bytes, end) || strcmp(record.fields[0], "machine") != 0 ||
        record.field_count < 2)
        return damaged;
    if (strcmp(record.fields[1], machine) != 0)
        return "was made on another machine";
    while (bytes < end) {
        if (!split_record(&record, &bytes, end))
            return damaged;
        const char *kind = record.fields[0];
        if ((strcmp(kind, "bus") == 0 && !read_bus(profile, &record)) ||
            (strcmp(kind, "routine") == 0 && !read_model(profile, &record, false)) ||
            (strcmp(kind, "original") == 0 && !read_model(profile, &record, true)))
            return damaged;
    }
    return NULL;
}

static const char *read_file(struct coala_profile *profile, int file, const char *machine) {
    struct header header;
    if (read(file, &header, sizeof header) != sizeof header ||
        memcmp(header.magic, "COALAPRF", sizeof header.magic) != 0)
        return damaged;
    if (header.version > VERSION)
        return "was made by a newer release of COALA";
    size_t count = header.record_bytes;
    char *bytes = header.version == VERSION && count <= MOST_BYTES ? malloc(count) : NULL;
    const char *problem = damaged;
    if (bytes && read(file, bytes, count) == (ssize_t)count &&
        coala_hash(bytes, count) == header.checksum)
        problem = read_records(profile, bytes, bytes + count, machine);
    if (problem)
        free(bytes);
    return problem;
}

static const char *name_prefix(const char *machine) {
    return coala_text("%016" PRIx64 "-", coala_hash(machine, strlen(machine)));
}

static const char *path_for(const char *machine, int threads) {
    char path[PATH_MAX];
    bool has_home =
        coala_home_path(path, coala_text("%s%d.profile", name_prefix(machine), threads));
    return has_home ? coala_text("%s", path) : NULL;
}

const char *coala_profile_path(void) {
    return path_for(coala_machine(), coala_thread_limit());
}

/* Picks the profile with the fewest threads that are no fewer than ours. One with more threads
 * flatters the host, which errs on the safe side until the host has been timed. */
static const char *find_file(const char *machine, const char **path) {
    char folder[PATH_MAX];
    DIR *listing = coala_home_path(folder, "") ? opendir(folder) : NULL;
    const char *prefix = name_prefix(machine);
    const char *problem = "there is no profile";
    long limit = coala_thread_limit(), best = INT_MAX;
    for (struct dirent *entry; listing && (entry = readdir(listing));) {
        const char *suffix = strrchr(entry->d_name, '.');
        if (!suffix || strcmp(suffix, ".profile") != 0)
            continue;
        problem = "the hardware, driver or thread limit has changed since calibration";
        if (strncmp(entry->d_name, prefix, strlen(prefix)) != 0)
            continue;
        char *end;
        long threads = strtol(entry->d_name + strlen(prefix), &end, 10);
        if (end == suffix && threads >= limit && threads < best)
            best = threads;
    }
    if (listing)
        closedir(listing);
    *path = best < INT_MAX ? path_for(machine, (int)best) : NULL;
    return *path ? NULL : problem;
}

static const char *load(struct coala_profile *profile) {
    const char *machine = coala_machine();
    const char *problem = find_file(machine, &profile->path);
    if (problem)
        return problem;
    int file = open(profile->path, O_RDONLY | O_CLOEXEC | O_NONBLOCK);
    if (file < 0)
        return coala_text("the profile cannot be read (%m)");
    problem = read_file(profile, file, machine);
    close(file);
    return problem ? coala_text("the profile %s", problem) : NULL;
}

const struct coala_profile *coala_profile(void) {
    static const struct coala_profile no_memory = {.problem = "out of memory"};
    const struct coala_profile *profile = loaded;
    if (profile)
        return profile;
    struct coala_profile *fresh = calloc(1, sizeof *fresh);
    if (!fresh)
        return &no_memory;
    const char *problem = load(fresh);
    fresh->problem = problem ? coala_text("%s; run: coala calibrate", problem) : NULL;
    loaded = fresh;
    coala_forget_decisions();
    return fresh;
}

const struct coala_bus *coala_bus_of(const struct coala_device *device) {
    const struct coala_profile *profile = coala_profile();
    for (int i = 0; i < profile->bus_count && !profile->problem; i++)
        if (profile->buses[i].device == device &&
            profile->buses[i].description == device->description)
            return &profile->buses[i];
    return NULL;
}

bool coala_profile_is_missing(void) {
    const struct coala_profile *profile = loaded;
    return profile && profile->problem;
}

void coala_profile_retry(void) {
    const struct coala_profile *profile = loaded;
    /* Another thread may be reading the old one, so looking costs its memory. */
    const char *path;
    if (profile && profile->problem && !find_file(coala_machine(), &path))
        loaded = NULL;
}
