// Attention of float16 heads that lie anywhere in memory, summed in float32. attention.py defines
// the names in capitals that this file does not.
//
// A warp holds TILES of 16 queries, and its block brings keys and values into shared memory, STEP
// at a time. Softmax is computed on the way: the sums are rescaled when a row's largest score
// grows. In a tile of 16x8, lane 4g + t holds columns 2t and 2t + 1 of rows g and g + 8.

using Half = unsigned short;

constexpr int THREADS = 32 * WARPS, WARP_ROWS = 16 * TILES, ROWS = WARPS * WARP_ROWS;
constexpr int BLOCKS_OF_HEAD = (QUERIES + ROWS - 1) / ROWS;
constexpr int GRAIN = HAS_MASK ? 32 : 16, LAST_STEP = (KEYS % STEP + GRAIN - 1) / GRAIN * GRAIN;
constexpr int DEPTH = (SIZE + 15) / 16 * 16, STAGE = 2 * STEP * PITCH;
// A mask is added to scores that are scaled already.
constexpr float EXPONENT_SCALE = 1.44269504f * (HAS_MASK ? 1 : SCALE);
#define HIDDEN __int_as_float(0xff800000)

// The order of the keys is free. In this one, a lane's 8 of 32 are a vector of the mask.
__device__ int key_in(int column) {
  return HAS_MASK ? (column & ~30) | (column & 6) << 2 | (column >> 2 & 6) : column;
}

template <int COUNT, int END, int STRIDE, bool ARE_KEYS>
__device__ void start_rows(unsigned place, const Half* head, int first) {
  constexpr int VECTORS = DEPTH / 8;
#pragma unroll
  for (int start = 0; start < COUNT * VECTORS; start += THREADS) {
    const unsigned vector = start + threadIdx.x, row = vector / VECTORS, at = vector % VECTORS * 8;
    if (start + THREADS > COUNT * VECTORS && row >= COUNT) break;
    const int token = first + (ARE_KEYS ? key_in(row) : row);
    const bool is_inside = (END % COUNT == 0 || token < END) && at < SIZE;
    start_copy(place + row * PITCH + 2 * at, head + (is_inside ? token * STRIDE + at : 0),
               is_inside);
  }
}

struct Warp {
  int lane, first_row;
  uint4 queries[TILES][DEPTH / 16];
  float sums[TILES][DEPTH / 8][4], largest[TILES][2], total[TILES][2];

  __device__ int row(int tile, int half) const {
    return first_row + 16 * tile + 8 * half + lane / 4;
  }

  // Of this lane's row among the four matrices of 16x16 values.
  __device__ unsigned in_square(unsigned place) const {
    return place + lane % 16 * PITCH + lane / 16 * 16;
  }

  template <int WIDTH, bool IS_LAST>
  __device__ void attend(unsigned stage, const Half* mask, int first_key) {
    uint4 masks[TILES][2][(WIDTH + 31) / 32] = {};
#pragma unroll
    for (int i = 0; i < (HAS_MASK ? TILES * 2 * WIDTH / 32 : 0); ++i) {
      const int tile = i / 2 % TILES, key = first_key + i / 2 / TILES * 32 + lane % 4 * 8;
      const Half* at = mask + min(row(tile, i % 2), QUERIES - 1) * MASK_TOKEN + key;
      if (!IS_LAST || key < KEYS) masks[tile][i % 2][i / 2 / TILES] = __ldg((const uint4*)at);
    }
    float scores[TILES][WIDTH / 8][4] = {};
    const unsigned keys = stage + (lane % 8 + lane / 16 * 8) * PITCH + (lane & 8) * 2;
#pragma unroll
    for (int i = 0; i < DEPTH / 16 * WIDTH / 16; ++i) {
      const int down = i / (WIDTH / 16), across = i % (WIDTH / 16);
      const uint4 m = load_matrices(keys + across * 16 * PITCH + down * 32);
#pragma unroll
      for (int tile = 0; tile < TILES; ++tile) {
        add_product(scores[tile][2 * across], queries[tile][down], m.x, m.y);
        add_product(scores[tile][2 * across + 1], queries[tile][down], m.z, m.w);
      }
    }
    uint4 weights[TILES][WIDTH / 16];
#pragma unroll
    for (int i = 0; i < 2 * TILES; ++i) {
      const int tile = i / 2, half = i % 2;
      float2 line[WIDTH / 8];
#pragma unroll
      for (int n = 0; n < WIDTH / 8; ++n) {
        line[n] = {scores[tile][n][2 * half], scores[tile][n][2 * half + 1]};
        // In float16 as in the model, where a mask that hides a whole row drowns its scores.
        const unsigned added = (&masks[tile][half][n / 4].x)[n % 4];
        if (HAS_MASK)
          line[n] = widened(pair_sum(narrowed(line[n].x * SCALE, line[n].y * SCALE), added));
      }
      if (IS_LAST || (IS_CAUSAL && first_key + WIDTH > first_row)) {
        const int last = IS_CAUSAL ? min(row(tile, half), KEYS - 1) : KEYS - 1;
#pragma unroll
        for (int n = 0; n < WIDTH / 8; ++n) {
          const int key = first_key + key_in(8 * n + lane % 4 * 2);
          line[n] = {key > last ? HIDDEN : line[n].x, key >= last ? HIDDEN : line[n].y};
        }
      }
      weigh(line, tile, half);
#pragma unroll
      for (int n = 0; n < WIDTH / 8; ++n) {
        (&weights[tile][n / 2].x)[n % 2 * 2 + half] = narrowed(line[n].x, line[n].y);
      }
    }
#pragma unroll
    for (int i = 0; i < WIDTH / 16 * DEPTH / 16; ++i) {
      const int down = i / (DEPTH / 16), across = i % (DEPTH / 16);
      const uint4 m =
          load_transposed_matrices(in_square(stage) + (STEP + down * 16) * PITCH + across * 32);
#pragma unroll
      for (int tile = 0; tile < TILES; ++tile) {
        add_product(sums[tile][2 * across], weights[tile][down], m.x, m.y);
        add_product(sums[tile][2 * across + 1], weights[tile][down], m.z, m.w);
      }
    }
  }

  // Turns this lane's scores of a row into weights of at most 1.
  template <int PAIRS>
  __device__ void weigh(float2 (&line)[PAIRS], int tile, int half) {
    float most = fmaxf(line[0].x, line[0].y);
#pragma unroll
    for (int n = 1; n < PAIRS; ++n) most = fmaxf(most, fmaxf(line[n].x, line[n].y));
    most = fmaxf(most, __shfl_xor_sync(~0u, most, 1));
    most = fmaxf(most, __shfl_xor_sync(~0u, most, 2));
    most = fmaxf(most * EXPONENT_SCALE, largest[tile][half]);
    const float shift = most == HIDDEN ? 0 : most, kept = power_of_two(largest[tile][half] - shift);
    largest[tile][half] = most;
    total[tile][half] *= kept;
#pragma unroll
    for (int i = 0; i < DEPTH / 4; ++i) sums[tile][i / 2][2 * half + i % 2] *= kept;
#pragma unroll
    for (float2& pair : line) {
      pair = {power_of_two(pair.x * EXPONENT_SCALE - shift),
              power_of_two(pair.y * EXPONENT_SCALE - shift)};
      total[tile][half] += pair.x + pair.y;
    }
  }

  // Through the shared memory that held its queries, so that it writes whole vectors.
  __device__ void finish(unsigned place, Half* head) {
#pragma unroll
    for (int i = 0; i < 2 * TILES; ++i) {
      float all = total[i / 2][i % 2];
      all += __shfl_xor_sync(~0u, all, 1);
      all += __shfl_xor_sync(~0u, all, 2);
      const float factor = __fdividef(1, all);
#pragma unroll
      for (int n = 0; n < DEPTH / 8; ++n) {
        const float* sum = sums[i / 2][n] + i % 2 * 2;
        const unsigned pair =
            IS_GUARDED && !(all > 0) ? 0 : narrowed(sum[0] * factor, sum[1] * factor);
        store_pair(place + (8 * i + lane / 4) * PITCH + n * 16 + lane % 4 * 4, pair);
      }
    }
    __syncwarp();
#pragma unroll
    for (int start = 0; start < WARP_ROWS * SIZE / 8; start += 32) {
      const int down = (start + lane) / (SIZE / 8), at = (start + lane) % (SIZE / 8) * 8;
      if (down < WARP_ROWS && first_row + down < QUERIES) {
        *(uint4*)(head + (first_row + down) * HEADS * SIZE + at) =
            load_vector(place + down * PITCH + 2 * at);
      }
    }
  }
};

// The result has the axes batch, queries, heads and head size.
extern "C" __global__ void __launch_bounds__(THREADS, 1)
    attend(const Half* queries, const Half* keys, const Half* values,
#if HAS_MASK
           const Half* mask,
#endif
           Half* result) {
  // The last causal queries see the most keys, so they start first.
  const int block =
      IS_CAUSAL ? BLOCKS_OF_HEAD - 1 - blockIdx.x / (SAMPLES * HEADS) : blockIdx.x % BLOCKS_OF_HEAD;
  const int matrix = IS_CAUSAL ? blockIdx.x % (SAMPLES * HEADS) : blockIdx.x / BLOCKS_OF_HEAD;
  const int sample = matrix / HEADS, head = matrix % HEADS;
  queries += QUERY_OFFSET + sample * QUERY_SAMPLE + head * QUERY_HEAD;
  keys += KEY_OFFSET + sample * KEY_SAMPLE + head / GROUP * KEY_HEAD;
  values += VALUE_OFFSET + sample * VALUE_SAMPLE + head / GROUP * VALUE_HEAD;
#if HAS_MASK
  mask += MASK_OFFSET + sample * MASK_SAMPLE + head * MASK_HEAD;
#else
  const Half* mask = nullptr;
#endif
  const int end = IS_CAUSAL ? min((block + 1) * ROWS, KEYS) : KEYS;
  const unsigned stages = shared_memory() + ROWS * PITCH;
  const unsigned own_rows = shared_memory() + threadIdx.x / 32 * WARP_ROWS * PITCH;
  const auto start_step = [&](int step) {
    if (step * STEP < end) {
      const unsigned stage = stages + step % STAGES * STAGE;
      start_rows<STEP, KEYS, KEY_TOKEN, true>(stage, keys, step * STEP);
      start_rows<STEP, KEYS, VALUE_TOKEN, true>(stage + STEP * PITCH, values, step * STEP);
    }
    end_group_of_copies();
  };

  // The layers in between have pushed a large mask out of the cache, which has lines of 64 values.
  constexpr int LINES = MASK_TOKEN ? (KEYS < 512 ? KEYS + 63 : 512) / 64 : 0;
  for (int line = threadIdx.x; line < ROWS * LINES; line += THREADS) {
    prefetch(mask + min(block * ROWS + line % ROWS, QUERIES - 1) * MASK_TOKEN + line / ROWS * 64);
  }
  take_turn();
  start_rows<ROWS, QUERIES, QUERY_TOKEN, false>(shared_memory(), queries, block * ROWS);
#pragma unroll
  for (int step = 0; step < STAGES - 1; ++step) start_step(step);
  await_groups_but<STAGES - 2>();
  __syncthreads();
  Warp warp = {int(threadIdx.x % 32), int(block * ROWS + threadIdx.x / 32 * WARP_ROWS)};
#pragma unroll
  for (int tile = 0; tile < TILES; ++tile) {
    warp.largest[tile][0] = warp.largest[tile][1] = HIDDEN;
#pragma unroll
    for (int down = 0; down < DEPTH / 16; ++down) {
      warp.queries[tile][down] =
          load_matrices(warp.in_square(own_rows) + tile * 16 * PITCH + down * 32);
    }
  }
#pragma unroll 1
  for (int step = 0, first = 0; first < end; ++step, first += STEP) {
    start_step(step + STAGES - 1);
    const unsigned stage = stages + step % STAGES * STAGE;
    if (warp.first_row < QUERIES && !(IS_CAUSAL && first >= warp.first_row + WARP_ROWS)) {
      if (KEYS % STEP == 0 || first + STEP < KEYS) {
        warp.attend<STEP, false>(stage, mask, first);
      } else {
        warp.attend<LAST_STEP ? LAST_STEP : STEP, true>(stage, mask, first);
      }
    }
    if (first + STEP < end) {
      await_groups_but<STAGES - 2>();
      __syncthreads();
    }
  }
  warp.finish(own_rows, result + (sample * QUERIES * HEADS + head) * SIZE);
}
