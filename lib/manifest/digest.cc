#include "lib/manifest/digest.h"

#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "lib/base/crypto.h"

namespace lockstep::manifest {
namespace {

enum class Encoding { kText, kBase64 };

// Values that the API server would refuse are taken as they are written.
void ReadValues(const Json& section, Encoding encoding, StringMap& values) {
  if (!section.is_object()) return;
  for (const auto& [key, value] : section.get_ref<const Json::object_t&>()) {
    std::string& bytes = values[key];
    if (!value.is_string()) {
      bytes = value.is_null() ? "" : DumpJson(value);
    } else if (encoding == Encoding::kText || !absl::Base64Unescape(AsString(value), &bytes)) {
      bytes = AsString(value);
    }
  }
}

void AppendValues(const StringMap& values, std::string& content) {
  absl::StrAppend(&content, values.size(), ";");
  for (const auto& [key, bytes] : values) {
    absl::StrAppend(&content, key.size(), ":", key, bytes.size(), ":", bytes);
  }
}

}  // namespace

std::string ContentDigest(const Json& manifest) {
  const std::string& type = StringAt(manifest, "type");
  std::string content;
  StringMap data;
  if (StringAt(manifest, "kind") == "Secret" || !type.empty()) {
    AppendValues({{"type", type.empty() ? "Opaque" : type}}, content);
    ReadValues(At(manifest, "data"), Encoding::kBase64, data);
    ReadValues(At(manifest, "stringData"), Encoding::kText, data);
  } else {
    StringMap binary;
    ReadValues(At(manifest, "binaryData"), Encoding::kBase64, binary);
    AppendValues(binary, content);
    ReadValues(At(manifest, "data"), Encoding::kText, data);
  }
  AppendValues(data, content);
  return Sha256(content);
}

}  // namespace lockstep::manifest
