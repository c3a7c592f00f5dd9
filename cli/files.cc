#include "cli/files.h"

#include <algorithm>
#include <array>
#include <cstdio>
#include <filesystem>
#include <set>

#include "absl/strings/ascii.h"
#include "lib/base/crypto.h"
#include "lib/base/file.h"
#include "lib/base/status.h"
#include "lib/base/subprocess.h"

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

absl::StatusOr<std::string> Kustomize(const std::string& folder) {
  const auto build = [&](const char* program, const char* verb) {
    return OutputOf(
        {.arguments = {program, verb, "--", folder}, .max_output_bytes = manifest::kMaxInputBytes});
  };
  absl::StatusOr<std::string> text = build("kustomize", "build");
  if (absl::IsNotFound(text.status())) text = build("kubectl", "kustomize");
  if (absl::IsNotFound(text.status())) {
    return absl::FailedPreconditionError("-k needs kustomize or kubectl in the PATH");
  }
  RETURN_IF_ERROR(WithContext(text.status(), "building the kustomization " + folder));
  return text;
}

}  // namespace

absl::StatusOr<std::vector<manifest::Document>> ReadManifests(
    const std::vector<std::string>& paths, bool recursive,
    const std::vector<std::string>& kustomizations) {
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
  std::set<std::string> seen;
  const auto add = [&](const absl::StatusOr<std::string>& text,
                       std::string_view source) -> absl::Status {
    RETURN_IF_ERROR(text.status());
    ASSIGN_OR_RETURN(auto objects, manifest::ParseManifests(*text, source));
    for (manifest::Document& object : objects) {
      // Bundles that were joined often bring the same namespace each.
      if (seen.insert(Sha256(DumpJson(object.value))).second) all.push_back(std::move(object));
    }
    return absl::OkStatus();
  };
  for (const std::string& file : files) {
    RETURN_IF_ERROR(file == "-" ? add(ReadStandardInput(), "stdin") : add(ReadFile(file), file));
  }
  for (const std::string& folder : kustomizations) {
    RETURN_IF_ERROR(add(Kustomize(folder), "the output of " + folder));
  }
  return all;
}

}  // namespace lockstep::cli
