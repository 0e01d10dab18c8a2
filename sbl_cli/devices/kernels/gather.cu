// n lags from the first halves of each row's polyphase transforms. Each of `count` threads (b, k) gives lags k and n - k.

extern "C" __global__ void gather(Index count, const double2* halves, const double2* twiddle, const double2* wrap,
                                  Index phases, Index n, double2* out) {
    const Index at = thread_number(), kept = n / 2 + 1;
    if (at >= count) return;
    const Index row = at / kept, k = at % kept;
    double2 lower = make_double2(0, 0), upper = lower;
    for (Index p = 0; p < phases; p++) {
        const double2 turned = halves[(row * phases + p) * kept + k] * twiddle[p * n + k];
        lower = lower + turned;
        upper = upper + wrap[p] * turned;
    }
    out[row * n + k] = conjugate(lower);
    if (k > 0 && n - k >= kept) out[row * n + n - k] = upper;
}
