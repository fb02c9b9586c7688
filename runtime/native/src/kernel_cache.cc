#include "kernel_cache.h"

#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

#include <filesystem>
#include <fstream>

#include "environment.h"
#include "error.h"
#include "sha256.h"

namespace tvm_trt {
namespace {

namespace fs = std::filesystem;

// Empty for a user who has no home.
fs::path cache_folder() {
  std::string folder = variable("TVM_TRT_CACHE_DIR");
  if (folder.empty()) folder = variable("TVM_TENSORRT_CACHE_DIR");
  if (folder.empty()) {
    const std::string base = variable("XDG_CACHE_HOME");
    folder = (base.empty() ? "~/.cache" : base) + "/tvm_trt";
  }
  if (folder.rfind("~/", 0) != 0) return folder;
  return variable("HOME").empty() ? "" : variable("HOME") + folder.substr(1);
}

bool is_within_limit(size_t size) {
  std::istringstream limit(variable("TVM_TRT_CACHE_LIMIT_MB"));
  double megabytes = 0;
  return !(limit >> megabytes) || megabytes < 0 || static_cast<double>(size) <= megabytes * 1e6;
}

// Kernels are code, so whoever can write them can run code in this process.
bool is_trusted(const fs::path& path) {
  struct stat status{};
  return !stat(path.c_str(), &status) && (!status.st_uid || status.st_uid == geteuid()) &&
         !(status.st_mode & (S_IWGRP | S_IWOTH));
}

std::string hexadecimal(const std::string& bytes) {
  std::string digits;
  for (const unsigned char byte : bytes) {
    for (const int digit : {byte / 16, byte % 16}) digits += "0123456789abcdef"[digit];
  }
  return digits;
}

}  // namespace

std::string kernels_entry(const std::string& engine_key, const std::string& gpu_description,
                          const std::vector<Shape>& shapes) {
  // Python hashes this pair as it prints it.
  std::string key = hexadecimal(sha256({"('", engine_key, "', '", gpu_description, "')"}));
  for (const Shape& shape : shapes) {
    key += ';';
    for (const int64_t size : shape) key += text(size, ',');
  }
  return hexadecimal(sha256({key})) + ".kernels";
}

std::string read_cache_entry(const std::string& name) {
  const fs::path folder = cache_folder(), path = folder / name;
  if (!is_trusted(folder) || !is_trusted(path)) return {};
  std::ostringstream read;
  read << std::ifstream(path, std::ios::binary).rdbuf();
  std::string content = read.str();
  const std::string checksum = content.substr(0, kSha256Size);
  content.erase(0, kSha256Size);
  if (checksum != sha256({name, content})) return {};
  // Entries are evicted by their last use.
  utimensat(AT_FDCWD, path.c_str(), nullptr, 0);
  return content;
}

void write_cache_entry(const std::string& name, std::string_view content) {
  const fs::path folder = cache_folder();
  if (folder.empty() || !is_within_limit(kSha256Size + content.size())) return;
  std::error_code error;
  if (fs::create_directories(folder, error)) fs::permissions(folder, fs::perms::owner_all, error);
  std::string scratch = folder / ("." + name + ".XXXXXX");
  const int descriptor = is_trusted(folder) ? mkstemp(scratch.data()) : -1;
  if (descriptor < 0) return;
  close(descriptor);
  std::ofstream file(scratch, std::ios::binary);
  file << sha256({name, content}) << content << std::flush;
  if (file) fs::rename(scratch, folder / name, error);
  fs::remove(scratch, error);
}

}  // namespace tvm_trt
