/* The I/O monitor's calls, and its arithmetic on times that are made up. */
#include <errno.h>
#include <unistd.h>

#include "support.h"
#include "target/recorder/io/ledger.h"

static sonde_io_totals totals_of(sonde_io_monitor *monitor, int device)
{
    sonde_io_totals totals;
    assert_int_equal(sonde_io_totals_of(monitor, device, &totals), 0);
    return totals;
}

static void test_an_id_that_is_not_open_is_an_error(void)
{
    sonde_io_monitor *monitor =
        sonde_io_monitor_new(&(sonde_io_options){sizeof(sonde_io_options), 1});
    int64_t ended = sonde_io_start(monitor, SONDE_IO_CACHE_LOAD, NULL, 0);
    assert_int_equal(sonde_io_finish(monitor, ended, 1, NULL), 0);
    int64_t open = sonde_io_start(monitor, SONDE_IO_CACHE_LOAD, "in the same slot", 0);
    const int64_t ids[] = {ended, 0, -1, open + 1, INT64_MAX, INT64_MIN};
    for (size_t i = 0; i < COUNT_OF(ids); i++) {
        assert_int_equal(sonde_io_finish(monitor, ids[i], 1, NULL), -ENOENT);
        assert_int_equal(sonde_io_fail(monitor, ids[i], EIO, NULL), -ENOENT);
        assert_int_equal(sonde_io_cancel(monitor, ids[i], NULL), -ENOENT);
        assert_int_equal(sonde_io_started(monitor, ids[i]), -ENOENT);
    }
    assert_int_equal(sonde_io_started(monitor, open), -EALREADY);
    assert_int_equal(sonde_io_set_device(monitor, open, 99), -EINVAL);
    assert_int_equal(sonde_io_start(monitor, 0, "", 0), -EINVAL);
    assert_int_equal(sonde_io_finish(NULL, open, 1, NULL), -EINVAL);
    assert_int_equal(sonde_io_monitor_free(monitor), 1);
}

static void test_queue_time_is_known_only_when_it_was_marked(void)
{
    sonde_io_monitor *monitor = sonde_io_monitor_new(NULL);
    sonde_io_profile profile;
    int64_t marked = sonde_io_submit(monitor, SONDE_IO_NETWORK_READ, "hub", 100);
    int64_t unmarked = sonde_io_submit(monitor, SONDE_IO_CACHE_LOAD, "key", 0);
    usleep(2000);
    sonde_io_started(monitor, marked);
    assert_int_equal(totals_of(monitor, SONDE_DEVICE_ALL).queue_depth, 2);
    assert_int_equal(totals_of(monitor, SONDE_DEVICE_ALL).waiting, 1);
    assert_int_equal(totals_of(monitor, SONDE_DEVICE_NETWORK).waiting, 0);

    sonde_io_finish(monitor, marked, 60, &profile);
    assert_true(profile.queued_ns >= 2000000 && profile.is_short);
    assert_true(profile.bytes_per_s == 60e9 / (double)profile.duration_ns);
    sonde_io_finish(monitor, unmarked, 60, &profile);
    assert_true(profile.queued_ns == -1 && profile.duration_ns >= 2000000 && !profile.is_short);
    assert_int_equal(totals_of(monitor, SONDE_DEVICE_ALL).short_transfers, 1);
    assert_true(totals_of(monitor, SONDE_DEVICE_HDD).bytes_per_s == -1);
    sonde_io_monitor_free(monitor);
}

static int device_of(sonde_io_monitor *monitor, int kind, const char *path)
{
    sonde_io_profile profile;
    errno = EDOM;
    sonde_io_cancel(monitor, sonde_io_start(monitor, kind, path, 0), &profile);
    assert_int_equal(errno, EDOM);
    assert_true(ends_with(text_of(path), profile.path) && (profile.path[0] & 0xC0) != 0x80);
    return profile.device;
}

static void test_a_device_is_looked_up_or_unknown(void)
{
    sonde_io_monitor *monitor = sonde_io_monitor_new(NULL);
    string_builder long_path = {0};
    while (long_path.count < 9000)
        append(&long_path, text_of("€"));
    assert_int_equal(device_of(monitor, SONDE_IO_FILE_READ, "/proc/version"), SONDE_DEVICE_MEMORY);
    assert_int_equal(device_of(monitor, SONDE_IO_FILE_WRITE, "/dev/shm/new"), SONDE_DEVICE_MEMORY);
    assert_int_equal(device_of(monitor, SONDE_IO_FILE_READ, "/no/such/file"), SONDE_DEVICE_UNKNOWN);
    assert_int_equal(device_of(monitor, SONDE_IO_FILE_READ, long_path.items), SONDE_DEVICE_UNKNOWN);
    assert_int_equal(device_of(monitor, SONDE_IO_CACHE_LOAD, "/proc/version"),
                     SONDE_DEVICE_UNKNOWN);
    sonde_io_monitor_free(monitor);
}

static void test_a_full_monitor_abandons_the_oldest(void)
{
    sonde_io_monitor *monitor =
        sonde_io_monitor_new(&(sonde_io_options){sizeof(sonde_io_options), 3});
    int64_t ids[5];
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        ids[i] = sonde_io_start(monitor, SONDE_IO_CACHE_STORE, "key", 0);
    assert_int_equal(totals_of(monitor, SONDE_DEVICE_ALL).abandoned, 2);
    for (size_t i = 0; i < COUNT_OF(ids); i++)
        assert_int_equal(sonde_io_cancel(monitor, ids[i], NULL), i < 2 ? -ENOENT : 0);
    assert_int_equal(sonde_io_monitor_free(monitor), 0);
}

static void free_ledger(void *ledger)
{
    ledger_free(ledger);
}

/* It keeps the 2 slowest, and 3 intervals of 100 ns. */
static struct ledger *new_ledger(void)
{
    struct ledger *ledger = NEW(struct ledger);
    assert_true(ledger_init(ledger, &(sonde_io_options){0, 0, 2, 3, 100}));
    defer(free_ledger, ledger);
    return ledger;
}

static void add(struct ledger *ledger, int device, uint64_t start, uint64_t end, uint64_t bytes)
{
    sonde_io_profile profile = {
        .device = device, .bytes = bytes, .duration_ns = (int64_t)(end - start)};
    ledger_add(ledger, &profile, end);
}

static void test_busy_time_counts_overlaps_once(void)
{
    struct ledger *ledger = new_ledger();
    add(ledger, SONDE_DEVICE_SSD, 20, 30, 1);
    add(ledger, SONDE_DEVICE_SSD, 40, 50, 2);
    add(ledger, SONDE_DEVICE_SSD, 10, 60, 3);
    add(ledger, SONDE_DEVICE_HDD, 55, 75, 4);
    for (uint64_t start = 100; start < 10100; start += 10)
        add(ledger, SONDE_DEVICE_SSD, start, start + 1, 0);
    assert_int_equal(ledger->devices[SONDE_DEVICE_SSD].totals.busy_ns, 50 + 1000);
    assert_int_equal(ledger->devices[SONDE_DEVICE_HDD].totals.busy_ns, 20);
    assert_int_equal(ledger->all.totals.busy_ns, 65 + 1000);
    assert_true(ledger->slowest_count == 2 && ledger->slowest[0].bytes == 3 &&
                ledger->slowest[1].bytes == 4);
}

static void test_the_history_spreads_bytes_and_forgets(void)
{
    struct ledger *ledger = new_ledger();
    sonde_io_interval history[4];
    add(ledger, 0, 50, 250, 400);
    assert_int_equal(ledger_history(ledger, history, 4, 250), 3);
    assert_true(history[0].bytes == 100 && history[1].bytes == 200 && history[2].bytes == 100);
    assert_true(history[2].duration_ns == 50 && history[2].bytes_per_s == 2e9);
    assert_int_equal(ledger_history(ledger, history, 4, 420), 3);
    assert_true(history[0].start_ns == 200 && history[0].bytes == 100 &&
                history[1].bytes + history[2].bytes == 0);
}

RUN_TESTS(TEST(test_an_id_that_is_not_open_is_an_error),
          TEST(test_queue_time_is_known_only_when_it_was_marked),
          TEST(test_a_device_is_looked_up_or_unknown),
          TEST(test_a_full_monitor_abandons_the_oldest), TEST(test_busy_time_counts_overlaps_once),
          TEST(test_the_history_spreads_bytes_and_forgets))
