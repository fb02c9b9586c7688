// Runs one partition: a copy into memory of its own, a CUDA graph of the engine, and a copy out.
#pragma once

#include <list>

#include "placement.h"
#include "tensorrt.h"

namespace tvm_trt {

// What the partitions of a model share, as only one runs at a time.
struct Workspace {
  explicit Workspace(Gpu& gpu);

  Gpu& gpu;
  bool uses_graphs;
  // For rehearsals, and for calls on host memory.
  Stream stream = new_stream();
  // Whoever holds a smaller piece of either keeps it.
  Memory scratch, staging;
  size_t scratch_size = 0, staging_size = 0;
};

// The caller holds the model's turn on `stream`.
class Partition {
 public:
  Partition(const EngineRecord& record, Workspace& workspace);

  size_t scratch_size() const { return engine_->scratch_size(); }
  bool needs_race_guard() const { return needs_race_guard_; }
  void prepare_buckets(CUstream stream);

  // `buffers` are the inputs and then the outputs. With `is_recording`, `stream` is being captured
  // in a graph of the whole call, and the GPU has finished all earlier calls.
  void run(const Placement& placement, const std::vector<Buffer>& buffers, CUstream stream,
           bool is_recording);

 private:
  // A context, and the tensors that it is bound to: inputs, outputs and the vector of sizes.
  struct Launch {
    Memory staging;
    std::vector<Buffer> tensors;
    std::unique_ptr<Kernels> kernels;
    std::unique_ptr<Context> context;
    std::optional<Graph> graph;
    // The entry of the cache for the kernels of its first run, if the cache lacks them.
    std::string missing_entry;
  };

  Launch& launch_for(const Placement& placement, CUstream stream);
  bool starts_decoding(const Placement& placement);
  Launch& recorded_launch(const Placement& placement, const std::vector<Buffer>& buffers);
  Launch frozen(const Placement& placement);
  Launch rehearsed(const Placement& placement, bool will_be_captured);
  void add_context(Launch& launch, bool is_specialized, bool will_be_captured);
  void stage(Launch& launch, const Placement& placement);
  void set_shapes(Launch& launch);
  void bind(Launch& launch);
  static void save_kernels(Launch& launch);

  const EngineRecord& record_;
  Workspace& workspace_;
  bool needs_race_guard_ = false;
  std::unique_ptr<Engine> engine_;
  // Those with kernels for their very shapes: each bucket, and the first shapes that lie in none.
  std::map<std::vector<Shape>, Launch> specialized_;
  bool has_exact_launch_ = false, is_decoding_ = false;
  std::vector<Shape> latest_shapes_;
  // For all other shapes, so that no later call waits for kernels to compile.
  Launch general_;
  std::list<Launch> recorded_;
};

}  // namespace tvm_trt
