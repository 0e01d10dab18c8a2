// The M-step for gamma and its five sums, in one pass. `slices` blocks share a row, and `totals` is (5, rows, slices).

extern "C" __global__ void update_gamma(const double* gamma, const double2* sums, const double* reach, double least,
                                        Index size, Index slices, double* other, double* totals) {
    __shared__ double parts[5][MOST_THREADS];
    const Index row = blockIdx.x / slices, slice = blockIdx.x % slices;
    const double smallest = 1 / reach[row];
    double slopes = 0, strides = 0, shares = 0, growth = 0, total = 0;
    for (Index m = slice * blockDim.x + threadIdx.x; m < size; m += slices * blockDim.x) {
        const Index at = row * size + m;
        const double2 both = sums[at];
        const double value = gamma[at], s = fmax(both.x, 0.0), share = fmin(value * s, 1.0);
        const double slope = value * fmax(both.y, 0.0) - share, stride = slope / fmax(share, smallest);
        const double updated = value * fmax(1 + stride, least);
        slopes += slope * slope;
        strides += stride * stride;
        shares += share;
        growth += s * (value - other[at]);
        total += updated;
        other[at] = updated;
    }
    const double own[5] = {slopes, strides, shares, growth, total};
    for (int s = 0; s < 5; s++) parts[s][threadIdx.x] = own[s];
    SUM_OVER_BLOCK(parts, 5)
    if (threadIdx.x == 0)
        for (int s = 0; s < 5; s++) totals[s * (Index)gridDim.x + blockIdx.x] = parts[s][0];
}
