// Enough of CUDA to run a kernel on the host. Each thread is a coroutine, which __syncthreads suspends.

#include <cmath>
#include <coroutine>
#include <vector>

struct double2 { double x, y; };
inline double2 make_double2(double x, double y) { return {x, y}; }
static struct { unsigned x; } threadIdx, blockIdx, blockDim, gridDim;

#define __device__
#define __shared__ static
#define __syncthreads() co_await std::suspend_always{}

struct Thread {
    struct promise_type {
        Thread get_return_object() { return {std::coroutine_handle<promise_type>::from_promise(*this)}; }
        std::suspend_always initial_suspend() { return {}; }
        std::suspend_always final_suspend() noexcept { return {}; }
        void return_void() {}
        void unhandled_exception() {}
    };
    std::coroutine_handle<promise_type> handle;
};

// Between barriers the threads run one by one, forwards or backwards, so that a race changes the result.
// Returns false if some threads of a block end while others wait at a barrier.
template <class Start> bool run_grid(unsigned blocks, unsigned threads, bool backwards, Start start) {
    gridDim.x = blocks, blockDim.x = threads;
    std::vector<Thread> block(threads);
    for (unsigned b = 0; b < blocks; b++) {
        blockIdx.x = backwards ? blocks - 1 - b : b;
        for (Thread& thread : block) thread = start();
        unsigned ended = 0;
        while (!ended)
            for (unsigned t = 0; t < threads; t++) {
                threadIdx.x = backwards ? threads - 1 - t : t;
                block[threadIdx.x].handle.resume();
                ended += block[threadIdx.x].handle.done();
            }
        for (Thread& thread : block) thread.handle.destroy();
        if (ended < threads) return false;
    }
    return true;
}
