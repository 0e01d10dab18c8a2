// Put before every kernel. It includes no header, so NVRTC alone compiles it.

typedef long long Index;

#define MOST_THREADS 256
#define PI 3.14159265358979323846

__device__ inline double2 operator+(double2 a, double2 b) { return make_double2(a.x + b.x, a.y + b.y); }
__device__ inline double2 operator*(double2 a, double b) { return make_double2(a.x * b, a.y * b); }
__device__ inline double2 operator*(double2 a, double2 b) {
    return make_double2(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x);
}
__device__ inline double2 conjugate(double2 a) { return make_double2(a.x, -a.y); }

// exp(2 pi i turns). Whole turns go first, which loses nothing.
__device__ inline double2 phasor(double turns) {
    const double angle = 2 * PI * (turns - rint(turns));
    return make_double2(cos(angle), sin(angle));
}

// The Gaussian of the non-uniform FFT, in grid points. Up to 1/6 cycle a point, its aliases are under 1e-14 of it, and
// so is what lies beyond its reach.
#define GAUSSIAN_VARIANCE 2.5
#define GAUSSIAN_REACH 14
__device__ inline double gaussian(double x) { return exp(x * x * (-0.5 / GAUSSIAN_VARIANCE)); }
__device__ inline double over_gaussian_transform(double f) {
    return exp(2 * PI * PI * GAUSSIAN_VARIANCE * f * f) / sqrt(2 * PI * GAUSSIAN_VARIANCE);
}

__device__ inline Index thread_number() { return (Index)blockIdx.x * blockDim.x + threadIdx.x; }

// Leave in sums[s][0] the total of sums[s][thread] over the block, whose size is a power of two.
// The order is fixed, so a run can be repeated to the last bit.
#define SUM_OVER_BLOCK(sums, count)                                                       \
    for (unsigned reach = blockDim.x / 2; reach > 0; reach /= 2) {                        \
        __syncthreads();                                                                  \
        if (threadIdx.x < reach)                                                          \
            for (int s = 0; s < count; s++)                                               \
                sums[s][threadIdx.x] = sums[s][threadIdx.x] + sums[s][threadIdx.x + reach]; \
    }
