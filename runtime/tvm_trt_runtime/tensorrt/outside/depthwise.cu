// A depthwise convolution of float16 images with their channels last, summed in float32.
// depthwise.py defines every name in capitals, so that all loops unroll and the sums stay in
// registers. A thread computes two channels of a tile of pixels, and reads each input once.

__device__ float clipped(float x, float low, float high) {
  return x < low ? low : x > high ? high : x;
}

__device__ float activated(float x0) { ACTIVATION }

// `filters` has a row of channels for each tap, and then that of the bias.
extern "C" __global__ void __launch_bounds__(THREADS) convolve(
    const unsigned* __restrict__ data, const float2* __restrict__ filters,
    unsigned* __restrict__ result) {
  unsigned place = blockIdx.x * THREADS + threadIdx.x;
  const int pair = place % PAIRS;
  const int left = (place /= PAIRS) % TILES_X * TILE_X;
  const int top = (place /= TILES_X) % TILES_Y * TILE_Y;
  const int image = place / TILES_Y;
  if (image >= IMAGES) return;
  const int first_y = top * STRIDE_Y - PAD_Y, first_x = left * STRIDE_X - PAD_X;
  data += ((image * DATA_Y + first_y) * DATA_X + first_x) * PAIRS + pair;
  result += ((image * RESULT_Y + top) * RESULT_X + left) * PAIRS + pair;
  filters += pair;

  float2 sums[TILE_Y * TILE_X];
#pragma unroll
  for (float2& sum : sums) sum = filters[TAPS_Y * TAPS_X * PAIRS];
#pragma unroll
  for (int y = 0; y <= (TILE_Y - 1) * STRIDE_Y + (TAPS_Y - 1) * DILATION_Y; ++y) {
#pragma unroll
    for (int x = 0; x <= (TILE_X - 1) * STRIDE_X + (TAPS_X - 1) * DILATION_X; ++x) {
      const bool is_inside = unsigned(first_y + y) < DATA_Y && unsigned(first_x + x) < DATA_X;
      const float2 value = widened(is_inside ? data[(y * DATA_X + x) * PAIRS] : 0);
#pragma unroll
      for (int pixel = 0; pixel < TILE_Y * TILE_X; ++pixel) {
        const int down = y - pixel / TILE_X * STRIDE_Y, across = x - pixel % TILE_X * STRIDE_X;
        if (down < 0 || down % DILATION_Y || down >= TAPS_Y * DILATION_Y) continue;
        if (across < 0 || across % DILATION_X || across >= TAPS_X * DILATION_X) continue;
        const float2 tap = filters[(down / DILATION_Y * TAPS_X + across / DILATION_X) * PAIRS];
        sums[pixel].x += value.x * tap.x;
        sums[pixel].y += value.y * tap.y;
      }
    }
  }
#pragma unroll
  for (int pixel = 0; pixel < TILE_Y * TILE_X; ++pixel) {
    const int y = pixel / TILE_X, x = pixel % TILE_X;
    if (top + y < RESULT_Y && left + x < RESULT_X) {
      result[(y * RESULT_X + x) * PAIRS] =
          narrowed(activated(sums[pixel].x), activated(sums[pixel].y));
    }
  }
}
