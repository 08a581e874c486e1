/* Totals, busy time, the history of bandwidth and the slowest operations. */
#include "target/recorder/io/ledger.h"

#include <stdlib.h>

bool ledger_init(struct ledger *ledger, const sonde_io_options *options)
{
    ledger->interval_ns = options->interval_ns;
    ledger->intervals = options->intervals;
    ledger->slowest_kept = options->slowest_kept;
    ledger->history = calloc(ledger->intervals, sizeof *ledger->history);
    ledger->slowest = calloc(ledger->slowest_kept, sizeof *ledger->slowest);
    return ledger->history && ledger->slowest;
}

void ledger_free(struct ledger *ledger)
{
    free(ledger->history);
    free(ledger->slowest);
}

/* Operations end in order, so a new stretch can only swallow the last ones. */
static void add_busy(struct account *account, struct stretch ran)
{
    while (account->busy_count > 0 && account->busy[account->busy_count - 1].end >= ran.start) {
        struct stretch last = account->busy[--account->busy_count];
        account->totals.busy_ns -= last.end - last.start;
        ran.start = MIN(ran.start, last.start);
    }
    if (account->busy_count == STRETCHES_KEPT) {
        account->busy_count /= 2;
        account->forgotten_until = account->busy[account->busy_count - 1].end;
        memmove(account->busy, account->busy + account->busy_count,
                account->busy_count * sizeof *account->busy);
    }
    ran.start = MAX(ran.start, account->forgotten_until);
    account->busy[account->busy_count++] = ran;
    account->totals.busy_ns += ran.end - ran.start;
}

static void add_to_account(struct account *account, const sonde_io_profile *profile, uint64_t now)
{
    sonde_io_totals *totals = &account->totals;
    totals->done += profile->outcome == SONDE_IO_DONE;
    totals->short_transfers += profile->is_short;
    totals->failed += profile->outcome == SONDE_IO_FAILED;
    totals->cancelled += profile->outcome == SONDE_IO_CANCELLED;
    totals->abandoned += profile->outcome == SONDE_IO_ABANDONED;
    totals->bytes += profile->bytes;
    if (profile->duration_ns >= 0)
        add_busy(account, (struct stretch){now - (uint64_t)profile->duration_ns, now});
}

/* Returns the number of the oldest interval that has a place. */
static uint64_t advance_history(struct ledger *ledger, uint64_t now)
{
    uint64_t present = now / ledger->interval_ns;
    uint64_t oldest = present - MIN(present, ledger->intervals - 1);
    for (uint64_t number = MAX(ledger->latest + 1, oldest); number <= present; number++)
        ledger->history[number % ledger->intervals] = 0;
    ledger->latest = present;
    return oldest;
}

static void add_to_history(struct ledger *ledger, double bytes, struct stretch ran)
{
    uint64_t length = ledger->interval_ns;
    uint64_t oldest = advance_history(ledger, ran.end);
    for (uint64_t number = MAX(ran.start / length, oldest); number <= ledger->latest; number++) {
        uint64_t until = number < ledger->latest ? (number + 1) * length : ran.end;
        double overlap = (double)(until - MAX(ran.start, number * length));
        ledger->history[number % ledger->intervals] +=
            ran.end > ran.start ? bytes * overlap / (double)(ran.end - ran.start) : bytes;
    }
}

static void add_to_slowest(struct ledger *ledger, const sonde_io_profile *profile)
{
    size_t place = ledger->slowest_count;
    while (place > 0 && ledger->slowest[place - 1].duration_ns < profile->duration_ns)
        place--;
    if (place == ledger->slowest_kept)
        return;
    ledger->slowest_count = MIN(ledger->slowest_count + 1, ledger->slowest_kept);
    memmove(ledger->slowest + place + 1, ledger->slowest + place,
            (ledger->slowest_count - place - 1) * sizeof *profile);
    ledger->slowest[place] = *profile;
}

void ledger_add(struct ledger *ledger, const sonde_io_profile *profile, uint64_t now)
{
    add_to_account(&ledger->all, profile, now);
    add_to_account(&ledger->devices[profile->device], profile, now);
    if (profile->duration_ns < 0)
        return;
    add_to_history(ledger, (double)profile->bytes,
                   (struct stretch){now - (uint64_t)profile->duration_ns, now});
    add_to_slowest(ledger, profile);
}

size_t ledger_history(struct ledger *ledger, sonde_io_interval *out, size_t capacity, uint64_t now)
{
    uint64_t oldest = advance_history(ledger, now);
    size_t count = MIN(ledger->latest - oldest + 1, capacity);
    for (size_t i = 0; i < count; i++) {
        uint64_t number = ledger->latest + 1 - count + i;
        uint64_t start = number * ledger->interval_ns;
        uint64_t duration = MIN(now - start, ledger->interval_ns);
        double bytes = ledger->history[number % ledger->intervals];
        out[i] = (sonde_io_interval){start, duration, bytes, bytes_per_second(bytes, duration)};
    }
    return count;
}
