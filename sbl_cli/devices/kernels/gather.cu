// The transform of `spread`'s grid, interpolated at the targets, one thread to each of `count` sums.
// `targets` is (sets, n), with one set for all signals or one for each.

extern "C" __global__ void gather(Index count, const double2* grid, Index snapshots, const double* targets, Index sets,
                                  Index n, Index size, double rate, double middle, double carrier, double2* sums) {
    const Index at = thread_number();
    if (at >= count) return;
    const Index row = at / n;
    const double target = targets[row / snapshots % sets * n + at % n], frequency = (target - carrier) / rate;
    const double place = frequency * size;
    double2 total = make_double2(0, 0);
    for (Index point = ceil(place - GAUSSIAN_REACH); point <= place + GAUSSIAN_REACH; point++)
        total = total + grid[row * size + (point & (size - 1))] * gaussian(point - place);
    sums[at] = total * phasor(middle * target) * over_gaussian_transform(frequency);
}
