// The first column of each Hermitian Toeplitz inverse, one block to a matrix.
//
// Schur's form of the recursion needs no inner product, so each order is one parallel update. At order k, ahead[j]
// holds the predictor for j <= k and its correlation with the column beyond that. `behind` holds the same for the
// backward predictor, rotated by k places so that nothing has to move.
//
// `work` is (matrices, n), and is used only where n is too long for shared memory.

#define LONGEST_SHARED 256

extern "C" __global__ void levinson(const double2* column, Index n, double2* work, double2* out) {
    __shared__ double2 near[2][LONGEST_SHARED];
    __shared__ double2 next[2];  // ahead[k], kept apart because order k overwrites it
    const Index row = blockIdx.x * n;
    double2* ahead = n <= LONGEST_SHARED ? near[0] : out + row;
    double2* behind = n <= LONGEST_SHARED ? near[1] : work + row;
    const double2 zero = make_double2(0, 0);

    for (int j = threadIdx.x; j < n; j += blockDim.x) {
        ahead[j] = behind[j] = j ? column[row + j] : make_double2(1, 0);
        if (j == 1) next[1] = ahead[j];
    }
    double error = column[row].x;
    for (int k = 1; k < n; k++) {
        __syncthreads();
        const double2 reflection = next[k & 1] * (-1 / error);
        error *= 1 - reflection.x * reflection.x - reflection.y * reflection.y;
        for (int j = threadIdx.x; j < n; j += blockDim.x) {
            const int slot = j < k ? j - k + n : j - k;
            const double2 a = j == k ? zero : ahead[j], b = j ? behind[slot] : zero;
            ahead[j] = a + reflection * b;
            behind[slot] = b + conjugate(reflection) * a;
            if (j == k + 1) next[j & 1] = ahead[j];
        }
    }
    for (int j = threadIdx.x; j < n; j += blockDim.x) out[row + j] = ahead[j] * (1 / error);
}
