// The sum of each of `count` runs of values, from its first index up to the next run's, one thread to a run.

extern "C" __global__ void segment_sums(Index count, const double* values, const Index* first, Index size, double* out) {
    const Index run = thread_number();
    if (run >= count) return;
    const Index end = run + 1 < count ? first[run + 1] : size;
    double total = 0;
    for (Index at = first[run]; at < end; at++) total += values[at];
    out[run] = total;
}
