// For a build with no SDK, which checks libraries and runs those that have no partition.
#include "error.h"
#include "tensorrt.h"

namespace tvm_trt {

constexpr const char* kNoSdk =
    "this native runtime was built without TensorRT: configure it with -DTENSORRT_ROOT=<the SDK>";

Edition tensorrt_edition() { fail(kNoSdk); }

std::unique_ptr<Engine> load_engine(std::string_view) { fail(kNoSdk); }

}  // namespace tvm_trt
