// Shows the tests what the parts that need no GPU do. Each line of its input is a command, with
// lists written as their length and then their items. Each gets one line: JSON, or "error: ...".
//
//   read PATH                          the partitions' buckets; later commands use this library
//   place PARTITION SHAPES             true shapes, padded shapes, sizes, and whether in a bucket
//   input DTYPE DEVICE SHAPE STRIDES   checks the one input of the model
//   box ITEM_SIZE FROM TO              the words for the copy kernel, without the addresses
//   entry KEY GPU                      the name of an engine's kernels in the cache
//   get NAME, put NAME CONTENT         a cache entry
#include <algorithm>
#include <iomanip>
#include <iostream>

#include "copies.h"
#include "error.h"
#include "kernel_cache.h"
#include "library.h"
#include "placement.h"

namespace tvm_trt {
namespace {

std::istream& operator>>(std::istream& in, Shape& shape) {
  size_t rank = 0;
  in >> rank;
  shape.resize(rank);
  for (int64_t& size : shape) in >> size;
  return in;
}

std::string word(std::istream& in) {
  std::string read;
  in >> std::quoted(read);
  return read;
}

std::string listed(const std::vector<Shape>& shapes) {
  std::string joined;
  for (const Shape& shape : shapes) joined += text(joined.empty() ? "" : ", ", shape);
  return "[" + joined + "]";
}

// It also tries each engine's tables on a few shapes, which damage may make it refuse.
std::string buckets_of(const Library& library) {
  std::vector<Shape> buckets;
  for (const EngineRecord& record : library.engines) {
    for (const int64_t size : {0, 1, 5}) {
      std::vector<Shape> shapes;
      for (const TensorSpec& spec : record.interface.inputs) {
        Shape& shape = shapes.emplace_back(spec.shape);
        std::replace(shape.begin(), shape.end(), int64_t{-1}, size);
      }
      try {
        place(record, shapes);
      } catch (const std::runtime_error&) {  // NOLINT(bugprone-empty-catch)
      }
    }
    if (!record.buckets) continue;
    for (const Placement& bucket : every_bucket(*record.buckets)) buckets.push_back(bucket.sizes);
  }
  return listed(buckets);
}

std::string placed(const Library& library, std::istream& in) {
  size_t partition = 0, count = 0;
  in >> partition >> count;
  std::vector<Shape> shapes(count);
  for (Shape& shape : shapes) in >> shape;
  const Placement at = place(library.engines.at(partition), shapes);
  return text('[', listed(at.shapes), ", ", listed(at.padded), ", ", at.sizes, ", ", at.is_bucket,
              ']');
}

std::string checked_input(const Library& library, std::istream& in) {
  const DLDataType dtype = dtype_named(word(in));
  int device = 0, index = 0;
  Shape shape, strides;
  in >> device >> index >> shape >> strides;
  const DLTensor tensor{&device,
                        {static_cast<DLDeviceType>(device), index},
                        static_cast<int>(shape.size()),
                        dtype,
                        shape.data(),
                        strides.empty() ? nullptr : strides.data(),
                        0};
  const Interface& model = library.manifest.interface;
  return text(checked_inputs(model.inputs, model.bounds, &tensor, 1, 0)[0].size_in_bytes());
}

std::string box(std::istream& in) {
  int item_size = 0;
  Buffer from, to;
  in >> item_size >> from.shape >> to.shape;
  from.dtype = to.dtype = {kDLInt, static_cast<uint8_t>(8 * item_size), 1};
  const Box words = common_box(from, to);
  return text(Shape(words.begin() + 2, words.end()));
}

std::string answer(std::istream& in, std::unique_ptr<Library>& library) {
  const std::string command = word(in);
  if (command == "read") return buckets_of(*(library = std::make_unique<Library>(word(in))));
  if (command == "place") return placed(*library, in);
  if (command == "input") return checked_input(*library, in);
  if (command == "box") return box(in);
  const std::string first = word(in), second = word(in);
  if (command == "entry") return text(std::quoted(kernels_entry(first, second, {{2, 13}, {}})));
  if (command == "put") write_cache_entry(first, second);
  return text(std::quoted(read_cache_entry(first)));
}

}  // namespace
}  // namespace tvm_trt

int main() {
  std::unique_ptr<tvm_trt::Library> library;
  for (std::string line; std::getline(std::cin, line);) {
    std::istringstream in(line);
    try {
      std::cout << tvm_trt::answer(in, library) << '\n';
    } catch (const std::runtime_error& error) {
      std::string message = error.what();
      std::replace(message.begin(), message.end(), '\n', ' ');
      std::cout << "error: " << message << '\n';
    }
  }
}
