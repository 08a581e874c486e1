/* Virtual speed-ups, after Coz (Curtsinger and Berger, SOSP 2015). To see what a faster span would
 * gain, pause all other threads for the time that it would save, and take the pauses off the clock.
 *
 * A thread's *shift* is how far its virtual clock is behind the real one. It grows by itself, at
 * the rate of the speed-up, while the thread runs the chosen span. The trial's *delay* is the
 * largest shift, spans in progress included. Before a thread does anything that another could
 * notice, it pauses until its shift equals the delay. So threads meet in the order that they would
 * have.
 *
 * Time that a thread waits for another counts as paused, since that other has paused for it. */
#ifndef TARGET_PROBES_CAUSAL_DELAYS_H
#define TARGET_PROBES_CAUSAL_DELAYS_H

#include "core/common.h"

/* Since the trial began. */
struct trial_totals {
    int64_t now;
    int64_t delay;
    int64_t running; /* on the threads that run the span: neither paused nor waiting */
    uint64_t count;  /* of the span's ends */
};

/* One thread at a time may call these two. Span 0 is none. */
void trial_begin(uint32_t span, double speedup);
struct trial_totals trial_totals(void);

/* Each of the rest is for the calling thread, and leaves errno alone. */

/* Returns false in a hook that the probe itself has called, or a signal handler within it. */
bool delays_enter(void);
void delays_leave(void);

/* Between those two. */
void delays_catch_up(void);
void delays_open_span(uint32_t span);
uint32_t delays_close_span(void); /* returns which it was, or 0 */

/* Outside them. Before waking another thread; and around a wait for one. */
void before_waking(void);
void before_waiting(void);
void after_waiting(bool was_woken);

#endif
