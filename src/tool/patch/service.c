/* Answers the programs that ask for patches, one file after another. */
#include "tool/patch/service.h"

#include <errno.h>
#include <limits.h>
#include <stdatomic.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "core/ring/local_socket.h"
#include "tool/base/thread.h"
#include "tool/patch/plan.h"

struct patch_service {
    struct session session;
    int listening;
    pthread_t thread;
    bool is_running;
    atomic_bool has_declined;
};

struct exchange {
    struct patch_service *service;
    int socket;
    int file;
    struct patch_request request;
    bool needs_nothing;
};

struct file_identity {
    uint64_t device;
    uint64_t inode;
    struct timespec changed;
};

static void answer(void *context)
{
    struct exchange *exchange = context;
    char *path = allocate(PATH_MAX + 1, 1);
    if (readlink(format("/proc/self/fd/%d", exchange->file), path, PATH_MAX) < 0)
        path = format("A file of the program");
    struct map hooked = hooked_functions();
    struct patches plan = plan_patches(exchange->file, path, &hooked, exchange->request);
    struct patch_plan head = {(uint32_t)plan.patches.count, (uint32_t)plan.functions.count};
    if (plan.code) {
        exchange->service->has_declined = true;
        snprintf(head.code, sizeof head.code, "%s", plan.code);
        snprintf(head.message, sizeof head.message, "%s", plan.message);
        snprintf(head.hint, sizeof head.hint, "%s", plan.hint);
    }
    exchange->needs_nothing = !plan.code && plan.patches.count == 0;
    if (socket_send(exchange->socket, &head, sizeof head) &&
        socket_send(exchange->socket, plan.patches.items,
                    plan.patches.count * sizeof(struct patch)))
        socket_send(exchange->socket, plan.functions.items,
                    plan.functions.count * sizeof(struct private_function));
}

/* `plain` holds the files that need nothing, which every process of a shell script would ask about.
 */
static void serve_one(struct patch_service *service, int socket, struct map *plain)
{
    struct exchange exchange = {service, socket};
    struct delivery delivery;
    struct stat status;
    bool is_request = socket_receive_file(socket, &exchange.request, sizeof exchange.request,
                                          &delivery) == sizeof exchange.request &&
                      fstat(delivery.file, &status) == 0 && S_ISREG(status.st_mode);
    exchange.file = delivery.file;
    struct file_identity identity = {0};
    if (is_request) {
        identity = (struct file_identity){status.st_dev, status.st_ino, status.st_ctim};
        if (map_holds_of(plain, identity))
            socket_send(socket, &(struct patch_plan){0}, sizeof(struct patch_plan));
        else
            job_run(answer, &exchange, &(struct failure){0});
    }
    if (delivery.file >= 0)
        close(delivery.file);
    close(socket);
    if (exchange.needs_nothing)
        map_number_of(plain, identity);
}

static void serve_all(void *context)
{
    struct patch_service *service = context;
    struct map plain = {0};
    for (int socket = 0; (socket = session_accept(&service->session, service->listening)) >= 0;)
        serve_one(service, socket, &plain);
}

static void *serve(void *context)
{
    const struct patch_service *service = context;
    job_run(serve_all, context, &(struct failure){0});
    shutdown(service->listening, SHUT_RDWR);
    return NULL;
}

static void stop(void *context)
{
    struct patch_service *service = context;
    shutdown(service->listening, SHUT_RDWR);
    if (service->is_running)
        pthread_join(service->thread, NULL);
    close(service->listening);
}

struct patch_service *patch_service_listen(const struct session *session)
{
    struct patch_service *service = NEW(struct patch_service);
    *service = (struct patch_service){*session, session_listen(session, PATCH_SERVICE)};
    if (service->listening < 0)
        fail("cannot open a local socket for the program to reach: %s", strerror(errno));
    defer(stop, service);
    return service;
}

void patch_service_start(struct patch_service *service)
{
    service->is_running = thread_start(&service->thread, serve, service) == 0;
    if (!service->is_running)
        shutdown(service->listening, SHUT_RDWR);
}

bool patch_service_has_declined(const struct patch_service *service)
{
    return service && service->has_declined;
}
