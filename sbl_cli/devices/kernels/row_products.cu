// The inner product of each pair of rows. `slices` blocks share a row, and `totals` is (rows, slices).

extern "C" __global__ void row_products(const double* left, const double* right, Index size, Index slices,
                                        double* totals) {
    __shared__ double parts[1][MOST_THREADS];
    const Index row = blockIdx.x / slices, slice = blockIdx.x % slices;
    double total = 0;
    for (Index m = slice * blockDim.x + threadIdx.x; m < size; m += slices * blockDim.x)
        total += left[row * size + m] * right[row * size + m];
    parts[0][threadIdx.x] = total;
    SUM_OVER_BLOCK(parts, 1)
    if (threadIdx.x == 0) totals[blockIdx.x] = parts[0][0];
}
