// out[b, j, k] = exp(2 pi i poles[b, k] (first + j step)), one thread to each of its `count` entries.

extern "C" __global__ void phasors(Index count, const double2* poles, double first, double step, Index length,
                                   Index lines, double2* out) {
    const Index at = thread_number();
    if (at >= count) return;
    const double j = at / lines % length;
    const double2 pole = poles[at / (lines * length) * lines + at % lines];
    // The turns of a long record are many, and only fma keeps all the digits of their fraction.
    const double start = pole.x * first, stride = pole.x * step;
    const double turns = (start - rint(start)) + fma(j, stride, -rint(j * stride));
    out[at] = phasor(turns) * exp(-2 * PI * pole.y * (first + j * step));
}
