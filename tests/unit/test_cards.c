/* Cards in a made-up sysfs, and their energy and throttling in constructed traces. */
#include <math.h>
#include <stdio.h>

#include "support.h"
#include "tool/base/files.h"
#include "tool/collect/cards/drm.h"

static const uint64_t MS = 1000000;

static void put(const char *folder, const char *name, const char *text)
{
    const char *path = format("%s/%s", folder, name);
    folder_make(format("%.*s", (int)(strrchr(path, '/') - path), path));
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    fprintf(file, "%s\n", text);
    fclose(file);
}

static void test_amdgpu_and_intel_are_read_in_their_own_units(void)
{
    static const char *const files[][2] = {
        {"card0/device/uevent", "DRIVER=ast\nPCI_SLOT_NAME=0000:01:00.0"},
        {"card1/device/uevent", "DRIVER=amdgpu\nPCI_ID=1002:744C\nPCI_SLOT_NAME=0000:03:00.0"},
        {"card1/device/product_name", ""},
        {"card1/device/mem_info_vram_total", "25753026560"},
        {"card1/device/gpu_busy_percent", "97"},
        {"card1/device/hwmon/hwmon4/power1_average", ""}, /* it cannot be read on some */
        {"card1/device/hwmon/hwmon4/power1_input", "291000000"},
        {"card1/device/hwmon/hwmon4/freq1_input", "2482000000"},
        {"card1/device/hwmon/hwmon4/temp1_input", "64000"},
        {"card1/device/hwmon/hwmon4/temp2_input", "88000"},
        {"card1-DP-1/device/uevent", "MAJOR=226\nDEVTYPE=drm_minor"},
        {"card2/device/uevent", "DRIVER=xe\nPCI_SLOT_NAME=0000:08:00.0"},
        {"card2/device/tile0/gt0/freq0/act_freq", "1100"},
        {"card2/device/tile0/gt0/freq0/throttle/reason_pl1", "0"},
        {"card2/device/tile0/gt0/freq0/throttle/reason_thermal", "1"},
        {"card2/device/hwmon/hwmon5/energy1_input", "81234567890"},
    };
    const char *folder = folder_for_scratch();
    for (size_t i = 0; i < COUNT_OF(files); i++)
        put(folder, files[i][0], files[i][1]);
    struct drm *drm = NEW(struct drm);
    drm_open(drm, folder);
    assert_int_equal(drm->count, 2);

    struct card_reading amd = drm_read(drm, 0);
    assert_string_equal(amd.name, "AMD GPU");
    assert_string_equal(amd.address, "0000:03:00.0");
    assert_int_equal(amd.event.memory_total, 25753026560);
    assert_int_equal(amd.event.busy, 97);
    assert_int_equal(amd.event.power_mw, 291000);
    assert_int_equal(amd.event.clock_mhz, 2482);
    assert_int_equal(amd.event.celsius, 64);
    assert_int_equal(amd.event.throttling, UNKNOWN);
    assert_int_equal(amd.event.energy_mj, UNKNOWN);

    struct card_reading intel = drm_read(drm, 1);
    assert_int_equal(intel.event.clock_mhz, 1100);
    assert_int_equal(intel.event.throttling, THROTTLED_BY_HEAT);
    assert_int_equal(intel.event.energy_mj, 81234567);

    put(folder, "card1/device/power/runtime_status", "suspended");
    assert_int_equal(drm_read(drm, 0).event.power_mw, UNKNOWN);
}

/* It rests for a second at 30 W, has a prompt for a second at 400 W, decodes 50 tokens a second at
 * 200 W, and rests again. */
static double joules_until(double ms, double decode_ms)
{
    const double lengths[] = {1000, 1000, decode_ms, INFINITY};
    const double watts[] = {30, 400, 200, 30};
    double joules = 0;
    for (size_t i = 0; i < COUNT_OF(lengths) && ms > 0; ms -= lengths[i++])
        joules += MIN(ms, lengths[i]) * watts[i] / 1000;
    return joules;
}

static void add_pass(struct draft *draft, uint64_t from_ms, uint64_t to_ms, enum phase phase)
{
    ADD(draft, from_ms * MS, BATCH, batch, 0, 1, phase, 1);
    ADD(draft, from_ms * MS, SEQUENCE, sequence, 0, 0, phase, UNKNOWN, 1, .request = UNKNOWN);
    ADD(draft, to_ms * MS, BATCH_END, batch_end, 0, 0);
    ADD(draft, to_ms * MS, TOKEN, token, 0, 1, 0, .request = UNKNOWN, .position = UNKNOWN);
}

/* Each card is read as given, but for its energy and power, unless those are UNKNOWN. The counter
 * is 100 ms behind, and the power is the mean of the last second. */
static struct result *run(uint64_t decode_ms, const struct card_event *cards, size_t count)
{
    struct draft *draft = draft_new();
    for (uint64_t ms = 30; ms < 3000 + decode_ms; ms += 103) {
        for (size_t i = 0; i < count; i++) {
            struct card_event read = cards[i];
            double now = (double)ms;
            double decode = (double)decode_ms;
            read.address = read.name = text_of(format("card %zu", i));
            read.age_ns = 700 * MS;
            if (read.energy_mj == 0)
                read.energy_mj = llround(1000 * joules_until(now - 100, decode));
            if (read.power_mw == 0)
                read.power_mw =
                    llround(1000 * (joules_until(now, decode) - joules_until(now - 1000, decode)));
            writer_note(draft->writer, 0, ms * MS + read.age_ns, EVENT_CARD, &read);
        }
    }
    writer_select(draft->writer, &draft->origin, 0);
    add_pass(draft, 1000, 2000, PHASE_PREFILL);
    for (uint64_t ms = 2000; ms < 2000 + decode_ms; ms += 20)
        add_pass(draft, ms, ms + 20, PHASE_DECODE);
    return report_of(draft_finish(draft), &devices_view);
}

static void test_a_tokens_energy_is_without_the_prompts_and_without_other_cards(void)
{
    const struct card_event cards[] = {
        {.is_used = true}, {.is_used = true, .energy_mj = UNKNOWN}, {.is_used = false}};
    struct result *result = run(5000, cards, COUNT_OF(cards));
    for (size_t i = 0; i < COUNT_OF(cards); i++)
        assert_float_equal(cell_of(result, "cards", format("card %zu", i), "joules_per_token").real,
                           200.0 / 50, 1e-3);
    assert_float_equal(result_get(result, "joules_per_token").real, 2 * 200.0 / 50, 1e-3);
    assert_float_equal(result_get(result, "decode_watts").real, 2 * 200.0, 1e-1);
}

static enum value_type energy_type(uint64_t decode_ms, struct card_event card)
{
    return result_get(run(decode_ms, &card, 1), "joules_per_token").type;
}

static void test_energy_that_cannot_be_known_is_null(void)
{
    assert_int_equal(energy_type(2900, (struct card_event){.is_used = true}), VALUE_REAL);
    assert_int_equal(energy_type(2000, (struct card_event){.is_used = true}), VALUE_NULL);
    assert_int_equal(energy_type(2900, (struct card_event){.is_used = true, .energy_mj = UNKNOWN}),
                     VALUE_NULL);
    assert_int_equal(energy_type(5000, (struct card_event){.is_used = true, .energy_mj = 7}),
                     VALUE_NULL);
    assert_int_equal(energy_type(5000, (struct card_event){.is_used = false}), VALUE_NULL);
}

static bool is_throttled(int64_t busy, int64_t mhz, int64_t throttling, int64_t limit_mw)
{
    struct card_event card = {.is_used = true,
                              .clock_mhz = mhz,
                              .max_clock_mhz = 2000,
                              .power_limit_mw = limit_mw,
                              .default_power_limit_mw = 300000,
                              .busy = busy,
                              .throttling = throttling};
    return result_finds(run(100, &card, 1), "gpu-throttled");
}

static void test_only_a_busy_card_that_is_much_slowed_is_throttled(void)
{
    assert_true(is_throttled(99, 1500, THROTTLED_BY_HEAT, 300000));
    assert_true(is_throttled(99, 1500, THROTTLED_BY_POWER_LIMIT, 200000));
    assert_false(is_throttled(99, 1500, THROTTLED_BY_POWER_LIMIT, 300000));
    assert_false(is_throttled(99, 1700, THROTTLED_BY_HEAT, 300000));
    assert_false(is_throttled(99, 300, 0, 300000));
    assert_false(is_throttled(99, 300, UNKNOWN, 300000));
    assert_false(is_throttled(3, 300, THROTTLED_BY_HEAT, 300000));
    assert_false(is_throttled(UNKNOWN, 0, THROTTLED_BY_HEAT, 300000));
}

RUN_TESTS(TEST(test_amdgpu_and_intel_are_read_in_their_own_units),
          TEST(test_a_tokens_energy_is_without_the_prompts_and_without_other_cards),
          TEST(test_energy_that_cannot_be_known_is_null),
          TEST(test_only_a_busy_card_that_is_much_slowed_is_throttled))
