// out[b, p, j] = twiddle[p, j] * (ahead[b, j] + wrap[p] * behind[b, j]), one thread to each of `count` pairs (b, j).

extern "C" __global__ void spread(Index count, const double2* ahead, const double2* behind, const double2* twiddle,
                                  const double2* wrap, Index phases, Index n, double2* out) {
    const Index at = thread_number();
    if (at >= count) return;
    const Index row = at / n, j = at % n;
    const double2 a = ahead[at], b = behind[at];
    for (Index p = 0; p < phases; p++) out[(row * phases + p) * n + j] = twiddle[p * n + j] * (a + wrap[p] * b);
}
