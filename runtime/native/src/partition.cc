#include "partition.h"

#include <strings.h>

#include <algorithm>
#include <utility>

#include "copies.h"
#include "environment.h"
#include "error.h"
#include "kernel_cache.h"

namespace tvm_trt {
namespace {

// TensorRT documents this for every input and output. It is stricter than TVM's.
constexpr size_t kEngineAlignment = 256;
constexpr int kAmpere = 80, kHopper = 90;

bool graphs_are_on() {
  const std::string value = variable("TVM_TRT_CUDA_GRAPHS");
  auto is = [&](const char* word) { return !strcasecmp(value.c_str(), word); };
  if (is("0") || is("false")) return false;
  require(is("") || is("1") || is("true"), "TVM_TRT_CUDA_GRAPHS is '", value, "', expected 0 or 1");
  return true;
}

void check_fit(const EngineRecord& record, const Edition& edition, const Gpu& gpu) {
  constexpr const char* kAdvice = ": run `tvm-trt build` with this TensorRT on such a GPU";
  require((record.tensorrt + '.').rfind(edition.version + '.', 0) == 0, "an engine was built by ",
          record.tensorrt, ", and this is ", edition.version, kAdvice);
  const bool is_portable = record.gpu.empty();
  require(is_portable ? gpu.architecture >= kAmpere : record.gpu == gpu.description,
          "an engine was built for ", is_portable ? "Ampere and later GPUs" : record.gpu,
          ", and this is ", gpu.description, kAdvice);
}

size_t room_for(const Buffer& buffer) {
  return (buffer.size_in_bytes() / kEngineAlignment + 1) * kEngineAlignment;
}

}  // namespace

Workspace::Workspace(Gpu& gpu) : gpu(gpu), uses_graphs(graphs_are_on()) {}

Partition::Partition(const EngineRecord& record, Workspace& workspace)
    : record_(record), workspace_(workspace) {
  const Edition edition = tensorrt_edition();
  check_fit(record, edition, workspace.gpu);
  // From Hopper on, TensorRT-RTX lets a kernel start early, and some then read too early.
  needs_race_guard_ = record.may_race && edition.is_rtx && workspace.gpu.architecture >= kHopper;
  engine_ = load_engine(record.plan);
}

void Partition::prepare_buckets(CUstream stream) {
  if (!record_.buckets) return;
  synchronize(stream);
  for (const Placement& bucket : every_bucket(*record_.buckets)) {
    if (!specialized_.count(bucket.padded)) specialized_.emplace(bucket.padded, frozen(bucket));
  }
}

void Partition::run(const Placement& placement, const std::vector<Buffer>& buffers, CUstream stream,
                    bool is_recording) {
  const size_t inputs = record_.interface.inputs.size();
  auto has_elements = [&](size_t tensor) { return element_count(placement.shapes[tensor]) > 0; };
  if (std::none_of(record_.output_sources.begin(), record_.output_sources.end(), has_elements)) {
    return;
  }
  Launch& launch =
      is_recording ? recorded_launch(placement, buffers) : launch_for(placement, stream);
  // The stubs of Relay's AOT executor pass no dtypes.
  auto given = [&](size_t tensor) {
    return Buffer{buffers[tensor].data, placement.shapes[tensor], launch.tensors[tensor].dtype,
                  buffers[tensor].on_gpu};
  };

  Copies in(&workspace_.gpu, stream);
  for (const Binding& input : record_.inputs) {
    if (input.tensor < inputs) in.add(given(input.tensor), launch.tensors[input.tensor]);
  }
  in.store(placement.sizes, launch.tensors.back().data);
  in.finish();

  launch.graph ? launch.graph->launch(stream) : launch.context->enqueue(stream);
  save_kernels(launch);

  Copies out(&workspace_.gpu, stream);
  for (size_t tensor = inputs; tensor < buffers.size(); ++tensor) {
    out.add(launch.tensors[tensor], given(tensor));
  }
  out.finish();
}

Partition::Launch& Partition::launch_for(const Placement& placement, CUstream stream) {
  if (auto found = specialized_.find(placement.padded); found != specialized_.end()) {
    return found->second;
  }
  if (placement.is_bucket || !has_exact_launch_ || starts_decoding(placement)) {
    synchronize(stream);
    Launch& launch = specialized_.emplace(placement.padded, frozen(placement)).first->second;
    has_exact_launch_ |= !placement.is_bucket;
    return launch;
  }
  if (!general_.context) add_context(general_, false, false);
  const Memory earlier = general_.staging;
  stage(general_, placement);
  if (earlier != general_.staging) synchronize(stream);
  set_shapes(general_);
  bind(general_);
  return general_;
}

// With a KV cache, the first shapes that come twice in a row are those that must be fast.
bool Partition::starts_decoding(const Placement& placement) {
  auto has_caches = [](const Binding& input) { return input.caches; };
  if (is_decoding_ || std::none_of(record_.inputs.begin(), record_.inputs.end(), has_caches)) {
    return false;
  }
  return is_decoding_ = std::exchange(latest_shapes_, placement.padded) == placement.padded;
}

// In a graph of the whole call no tensor ever moves, so the engine can use TVM's own.
Partition::Launch& Partition::recorded_launch(const Placement& placement,
                                              const std::vector<Buffer>& buffers) {
  Launch& launch = recorded_.emplace_back(rehearsed(placement, true));
  for (size_t i = 0; i < buffers.size() && !record_.buckets; ++i) {
    const Buffer& buffer = buffers[i];
    // A library may give a result the memory of an input, which only a KV cache can bear.
    auto is_shared = [&](const Buffer& other) { return other.data == buffer.data; };
    auto is_cache = [&](const Binding& output) { return output.tensor == i && output.caches; };
    const auto inputs = static_cast<ptrdiff_t>(record_.interface.inputs.size());
    const bool is_free = i < record_.interface.inputs.size() ||
                         std::none_of(buffers.begin(), buffers.begin() + inputs, is_shared) ||
                         std::any_of(record_.outputs.begin(), record_.outputs.end(), is_cache);
    if (is_free && buffer.on_gpu && buffer.data &&
        address_of(buffer.data) % kEngineAlignment == 0) {
      launch.tensors[i].data = buffer.data;
    }
  }
  bind(launch);
  return launch;
}

Partition::Launch Partition::frozen(const Placement& placement) {
  if (workspace_.uses_graphs && !record_.decides_on_host) {
    Launch launch = rehearsed(placement, true);
    try {
      launch.graph.emplace([&](CUstream stream) { launch.context->enqueue(stream); },
                           needs_race_guard_);
      return launch;
    } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
      // Some engines cannot be captured. If the fault is another, the plain run will say so.
    }
  }
  return rehearsed(placement, false);
}

// TensorRT must run a context once before it is captured, and never again after.
Partition::Launch Partition::rehearsed(const Placement& placement, bool will_be_captured) {
  Launch launch;
  stage(launch, placement);
  add_context(launch, true, will_be_captured);
  set_shapes(launch);
  bind(launch);
  // On a made-up input, a loop might never end.
  if (record_.decides_on_host) return launch;
  CUstream stream = workspace_.stream.get();
  char *start = launch.staging.get(), *sizes = launch.tensors.back().data;
  // Zeros serve as indices too.
  check(CUDA(cuMemsetD8Async)(address_of(start), 0, sizes - start, stream));
  Copies copies(&workspace_.gpu, stream);
  copies.store(placement.sizes, sizes);
  copies.finish();
  launch.context->enqueue(stream);
  synchronize(stream);
  save_kernels(launch);
  return launch;
}

void Partition::add_context(Launch& launch, bool is_specialized, bool will_be_captured) {
  std::vector<Shape> shapes;
  if (is_specialized && !record_.profile.empty()) {
    for (const Binding& each : record_.inputs) shapes.push_back(launch.tensors[each.tensor].shape);
  }
  const std::string& gpu = workspace_.gpu.description;
  const std::string own = kernels_entry(record_.key, gpu, shapes);
  const std::string common = kernels_entry(record_.key, gpu, {});
  launch.kernels = engine_->new_kernels(is_specialized);
  const bool has_own = launch.kernels->load(read_cache_entry(own));
  const bool has_any = has_own || launch.kernels->load(read_cache_entry(common));
  launch.context = launch.kernels->new_context();
  if (!has_any) write_cache_entry(common, launch.kernels->serialized());
  if (!has_own && own != common) launch.missing_entry = own;
  launch.context->set_scratch(workspace_.scratch.get(), workspace_.scratch_size);
  if (needs_race_guard_ && !will_be_captured) launch.context->keep_kernels_apart();
}

void Partition::stage(Launch& launch, const Placement& placement) {
  launch.tensors.clear();
  for (const auto* specs : {&record_.interface.inputs, &record_.interface.outputs}) {
    for (const TensorSpec& spec : *specs) {
      launch.tensors.push_back(
          {nullptr, placement.padded[launch.tensors.size()], spec.dtype, true});
    }
  }
  const auto sizes = static_cast<int64_t>(placement.sizes.size());
  launch.tensors.push_back({nullptr, {sizes}, {kDLInt, 64, 1}, true});
  size_t total = 0;
  for (const Buffer& tensor : launch.tensors) total += room_for(tensor);
  if (total > workspace_.staging_size) {
    workspace_.staging = device_memory(total);
    workspace_.staging_size = total;
  }
  launch.staging = workspace_.staging;
  char* next = launch.staging.get();
  for (Buffer& tensor : launch.tensors) tensor.data = std::exchange(next, next + room_for(tensor));
}

void Partition::set_shapes(Launch& launch) {
  for (const auto& [name, tensor, caches, in_place_of] : record_.inputs) {
    if (!caches) launch.context->set_input_shape(name, launch.tensors[tensor].shape);
  }
  for (const auto& [name, tensor, caches, in_place_of] : record_.outputs) {
    const Shape shape =
        caches ? launch.tensors[in_place_of].shape : launch.context->output_shape(name);
    require(shape == launch.tensors[tensor].shape, "TensorRT gives a result of shape ", shape,
            " where TVM expects ", launch.tensors[tensor].shape);
  }
}

void Partition::bind(Launch& launch) {
  for (const Binding& output : record_.outputs) {
    if (output.caches) launch.tensors[output.in_place_of].data = launch.tensors[output.tensor].data;
  }
  for (const auto* bindings : {&record_.inputs, &record_.outputs}) {
    for (const auto& [name, tensor, caches, in_place_of] : *bindings) {
      const Buffer& buffer = launch.tensors[tensor];
      if (!caches) launch.context->set_address(name, buffer.data);
      for (size_t i = 0; i < caches; ++i) {
        char* cache = buffer.data + i * (buffer.size_in_bytes() / caches);
        launch.context->set_address(text(name, '_', i), cache);
      }
    }
  }
  // An engine gives each group of outputs with the same bytes once.
  size_t tensor = record_.interface.inputs.size();
  for (const size_t source : record_.output_sources) {
    Buffer& output = launch.tensors[tensor++];
    require(output.size_in_bytes() == launch.tensors[source].size_in_bytes(),
            "TensorRT gives no result of shape ", output.shape);
    output.data = launch.tensors[source].data;
  }
}

void Partition::save_kernels(Launch& launch) {
  if (launch.missing_entry.empty()) return;
  write_cache_entry(std::exchange(launch.missing_entry, {}), launch.kernels->serialized());
}

}  // namespace tvm_trt
