/* Reads the sysfs and hwmon files of the drivers amdgpu, i915 and xe. */
#include "tool/collect/cards/drm.h"

#include <glob.h>
#include <stdio.h>

#include "core/small_file.h"

#define AT(field) offsetof(struct card_event, field)

/* Where several rows have one field, the first file that answers gives it. */
static const struct {
    size_t field;
    const char *file;
    int64_t divisor;
    bool is_of_hwmon;
} numbers[] = {
    {AT(memory_total), "device/mem_info_vram_total", 1},
    {AT(memory_used), "device/mem_info_vram_used", 1},
    {AT(busy), "device/gpu_busy_percent", 1},
    {AT(clock_mhz), "freq1_input", 1000000, true},
    {AT(clock_mhz), "gt_act_freq_mhz", 1},
    {AT(clock_mhz), "device/tile0/gt0/freq0/act_freq", 1},
    {AT(max_clock_mhz), "gt_RP0_freq_mhz", 1},
    {AT(max_clock_mhz), "device/tile0/gt0/freq0/rp0_freq", 1},
    {AT(memory_clock_mhz), "freq2_input", 1000000, true},
    {AT(celsius), "temp1_input", 1000, true},
    {AT(celsius), "temp2_input", 1000, true},
    {AT(power_mw), "power1_average", 1000, true},
    {AT(power_mw), "power1_input", 1000, true},
    {AT(power_limit_mw), "power1_cap", 1000, true},
    {AT(default_power_limit_mw), "power1_cap_default", 1000, true},
    {AT(energy_mj), "energy1_input", 1000, true},
    {AT(energy_mj), "energy2_input", 1000, true},
};

/* Each holds 1 while its reason holds. amdgpu has no such files. */
static const struct {
    const char *file;
    enum throttling reason;
} reasons[] = {
    {"gt/gt0/throttle_reason_pl1", THROTTLED_BY_POWER_LIMIT},
    {"gt/gt0/throttle_reason_thermal", THROTTLED_BY_HEAT},
    {"gt/gt0/throttle_reason_prochot", THROTTLED_BY_HARDWARE},
    {"device/tile0/gt0/freq0/throttle/reason_pl1", THROTTLED_BY_POWER_LIMIT},
    {"device/tile0/gt0/freq0/throttle/reason_thermal", THROTTLED_BY_HEAT},
    {"device/tile0/gt0/freq0/throttle/reason_prochot", THROTTLED_BY_HARDWARE},
};

static const struct {
    const char *driver;
    const char *name;
} drivers[] = {{"amdgpu", "AMD GPU"}, {"i915", "Intel GPU"}, {"xe", "Intel GPU"}};

static size_t read_in(const char *folder, const char *file, char *text, size_t capacity)
{
    char path[PATH_MAX];
    text[0] = '\0';
    return *folder && snprintf(path, sizeof path, "%s/%s", folder, file) < PATH_MAX
               ? small_file_read(path, text, capacity)
               : 0;
}

static int64_t read_number(const char *folder, const char *file)
{
    char text[32];
    read_in(folder, file, text, sizeof text);
    return number_in(text, 0);
}

/* The rest of the line that has `key`. */
static void copy_line(char *to, size_t capacity, const char *text, const char *key)
{
    const char *line = strstr(text, key);
    line = line ? line + strlen(key) : "";
    snprintf(to, capacity, "%.*s", (int)strcspn(line, "\n"), line);
}

static void find_hwmon(struct drm_card *card)
{
    char pattern[PATH_MAX];
    glob_t found;
    if (snprintf(pattern, sizeof pattern, "%s/device/hwmon/hwmon*", card->folder) >= PATH_MAX ||
        glob(pattern, 0, NULL, &found) != 0)
        return;
    snprintf(card->hwmon, sizeof card->hwmon, "%s", found.gl_pathv[0]);
    globfree(&found);
}

/* A connector, such as card0-DP-1, names no driver. */
static void add_card(struct drm *drm, const char *folder)
{
    char text[1024];
    char driver[32];
    read_in(folder, "device/uevent", text, sizeof text);
    copy_line(driver, sizeof driver, text, "DRIVER=");
    for (size_t i = 0; i < COUNT_OF(drivers); i++) {
        if (strcmp(driver, drivers[i].driver) != 0)
            continue;
        struct drm_card *card = &drm->cards[drm->count++];
        struct card_reading *lasting = &card->lasting;
        *lasting = card_unread();
        snprintf(card->folder, sizeof card->folder, "%s", folder);
        find_hwmon(card);
        copy_line(lasting->address, sizeof lasting->address, text, "PCI_SLOT_NAME=");
        read_in(folder, "device/product_name", text, sizeof text);
        copy_line(lasting->name, sizeof lasting->name, *text > ' ' ? text : drivers[i].name, "");
    }
}

void drm_open(struct drm *drm, const char *folder)
{
    char pattern[PATH_MAX];
    glob_t found;
    snprintf(pattern, sizeof pattern, "%s/card[0-9]*", folder);
    if (glob(pattern, 0, NULL, &found) != 0)
        return;
    for (size_t i = 0; i < found.gl_pathc && drm->count < MOST_CARDS; i++)
        add_card(drm, found.gl_pathv[i]);
    globfree(&found);
}

struct card_reading drm_read(const struct drm *drm, size_t index)
{
    const struct drm_card *card = &drm->cards[index];
    struct card_reading reading = card->lasting;
    char state[32];
    read_in(card->folder, "device/power/runtime_status", state, sizeof state);
    if (strncmp(state, "suspend", strlen("suspend")) == 0)
        return reading; /* asking a sensor would wake it */
    for (size_t i = 0; i < COUNT_OF(reasons); i++) {
        int64_t holds = read_number(card->folder, reasons[i].file);
        if (holds >= 0)
            reading.event.throttling =
                MAX(reading.event.throttling, 0) | (holds ? reasons[i].reason : 0);
    }
    for (size_t i = 0; i < COUNT_OF(numbers); i++) {
        int64_t *field = (int64_t *)((char *)&reading.event + numbers[i].field);
        if (*field >= 0)
            continue;
        int64_t value =
            read_number(numbers[i].is_of_hwmon ? card->hwmon : card->folder, numbers[i].file);
        *field = value < 0 ? UNKNOWN : value / numbers[i].divisor;
    }
    return reading;
}
