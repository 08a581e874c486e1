/* Under --follow: the tokens that an earlier run sampled. core/ring/follow.h has the file. */
#include "core/ring/follow.h"

#include <fcntl.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>

#include "target/recorder/engine/engine.h"

static struct follow_file *file;
static size_t file_size;

static void map_file(void)
{
    OWN_WORK();
    const char *path = getenv(FOLLOW_VARIABLE);
    if (!path || !path[0])
        return;
    struct stat status;
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    file_size = descriptor >= 0 && fstat(descriptor, &status) == 0 ? (size_t)status.st_size : 0;
    struct follow_file *mapped =
        mmap(NULL, file_size, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    if (descriptor >= 0)
        close(descriptor);
    if (mapped != MAP_FAILED && file_size >= sizeof *mapped &&
        mapped->count <= (file_size - sizeof *mapped) / sizeof *mapped->requests)
        file = mapped;
    else
        recorder_notice(
            "not-followed", true,
            "A process could not open the file of tokens for --follow, and sampled its own.",
            "Let it reach the folder that TMPDIR names, as the same user.");
}

/* NULL if the file does not hold them. */
static const int32_t *ids_of(const struct followed_request *entry)
{
    uint64_t size = ((uint64_t)entry->prompt_count + entry->sampled_count) * sizeof(int32_t);
    return entry->offset <= file_size && size <= file_size - entry->offset
               ? (const int32_t *)((const char *)file + entry->offset)
               : NULL;
}

/* The prompt counts most; then the rank; then the model, which a port may name otherwise. */
static int fit_of(const struct followed_request *entry, const sonde_request *request, int64_t rank)
{
    const struct turn *turn = &request->turn;
    const int32_t *ids = ids_of(entry);
    if (!ids || entry->is_taken)
        return 0;
    bool has_length = entry->prompt_count == turn->prompt_end && turn->prompt_start >= 0;
    uint64_t hash = 0;
    for (int64_t at = turn->prompt_start; has_length && at < turn->prompt_end; at++)
        hash += follow_token_hash((uint64_t)at, ids[at]);
    const struct followed_model *own = &request->model->to_follow;
    const bool agreements[] = {
        has_length && hash == turn->prompt_hash, entry->rank == rank,
        entry->model.name == own->name,          entry->model.quantization == own->quantization,
        entry->model.path == own->path,          has_length};
    int fit = 1;
    for (size_t i = 0; i < COUNT_OF(agreements); i++)
        fit = 2 * fit + agreements[i];
    return fit;
}

static void take_entry(sonde_request *request)
{
    int64_t rank = rank_of_process();
    struct followed_request *best = NULL;
    do {
        int best_fit = 0;
        best = NULL;
        for (struct followed_request *entry = file->requests; entry < file->requests + file->count;
             entry++) {
            int fit = fit_of(entry, request, rank);
            best = fit > best_fit ? entry : best;
            best_fit = MAX(best_fit, fit);
        }
    } while (best && atomic_exchange(&best->is_taken, true));
    if (best) {
        request->turn.followed = ids_of(best) + best->prompt_count;
        request->turn.followed_count = best->sampled_count;
    }
}

int32_t sonde_token_to_follow(const sonde_request *given)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    sonde_request *request = (sonde_request *)given; /* the handle is opaque, and Sonde's own */
    if (!request || !SONDE_RECORDING() || request->turn.number == 0)
        return -1;
    pthread_once(&once, map_file);
    struct turn *turn = &request->turn;
    if (file && !turn->has_sought)
        take_entry(request);
    turn->has_sought = true;
    int32_t token =
        turn->tokens_sampled < turn->followed_count ? turn->followed[turn->tokens_sampled] : -1;
    int64_t limit = request->model->info.vocabulary;
    return limit <= 0 || token < limit ? token : -1;
}
