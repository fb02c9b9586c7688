#include "records.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "error.h"

namespace tvm_trt {
namespace {

using Json = nlohmann::json;
using Names = std::initializer_list<std::string_view>;

template <class Read>
auto parsed(const char* where, std::string_view json, Read read) {
  try {
    return read(Json::parse(json));
  } catch (const std::exception& error) {
    fail(where, ": ", error.what());
  }
}

template <class Read>
auto list(const Json& json, Read read) {
  require(json.is_array(), "expected a list");
  std::vector<decltype(read(json))> items;
  for (const Json& item : json) items.push_back(read(item));
  return items;
}

std::string string(const Json& json) { return json.get<std::string>(); }

int64_t integer(const Json& json) {
  require(json.is_number_integer(), "expected an integer");
  return json.get<int64_t>();
}

int64_t size(const Json& json) {
  require(integer(json) >= 0, "a size is negative");
  return integer(json);
}

size_t index(const Json& json, size_t count) {
  require(static_cast<size_t>(size(json)) < count, "an index is out of range");
  return size(json);
}

Indices indices(const Json& json, size_t count = SIZE_MAX) {
  return list(json, [&](const Json& each) { return index(each, count); });
}

template <class Enum>
Enum choice(const Json& json, Names names) {
  const auto* found = std::find(names.begin(), names.end(), string(json));
  require(found != names.end(), "unknown name '", string(json), "'");
  return static_cast<Enum>(found - names.begin());
}

bool has(const Json& json, const char* field) {
  return json.contains(field) && !json.at(field).is_null();
}

// A field that is not understood may change what a call has to do.
void refuse_other_fields(const Json& json, Names known) {
  for (const auto& [field, value] : json.items()) {
    require(value.empty() || std::count(known.begin(), known.end(), field),
            "this native runtime cannot run what the field '", field,
            "' asks for: upgrade it, or use the Python runtime");
  }
}

TensorSpec tensor_spec(const Json& json) {
  TensorSpec spec;
  spec.name = string(json.at("name"));
  spec.dtype_name = has(json, "dtype") ? string(json.at("dtype")) : "";
  spec.dtype = dtype_named(spec.dtype_name);
  spec.has_rank = has(json, "shape");
  if (spec.has_rank) {
    const Json& shape = json.at("shape");
    spec.shape = list(shape, [](const Json& dim) { return dim.is_string() ? -1 : size(dim); });
    spec.labels = list(shape, [](const Json& dim) { return dim.is_string() ? string(dim) : ""; });
  }
  return spec;
}

Interface interface(const Json& json) {
  Interface read{list(json.at("inputs"), tensor_spec), list(json.at("outputs"), tensor_spec), {}};
  for (const auto& [label, span] : json.at("bounds").items()) {
    if (span.at("strict").get<bool>()) {
      read.bounds[label] = {integer(span.at("min")), integer(span.at("max"))};
    }
  }
  return read;
}

BucketTable bucket_table(const Json& json, size_t tensors) {
  using Table = BucketTable;
  refuse_other_fields(json, {"axes", "steps", "shapes", "conditions", "every_bucket"});
  Table table;
  size_t slots = json.at("axes").size();
  table.steps = list(json.at("steps"), [&](const Json& each) {
    const Table::Step step{
        choice<Table::Operation>(each.at("operation"),
                                 {"constant", "add", "sub", "mul", "floor_div", "max", "min"}),
        integer(each.at("left")), integer(each.at("right"))};
    if (step.operation != Table::Operation::kConstant) {
      for (const char* side : {"left", "right"}) index(each.at(side), slots);
    }
    ++slots;
    return step;
  });
  table.axes = list(json.at("axes"), [&](const Json& each) {
    Table::Axis axis{string(each.at("label")), list(each.at("buckets"), size), {}};
    require(std::is_sorted(axis.buckets.begin(), axis.buckets.end()), "buckets are out of order");
    if (has(each, "tie")) axis.tie = index(each.at("tie"), slots);
    return axis;
  });
  table.shapes = list(json.at("shapes"), [&](const Json& each) { return indices(each, slots); });
  require(table.shapes.size() == tensors, "the shapes are not those of the partition");
  table.conditions = list(json.at("conditions"), [&](const Json& each) {
    return Table::Condition{
        choice<Table::Kind>(each.at("kind"), {"equal", "at_least", "covers", "required"}),
        index(each.at("left"), slots), index(each.at("right"), slots)};
  });
  table.every_bucket = list(json.at("every_bucket"), [&](const Json& each) {
    require(each.size() == table.axes.size(), "a bucket lacks an axis");
    return list(each, size);
  });
  return table;
}

void read_bindings(const Json& facts, EngineRecord& record) {
  refuse_other_fields(facts,
                      {"inputs", "outputs", "output_aliases", "may_race", "decides_on_host"});
  const size_t inputs = record.interface.inputs.size(), outputs = record.interface.outputs.size();
  auto caches = [](const Json& each) -> size_t {
    refuse_other_fields(each, {"name", "index", "dtype", "caches", "in_place_of"});
    return has(each, "caches") ? size(each.at("caches")) : 0;
  };
  record.inputs = list(facts.at("inputs"), [&](const Json& each) {
    const size_t at = index(each.at("index"), inputs + (record.buckets ? 1 : 0));
    return Binding{string(each.at("name")), at < inputs ? at : inputs + outputs, caches(each)};
  });
  record.outputs = list(facts.at("outputs"), [&](const Json& each) {
    return Binding{string(each.at("name")), inputs + index(each.at("index"), outputs), caches(each),
                   caches(each) ? index(each.at("in_place_of"), inputs) : 0};
  });
  for (const size_t position : indices(facts.at("output_aliases"), record.outputs.size())) {
    record.output_sources.push_back(record.outputs[position].tensor);
  }
  require(outputs && record.output_sources.size() == outputs, "an output has no binding");
  record.may_race = facts.at("may_race").get<bool>();
  record.decides_on_host = facts.value("decides_on_host", false);
}

EngineRecord engine_record(const Json& json) {
  refuse_other_fields(json, {"subgraph", "tensorrt", "gpu", "refittable", "profile", "key",
                             "revision", "facts", "padded", "forms", "interface", "buckets"});
  require(has(json, "interface"), "an older tvm_trt built them: run `tvm-trt build` again");
  for (const auto& form : has(json, "forms") ? json.at("forms") : Json::array()) {
    require(string(form).find(':') == std::string::npos, "it was tuned to '", string(form),
            "', which needs Python: run `tvm-trt tune --engines-only`");
  }
  EngineRecord record;
  record.tensorrt = string(json.at("tensorrt"));
  record.key = string(json.at("key"));
  record.gpu = has(json, "gpu") ? string(json.at("gpu")) : "";
  for (const auto& [label, span] : json.at("profile").items()) {
    record.profile[label] = {integer(span.at(0)), integer(span.at(2))};
  }
  record.interface = interface(json.at("interface"));
  const auto& [inputs, outputs, bounds] = record.interface;
  for (const auto* specs : {&inputs, &outputs}) {
    for (const auto& spec : *specs) require(spec.dtype.bits, "a tensor has an unknown dtype");
  }
  if (has(json, "buckets")) {
    record.buckets = bucket_table(json.at("buckets"), inputs.size() + outputs.size());
  }
  read_bindings(json.at("facts"), record);
  return record;
}

}  // namespace

Sections read_sections(std::string_view table, std::string_view body) {
  return parsed("section table", table, [&](const Json& json) {
    Sections sections;
    for (const auto& [name, extent] : json.items()) {
      const size_t offset = size(extent.at("offset")), length = size(extent.at("size"));
      require(offset + length <= body.size(), "section '", name, "' lies outside the container");
      sections[name] = body.substr(offset, length);
    }
    return sections;
  });
}

Manifest read_manifest(std::string_view json) {
  return parsed("manifest", json, [](const Json& manifest) {
    return Manifest{string(manifest.at("frontend")), interface(manifest)};
  });
}

ProgramFacts read_program(std::string_view json) {
  return parsed("program", json, [](const Json& program) {
    auto flag = [&](const char* field) { return program.at(field).get<bool>(); };
    ProgramFacts facts{flag("on_gpu"),
                       flag("on_any_device"),
                       flag("stays_on_stream"),
                       !has(program, "capture_obstacle"),
                       {}};
    if (has(program, "passthrough")) {
      const Json& route = program.at("passthrough");
      facts.passthrough = {indices(route.at("inputs")), indices(route.at("outputs"))};
    }
    return facts;
  });
}

std::vector<EngineRecord> read_engines(std::string_view json) {
  return parsed("engines", json, [](const Json& engines) { return list(engines, engine_record); });
}

}  // namespace tvm_trt
