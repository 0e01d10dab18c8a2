// Each row's strengths as Gaussians on a cyclic grid of `size` points, `rate` to a unit and with `middle` at point 0.
// One thread takes each of `count` grid points, and finds its sources by their ascending `order`.
// `sources` and `order` are (sets, n), with one set for all signals or one for each.

extern "C" __global__ void spread(Index count, const double2* strengths, Index snapshots, const double* sources,
                                  const Index* order, Index sets, Index n, Index size, double rate, double middle,
                                  double carrier, double2* grid) {
    const Index at = thread_number();
    if (at >= count) return;
    const Index row = at / size, set = row / snapshots % sets * n;
    const double point = (at + size / 2) % size - size / 2;
    Index first = 0;
    for (Index end = n; first < end;) {
        const Index half = (first + end) / 2;
        if ((sources[set + order[set + half]] - middle) * rate < point - GAUSSIAN_REACH) first = half + 1;
        else end = half;
    }
    double2 total = make_double2(0, 0);
    for (; first < n; first++) {
        const Index j = order[set + first];
        const double offset = sources[set + j] - middle, distance = offset * rate - point;
        if (distance > GAUSSIAN_REACH) break;
        total = total + strengths[row * n + j] * phasor(offset * carrier) * gaussian(distance);
    }
    grid[at] = total * over_gaussian_transform(point / size);
}
