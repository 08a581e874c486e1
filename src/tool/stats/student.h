/* Student's t distribution. The degrees of freedom need not be whole. */
#ifndef TOOL_STATS_STUDENT_H
#define TOOL_STATS_STUDENT_H

/* The logarithm of Euler's beta function. */
double log_beta(double a, double b);

/* The chance of a value above `t`. */
double student_tail(double t, double freedom);

/* The `t` with that chance above it, which is at most a half. */
double student_quantile(double tail, double freedom);

#endif
