// Keeps the kernels that TensorRT-RTX compiles, in the Python runtime's cache and in its format.
//
// A cache that cannot be used costs time, not the model.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "tensor.h"

namespace tvm_trt {

// TensorRT-RTX 1.6 may mistake a kernel for one shape for that of another, so each set of input
// `shapes` has an entry. With none, it is that of the kernels that every context starts with.
std::string kernels_entry(const std::string& engine_key, const std::string& gpu_description,
                          const std::vector<Shape>& shapes);

// Empty if the entry is absent, damaged or not to be trusted.
std::string read_cache_entry(const std::string& name);
void write_cache_entry(const std::string& name, std::string_view content);

}  // namespace tvm_trt
