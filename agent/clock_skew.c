#include "agent/clock_skew.h"

#include <math.h>

#define MAX_SKEW 0.001
#define GOLDEN_RATIO 1.618033988749895 /* Its multiples stay far apart, however many there are. */

uint64_t clock_skew_period_ns(uint64_t period_ns, unsigned cpu_row)
{
    const unsigned pair = cpu_row / 2;
    const double skew = MAX_SKEW * (1 - 0.9 * fmod(pair * GOLDEN_RATIO, 1));
    const uint64_t skew_ns = (uint64_t)(skew * (double)period_ns);
    return cpu_row % 2 ? period_ns - skew_ns : period_ns + skew_ns;
}
