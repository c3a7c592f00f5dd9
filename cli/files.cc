#include "cli/files.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>

#include "absl/strings/ascii.h"
#include "lib/base/file.h"
#include "lib/base/status.h"

namespace lockstep::cli {
namespace {

namespace fs = std::filesystem;

absl::Status ListFolder(const fs::path& folder, bool recursive, std::vector<std::string>& files) {
  std::error_code error;
  std::vector<fs::directory_entry> entries;
  for (fs::directory_iterator entry(folder, error); !error && entry != fs::directory_iterator();
       entry.increment(error)) {
    entries.push_back(*entry);
  }
  if (error) return absl::ErrnoToStatus(error.value(), folder.string());
  std::ranges::sort(entries);
  for (const fs::directory_entry& entry : entries) {
    // Editors' lock files, .git, and the copies in a mounted ConfigMap's ..data.
    if (entry.path().filename().string().starts_with('.')) continue;
    const std::string extension = absl::AsciiStrToLower(entry.path().extension().string());
    if (entry.is_directory(error)) {
      if (recursive && !entry.is_symlink(error)) {
        RETURN_IF_ERROR(ListFolder(entry, recursive, files));
      }
    } else if (extension == ".yaml" || extension == ".yml" || extension == ".json") {
      files.push_back(entry.path());
    }
  }
  return absl::OkStatus();
}

// Opening /dev/stdin fails where it is a socket, as under some CI runners.
absl::StatusOr<std::string> ReadStandardInput() {
  std::string text;
  std::array<char, 16384> buffer{};
  // The parser refuses what is too large.
  while (text.size() <= manifest::kMaxInputBytes && std::feof(stdin) == 0) {
    text.append(buffer.data(), std::fread(buffer.data(), 1, buffer.size(), stdin));
    if (std::ferror(stdin) != 0) return absl::ErrnoToStatus(errno, "stdin");
  }
  return text;
}

}  // namespace

absl::StatusOr<std::vector<manifest::Document>> ReadManifests(const std::vector<std::string>& paths,
                                                              bool recursive) {
  std::vector<std::string> files;
  for (const std::string& path : paths) {
    std::error_code reported_on_reading;
    if (path != "-" && fs::is_directory(path, reported_on_reading)) {
      RETURN_IF_ERROR(ListFolder(path, recursive, files));
    } else {
      files.push_back(path);
    }
  }
  std::vector<manifest::Document> all;
  for (const std::string& file : files) {
    ASSIGN_OR_RETURN(const std::string text, file == "-" ? ReadStandardInput() : ReadFile(file));
    ASSIGN_OR_RETURN(auto objects, manifest::ParseManifests(text, file == "-" ? "stdin" : file));
    std::ranges::move(objects, std::back_inserter(all));
  }
  return all;
}

}  // namespace lockstep::cli
