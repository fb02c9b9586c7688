// What outside/instructions.cu and CUDA give a kernel, as PTX's manual defines it, with a thread
// for each of a block's. It runs our own kernels' source where there is no GPU.

#include <algorithm>
#include <barrier>
#include <bit>
#include <cassert>
#include <cmath>
#include <cstring>
#include <deque>
#include <thread>
#include <vector>

#define __device__
#define __global__
#define __launch_bounds__(...)
using std::min;

struct float2 {
  float x, y;
};
struct uint4 {
  unsigned x, y, z, w;
};
struct Index {
  unsigned x;
};
struct Copy {
  unsigned place;
  uint4 data;
};
struct Lanes {
  std::barrier<> barrier{32};
  uint4 given[32][2];
};

thread_local Index threadIdx, blockIdx;
thread_local std::deque<std::vector<Copy>> groups(1);
std::vector<char> shared;
std::barrier<>* block_barrier;
Lanes* warps;

void __syncthreads() { block_barrier->arrive_and_wait(); }
void __syncwarp() { warps[threadIdx.x / 32].barrier.arrive_and_wait(); }
float __int_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
float __fdividef(float x, float y) { return x / y; }
uint4 __ldg(const uint4* at) {
  assert(size_t(at) % 16 == 0);
  return *at;
}
float power_of_two(float x) { return exp2f(x); }
void take_turn() {}
void prefetch(const void*) {}
unsigned shared_memory() { return 0; }

struct Pair {
  _Float16 values[2];
};
float element(unsigned pair, int n) { return std::bit_cast<Pair>(pair).values[n % 2]; }
float2 widened(unsigned pair) { return {element(pair, 0), element(pair, 1)}; }
unsigned narrowed(float x, float y) {
  return std::bit_cast<unsigned>(Pair{_Float16(x), _Float16(y)});
}
unsigned pair_sum(unsigned a, unsigned b) {
  return narrowed(element(a, 0) + element(b, 0), element(a, 1) + element(b, 1));
}

template <class T>
T& in_shared(unsigned place) {
  assert(place % sizeof(T) == 0 && place + sizeof(T) <= shared.size());
  return *(T*)&shared[place];
}
void store_pair(unsigned place, unsigned pair) { in_shared<unsigned>(place) = pair; }
uint4 load_vector(unsigned place) { return in_shared<uint4>(place); }

// Until a copy is awaited, its place holds NaN.
void start_copy(unsigned place, const void* source, bool is_inside) {
  in_shared<uint4>(place) = {~0u, ~0u, ~0u, ~0u};
  groups.back().push_back({place, is_inside ? __ldg((const uint4*)source) : uint4{}});
}
void end_group_of_copies() { groups.emplace_back(); }
template <int LATEST>
void await_groups_but() {
  for (; groups.size() > LATEST + 1; groups.pop_front()) {
    for (Copy copy : groups.front()) in_shared<uint4>(copy.place) = copy.data;
  }
}

// Each lane gives two vectors, and `read` sees those of all.
template <class Read>
auto exchanged(uint4 first, uint4 second, Read read) {
  auto& given = warps[threadIdx.x / 32].given;
  given[threadIdx.x % 32][0] = first, given[threadIdx.x % 32][1] = second;
  __syncwarp();
  auto result = read(given, threadIdx.x % 32 / 4, threadIdx.x % 4);
  __syncwarp();
  return result;
}

float __shfl_xor_sync(unsigned, float x, int bits) {
  return exchanged({std::bit_cast<unsigned>(x)}, {}, [&](auto& all, int g, int t) {
    return __int_as_float(all[(4 * g + t) ^ bits][0].x);
  });
}

uint4 matrices(unsigned place, bool is_transposed) {
  return exchanged(load_vector(place), {}, [&](auto& rows, int g, int t) {
    auto pair = [&](int m) {
      auto turned = [&](int row) { return element((&rows[8 * m + row][0].x)[g / 2], g); };
      return is_transposed ? narrowed(turned(2 * t), turned(2 * t + 1))
                           : (&rows[8 * m + g][0].x)[t];
    };
    return uint4{pair(0), pair(1), pair(2), pair(3)};
  });
}
uint4 load_matrices(unsigned place) { return matrices(place, false); }
uint4 load_transposed_matrices(unsigned place) { return matrices(place, true); }

void add_product(float (&sums)[4], uint4 left, unsigned upper, unsigned lower) {
  exchanged(left, {upper, lower}, [&](auto& all, int g, int t) {
    for (int n = 0; n < 4; ++n) {
      for (int k = 0; k < 16; ++k) {
        const unsigned a = (&all[4 * g + k % 8 / 2][0].x)[n / 2 + k / 8 * 2];
        const unsigned b = (&all[4 * (2 * t + n % 2) + k % 8 / 2][1].x)[k / 8];
        sums[n] += element(a, k) * element(b, k);
      }
    }
    return 0;
  });
}

template <class Kernel>
void run_grid(unsigned blocks, unsigned threads, unsigned bytes, Kernel kernel) {
  for (unsigned block = 0; block < blocks; ++block) {
    std::barrier<> barrier(threads);
    std::vector<Lanes> lanes(threads / 32);
    std::vector<std::jthread> running;
    block_barrier = &barrier, warps = lanes.data(), shared.assign(bytes, -1);
    for (unsigned thread = 0; thread < threads; ++thread) {
      running.emplace_back([=] { threadIdx = {thread}, blockIdx = {block}, kernel(); });
    }
  }
}
