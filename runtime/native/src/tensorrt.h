// What the runtime needs of TensorRT. Only tensorrt.cc includes its headers.
#pragma once

#include <string_view>

#include "driver.h"
#include "tensor.h"

namespace tvm_trt {

class Context {
 public:
  virtual ~Context() = default;
  virtual void set_scratch(char* data, size_t size) = 0;
  virtual void set_input_shape(const std::string& name, const Shape& shape) = 0;
  virtual Shape output_shape(const std::string& name) = 0;
  virtual void set_address(const std::string& name, char* data) = 0;
  // The race guard of a context that is not captured.
  virtual void keep_kernels_apart() = 0;
  virtual void enqueue(CUstream stream) = 0;
};

// TensorRT-RTX's compiled kernels, for one context.
class Kernels {
 public:
  virtual ~Kernels() = default;
  // It rejects those of another driver.
  virtual bool load(const std::string& stored) = 0;
  virtual std::string serialized() = 0;
  // It must not outlive this.
  virtual std::unique_ptr<Context> new_context() = 0;
};

class Engine {
 public:
  virtual ~Engine() = default;
  virtual size_t scratch_size() const = 0;
  // Specialized ones are compiled for the very sizes of a call. They must not outlive this.
  virtual std::unique_ptr<Kernels> new_kernels(bool is_specialized) = 0;
};

struct Edition {
  // As engines name it, such as "TensorRT-RTX 1.6.1", with no build number.
  std::string version;
  bool is_rtx;
};

Edition tensorrt_edition();
std::unique_ptr<Engine> load_engine(std::string_view plan);

}  // namespace tvm_trt
