/* The bytes that decode's ops need, over the time of their kernels. */
#include "tool/analysis/roofline/device.h"

#include "tool/analysis/devices/devices.h"
#include "tool/base/units.h"

/* Ops whose bytes are not known are left out, so they must be a small part of the time. */
static const double LEAST_KNOWN = 0.9;

/* A runtime and the driver call a card the same. A slice of one has another name, and no peak. */
uint64_t device_peak(const struct analysis *analysis)
{
    int64_t peak = 0;
    vector_each (agent, &analysis->devices->roster->agents) {
        bool is_found = agent->kernels == 0;
        vector_each (card, &analysis->devices->cards->all) {
            if (agent->kernels == 0 || !text_equal(card->most.name, agent->name))
                continue;
            if (card->most.bandwidth <= 0 || (peak && peak != card->most.bandwidth))
                return 0;
            peak = card->most.bandwidth;
            is_found = true;
        }
        if (!is_found)
            return 0;
    }
    return (uint64_t)peak;
}

bool add_device_bandwidth(const struct analysis *analysis, const struct node_totals *totals)
{
    struct tally known = {0};
    double all_ns = 0;
    vector_each (total, &totals->by_node[PHASE_DECODE]) {
        all_ns += (double)total->tally.device_ns;
        if (total->tally.kernels > 0 && total->tally.count > 0 && !total->tally.bytes_unknown &&
            !total->tally.has_untimed_kernels)
            tally_add(&known, &total->tally);
    }
    struct value rate =
        value_if((double)known.device_ns >= LEAST_KNOWN * all_ns && analysis->trace->dropped == 0,
                 ratio_value((double)known.bytes * 1e9, (double)known.device_ns));
    uint64_t peak = device_peak(analysis);
    bool has_rate = rate.type != VALUE_NULL;
    result_fact(analysis->result, "device_bytes_per_s", rate);
    result_fact(analysis->result, "device_peak_bytes_per_s", value_if(peak, uint_value(peak)));
    result_fact(analysis->result, "device_bandwidth_share",
                value_if(has_rate, ratio_value(rate.real, (double)peak)));
    if (has_rate)
        result_headline(analysis->result,
                        format("decode's kernels move %s%s", known.may_move_less ? "at most " : "",
                               show_scaled(rate.real, "B/s")),
                        peak ? format("%s of the card's %s", show_share(rate.real / (double)peak),
                                      show_scaled((double)peak, "B/s"))
                             : "the device's peak is not known");
    return has_rate;
}
