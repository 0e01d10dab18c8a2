// out[b, l, p width + q] = the sum over k of amplitudes[b, l, k] coarse[b, p, k] fine[b, q, k].
// One thread takes each of its `count` entries.

extern "C" __global__ void synthesise(Index count, const double2* amplitudes, const double2* coarse, const double2* fine,
                                      Index snapshots, Index lines, Index height, Index width, Index n, double2* out) {
    const Index at = thread_number();
    if (at >= count) return;
    const Index row = at / n, signal = row / snapshots, j = at % n;
    const Index p = (signal * height + j / width) * lines, q = (signal * width + j % width) * lines;
    double2 total = make_double2(0, 0);
    for (Index k = 0; k < lines; k++) total = total + amplitudes[row * lines + k] * coarse[p + k] * fine[q + k];
    out[at] = total;
}
