#include "tensorrt.h"

#include <NvInferRuntime.h>

#include <algorithm>

#include "error.h"

#ifdef TRT_MAJOR_RTX
#define TVM_TRT_RTX 1
#else
#define TVM_TRT_RTX 0
#endif

namespace tvm_trt {
namespace {

namespace nv = nvinfer1;

constexpr auto kNoScratch = nv::ExecutionContextAllocationStrategy::kUSER_MANAGED;

// TensorRT's calls signal failure without a reason, which it gives to the logger.
thread_local std::string last_error;

class Logger : public nv::ILogger {
  void log(Severity severity, const char* message) noexcept override {
    if (severity <= Severity::kERROR && last_error.empty()) last_error = message;
  }
};

template <class Call>
auto checked(const char* what, Call call) {
  last_error.clear();
  auto result = call();
  require(static_cast<bool>(result), "TensorRT ", what, ": ", last_error);
  return result;
}

// For a profiler, TensorRT puts an event after each kernel, and none starts before it.
class IdleProfiler : public nv::IProfiler {
  void reportLayerTime(const char*, float) noexcept override {}
};

class SdkContext : public Context {
 public:
  explicit SdkContext(nv::IExecutionContext* context) : context_(context) {}

  void set_scratch(char* data, size_t size) override {
    context_->setDeviceMemoryV2(data, static_cast<int64_t>(size));
  }

  void set_input_shape(const std::string& name, const Shape& shape) override {
    require(shape.size() <= nv::Dims::MAX_DIMS, "TensorRT takes no input of shape ", shape);
    nv::Dims dims{static_cast<int32_t>(shape.size()), {}};
    std::copy(shape.begin(), shape.end(), dims.d);
    checked("refused an input's shape",
            [&] { return context_->setInputShape(name.c_str(), dims); });
  }

  Shape output_shape(const std::string& name) override {
    nv::Dims dims{};
    checked("refused the inputs' shapes", [&] {
      dims = context_->getTensorShape(name.c_str());
      return dims.nbDims >= 0 && last_error.empty();
    });
    return {dims.d, dims.d + dims.nbDims};
  }

  void set_address(const std::string& name, char* data) override {
    checked("refused a tensor", [&] { return context_->setTensorAddress(name.c_str(), data); });
  }

  void keep_kernels_apart() override {
    context_->setProfiler(&profiler_);
    context_->setEnqueueEmitsProfile(false);
  }

  void enqueue(CUstream stream) override {
    checked("failed to run an engine", [&] { return context_->enqueueV3(stream); });
  }

 private:
  IdleProfiler profiler_;
  std::unique_ptr<nv::IExecutionContext> context_;
};

template <class Settings>
std::unique_ptr<Context> context_of(nv::ICudaEngine& engine, Settings settings) {
  return std::make_unique<SdkContext>(
      checked("cannot prepare an engine", [&] { return engine.createExecutionContext(settings); }));
}

#if TVM_TRT_RTX
class SdkKernels : public Kernels {
 public:
  // RTX's default, to swap specialized kernels in later, makes results depend on time.
  SdkKernels(nv::ICudaEngine& engine, bool is_specialized) : engine_(engine) {
    using Strategy = nv::DynamicShapesKernelSpecializationStrategy;
    config_.reset(checked("is out of memory", [&] { return engine.createRuntimeConfig(); }));
    config_->setExecutionContextAllocationStrategy(kNoScratch);
    config_->setDynamicShapesKernelSpecializationStrategy(is_specialized ? Strategy::kEAGER
                                                                         : Strategy::kNONE);
    cache_.reset(checked("is out of memory", [&] { return config_->createRuntimeCache(); }));
  }

  bool load(const std::string& stored) override {
    return !stored.empty() && cache_->deserialize(stored.data(), stored.size());
  }

  std::string serialized() override {
    const std::unique_ptr<nv::IHostMemory> kernels(cache_->serialize());
    return kernels ? std::string(static_cast<const char*>(kernels->data()), kernels->size()) : "";
  }

  std::unique_ptr<Context> new_context() override {
    config_->setRuntimeCache(*cache_);
    return context_of(engine_, config_.get());
  }

 private:
  nv::ICudaEngine& engine_;
  std::unique_ptr<nv::IRuntimeCache> cache_;
  std::unique_ptr<nv::IRuntimeConfig> config_;
};
#else
// Its plans hold all their kernels.
class SdkKernels : public Kernels {
 public:
  SdkKernels(nv::ICudaEngine& engine, bool) : engine_(engine) {}
  bool load(const std::string&) override { return true; }
  std::string serialized() override { return {}; }
  std::unique_ptr<Context> new_context() override { return context_of(engine_, kNoScratch); }

 private:
  nv::ICudaEngine& engine_;
};
#endif

class SdkEngine : public Engine {
 public:
  explicit SdkEngine(std::string_view plan) {
    // TensorRT keeps the first logger that it is given for the life of the process.
    static auto& logger = *new Logger;
    runtime_.reset(checked("cannot start", [] { return nv::createInferRuntime(logger); }));
    engine_.reset(checked("cannot load an engine on this GPU", [&] {
      return runtime_->deserializeCudaEngine(plan.data(), plan.size());
    }));
  }

  size_t scratch_size() const override { return engine_->getDeviceMemorySizeV2(); }

  std::unique_ptr<Kernels> new_kernels(bool is_specialized) override {
    return std::make_unique<SdkKernels>(*engine_, is_specialized);
  }

 private:
  // Each needs those before it.
  std::unique_ptr<nv::IRuntime> runtime_;
  std::unique_ptr<nv::ICudaEngine> engine_;
};

}  // namespace

Edition tensorrt_edition() {
  return {text(TVM_TRT_RTX ? "TensorRT-RTX " : "TensorRT ", getInferLibMajorVersion(), '.',
               getInferLibMinorVersion(), '.', getInferLibPatchVersion()),
          TVM_TRT_RTX};
}

std::unique_ptr<Engine> load_engine(std::string_view plan) {
  return std::make_unique<SdkEngine>(plan);
}

}  // namespace tvm_trt
