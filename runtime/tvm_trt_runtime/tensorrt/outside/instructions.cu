// The PTX instructions that our kernels use, since NVRTC comes with no headers.
// A pair is two float16 values, and a place is an address in shared memory.

__device__ float2 widened(unsigned pair) {
  float2 values;
  asm("{.reg .f16 x, y; mov.b32 {x, y}, %2; cvt.f32.f16 %0, x; cvt.f32.f16 %1, y;}"
      : "=f"(values.x), "=f"(values.y) : "r"(pair));
  return values;
}

__device__ unsigned narrowed(float x, float y) {
  unsigned pair;
  asm("{.reg .f16 x, y; cvt.rn.f16.f32 x, %1; cvt.rn.f16.f32 y, %2; mov.b32 %0, {x, y};}"
      : "=r"(pair) : "f"(x), "f"(y));
  return pair;
}

__device__ unsigned pair_sum(unsigned first, unsigned second) {
  asm("add.rn.f16x2 %0, %0, %1;" : "+r"(first) : "r"(second));
  return first;
}

__device__ float power_of_two(float x) {
  asm("ex2.approx.ftz.f32 %0, %0;" : "+f"(x));
  return x;
}

__device__ unsigned shared_memory() {
  extern __shared__ uint4 memory[];
  return __cvta_generic_to_shared(memory);
}

__device__ void store_pair(unsigned place, unsigned pair) {
  asm volatile("st.shared.b32 [%0], %1;" ::"r"(place), "r"(pair) : "memory");
}

__device__ uint4 load_vector(unsigned place) {
  uint4 v;
  asm volatile("ld.shared.v4.b32 {%0, %1, %2, %3}, [%4];"
               : "=r"(v.x), "=r"(v.y), "=r"(v.z), "=r"(v.w) : "r"(place) : "memory");
  return v;
}

// Waits for the kernel before this one. Only then may the next one start, so that it finds all
// but this kernel's result in memory.
__device__ void take_turn() {
#if __CUDA_ARCH__ >= 900
  asm volatile("griddepcontrol.wait;" ::: "memory");
  asm volatile("griddepcontrol.launch_dependents;" ::: "memory");
#endif
}

__device__ void prefetch(const void* address) {
  asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
}

#if __CUDA_ARCH__ >= 800
// Of 16 bytes, or else of zeros.
__device__ void start_copy(unsigned place, const void* source, bool is_inside) {
  asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;"
               ::"r"(place), "l"(source), "r"(is_inside ? 16 : 0) : "memory");
}

__device__ void end_group_of_copies() { asm volatile("cp.async.commit_group;" ::: "memory"); }

template <int LATEST> __device__ void await_groups_but() {
  asm volatile("cp.async.wait_group %0;" ::"n"(LATEST) : "memory");
}

// Four matrices of 8x8. Each lane gives the place of a row, and gets a pair of each matrix.
__device__ uint4 load_matrices(unsigned place) {
  uint4 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w) : "r"(place) : "memory");
  return m;
}

__device__ uint4 load_transposed_matrices(unsigned place) {
  uint4 m;
  asm volatile("ldmatrix.sync.aligned.m8n8.x4.trans.shared.b16 {%0, %1, %2, %3}, [%4];"
               : "=r"(m.x), "=r"(m.y), "=r"(m.z), "=r"(m.w) : "r"(place) : "memory");
  return m;
}

// A warp's 16x8 sums gain the product of 16x16 and 16x8 values.
__device__ void add_product(float (&sums)[4], uint4 left, unsigned upper, unsigned lower) {
  asm("mma.sync.aligned.m16n8k16.row.col.f32.f16.f16.f32 "
      "{%0, %1, %2, %3}, {%4, %5, %6, %7}, {%8, %9}, {%0, %1, %2, %3};"
      : "+f"(sums[0]), "+f"(sums[1]), "+f"(sums[2]), "+f"(sums[3])
      : "r"(left.x), "r"(left.y), "r"(left.z), "r"(left.w), "r"(upper), "r"(lower));
}
#endif
