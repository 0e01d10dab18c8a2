// The sums of conj(a) v and of conj(i u a) v, where a[p width + q] = coarse[b, p, k] fine[b, q, k], and u likewise is
// coarse_u[p] + fine_u[q]. `slices` blocks share each (b, l, k), and `totals` is (2, b, l, k, slices).

extern "C" __global__ void project(const double2* values, const double2* coarse, const double2* fine,
                                   const double* coarse_u, const double* fine_u, Index snapshots, Index lines,
                                   Index height, Index width, Index n, Index slices, double2* totals) {
    __shared__ double2 parts[2][MOST_THREADS];
    const Index slice = blockIdx.x % slices, k = blockIdx.x / slices % lines, row = blockIdx.x / slices / lines;
    const Index signal = row / snapshots;
    double2 plain = make_double2(0, 0), timed = plain;
    for (Index j = slice * blockDim.x + threadIdx.x; j < n; j += slices * blockDim.x) {
        const Index p = j / width, q = j % width;
        const double2 atom = coarse[(signal * height + p) * lines + k] * fine[(signal * width + q) * lines + k];
        const double2 term = conjugate(atom) * values[row * n + j];
        plain = plain + term;
        timed = timed + term * (coarse_u[p] + fine_u[q]);
    }
    parts[0][threadIdx.x] = plain;
    parts[1][threadIdx.x] = make_double2(timed.y, -timed.x);
    SUM_OVER_BLOCK(parts, 2)
    if (threadIdx.x == 0)
        for (int s = 0; s < 2; s++) totals[s * (Index)gridDim.x + blockIdx.x] = parts[s][0];
}
