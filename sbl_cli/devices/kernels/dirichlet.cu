// sin(z / 2) / sin(z / 2n) and its first two derivatives at z = 2 pi (right[j] - left[i]), for each row's pairs of lines.
// One thread takes each of `count` pairs, and `out` is (3, count).

extern "C" __global__ void dirichlet(Index count, const double* left, const double* right, Index lefts, Index rights,
                                     double n, double* out) {
    const Index at = thread_number();
    if (at >= count) return;
    const double bins = right[at / (lefts * rights) * rights + at % rights] - left[at / rights];
    const double2 wide = phasor(bins / 2), narrow = phasor(bins / (2 * n));
    const bool same = fabs(narrow.y) < 1e-4 / n;
    const double cosecant = same ? 0 : 1 / narrow.y;
    const double value = same ? n * wide.x * narrow.x : wide.y * cosecant;
    const double slope = (wide.x - value * narrow.x / n) * cosecant / 2;
    out[at] = value;
    out[count + at] = slope;
    out[2 * count + at] = value * (1 / (n * n) - 1) / (same ? 12 : 4) - narrow.x * cosecant * slope / n;
}
