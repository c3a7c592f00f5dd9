#include "services/naming/input.h"

#include <algorithm>

#include "absl/strings/ascii.h"
#include "absl/strings/escaping.h"
#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"
#include "lib/base/status.h"
#include "lib/base/text.h"
#include "lib/rpc/batch.h"

namespace lockstep::naming {
namespace {

constexpr int kMaxBatchItems = 10'000;

// Names the key at fault, which the API server would not do without quoting the value.
absl::Status CheckStrings(const Json& section, std::string_view path) {
  if (section.is_null()) return absl::OkStatus();
  if (!section.is_object()) return InvalidManifest(absl::StrCat(path, " must be a map"));
  for (const auto& [key, value] : section.items()) {
    if (!value.is_string() && !value.is_null()) {
      return InvalidManifest(absl::StrCat(path, ".", key, " must be a string; quote it"));
    }
  }
  return absl::OkStatus();
}

absl::Status CheckChoice(const Json& manifest, std::string_view key,
                         std::initializer_list<std::string_view> choices) {
  const std::string& value = Annotation(manifest, key);
  if (value.empty() || std::ranges::find(choices, value) != choices.end()) return absl::OkStatus();
  return InvalidManifest(
      absl::StrCat("the annotation ", key, " must be ", absl::StrJoin(choices, " or ")));
}

absl::Status CheckAnnotations(const Json& manifest) {
  RETURN_IF_ERROR(CheckStrings(At(manifest, "metadata", "annotations"), "metadata.annotations"));
  RETURN_IF_ERROR(CheckChoice(manifest, kNaming, {"versioned", "fixed"}));
  RETURN_IF_ERROR(CheckChoice(manifest, kReplace, {"allow", "never"}));
  RETURN_IF_ERROR(CheckChoice(manifest, kPrune, {"allow", "never"}));
  RETURN_IF_ERROR(CheckChoice(manifest, kAdopt, {"true", "false"}));
  RETURN_IF_ERROR(CheckChoice(manifest, kTemplate, {"true", "jinja2", "false"}));
  RETURN_IF_ERROR(IgnoredFields(manifest).status());
  if (IsConfig(manifest)) return absl::OkStatus();
  if (IsVersioned(manifest) && GroupKind(manifest) != "Job.batch") {
    return InvalidManifest("only a Secret, ConfigMap or Job can be versioned");
  }
  if (IsTemplate(manifest)) {
    return InvalidManifest("only a Secret or ConfigMap can be a template");
  }
  return absl::OkStatus();
}

// The server sees only the generated name, from which a bad ending would have been cut.
absl::Status CheckVersionName(std::string_view name) {
  const auto is_plain = [](char c) { return absl::ascii_islower(c) || absl::ascii_isdigit(c); };
  if (!name.empty() && is_plain(name.back()) &&
      std::ranges::all_of(name, [&](char c) { return is_plain(c) || c == '-' || c == '.'; })) {
    return absl::OkStatus();
  }
  return InvalidManifest(
      "metadata.name must be lower-case letters, digits, '-' and '.', and end in a letter or "
      "digit");
}

// Leaves each value as the API server returns it, so that the two compare equal.
absl::Status NormaliseValues(Json& config, const char* section, bool base64) {
  RETURN_IF_ERROR(CheckStrings(At(config, section), section));
  if (!At(config, section).is_object()) return absl::OkStatus();
  for (const auto& [key, value] : config[section].items()) {
    if (value.is_null()) value = "";
    if (!base64) continue;
    const std::optional<std::string> bytes = DecodeBase64(AsString(value));
    if (!bytes) {
      return InvalidManifest(absl::StrCat(section, ".", key, " is not base64"));
    }
    value = absl::Base64Escape(*bytes);
  }
  return absl::OkStatus();
}

absl::Status NormaliseConfig(Json& config) {
  if (GroupKind(config) == "ConfigMap") {
    RETURN_IF_ERROR(NormaliseValues(config, "binaryData", /*base64=*/true));
    return NormaliseValues(config, "data", /*base64=*/false);
  }
  RETURN_IF_ERROR(NormaliseValues(config, "data", /*base64=*/true));
  RETURN_IF_ERROR(NormaliseValues(config, "stringData", /*base64=*/false));
  for (const auto& [key, text] : AsStringMap(At(config, "stringData"))) {
    config["data"][key] = absl::Base64Escape(text);
  }
  config.erase("stringData");
  return absl::OkStatus();
}

}  // namespace

absl::Status CheckBatchSize(int items) { return rpc::CheckBatchSize(items, kMaxBatchItems); }

absl::Status InvalidManifest(std::string_view message) {
  return WithReason(absl::InvalidArgumentError(message), "InvalidManifest");
}

absl::StatusOr<Json> ReadManifest(std::string_view text) {
  absl::StatusOr<Json> manifest = ParseJson(text);
  if (!manifest.ok()) return InvalidManifest(manifest.status().message());
  if (StringAt(*manifest, "kind").empty()) return InvalidManifest("kind is missing");
  if (At(*manifest, "metadata").is_null()) (*manifest)["metadata"] = Json::object();
  if (!At(*manifest, "metadata").is_object()) return InvalidManifest("metadata must be a map");
  RETURN_IF_ERROR(CheckStrings(At(*manifest, "metadata", "labels"), "metadata.labels"));
  RETURN_IF_ERROR(CheckAnnotations(*manifest));
  if (IsVersioned(*manifest)) {
    RETURN_IF_ERROR(CheckVersionName(StringAt(*manifest, "metadata", "name")));
  }
  if (IsConfig(*manifest)) RETURN_IF_ERROR(NormaliseConfig(*manifest));
  return manifest;
}

const std::string& Annotation(const Json& manifest, std::string_view key) {
  return StringAt(manifest, "metadata", "annotations", key);
}

std::string GroupKind(const Json& manifest) {
  const std::string_view version = StringAt(manifest, "apiVersion");
  const size_t slash = version.find('/');
  if (slash == std::string_view::npos) return StringAt(manifest, "kind");
  return absl::StrCat(StringAt(manifest, "kind"), ".", version.substr(0, slash));
}

bool IsConfig(const Json& manifest) {
  const std::string kind = GroupKind(manifest);
  return kind == "Secret" || kind == "ConfigMap";
}

bool IsImmutable(const Json& manifest) {
  return IsConfig(manifest) && BoolAt(manifest, "immutable").value_or(false);
}

bool IsTemplate(const Json& manifest) {
  const std::string& choice = Annotation(manifest, kTemplate);
  return choice == "true" || choice == "jinja2";
}

bool IsVersioned(const Json& manifest) {
  const std::string& naming = Annotation(manifest, kNaming);
  return naming.empty() ? IsImmutable(manifest) : naming == "versioned";
}

absl::StatusOr<std::vector<Json::json_pointer>> IgnoredFields(const Json& manifest) {
  std::vector<Json::json_pointer> pointers;
  for (const std::string_view text :
       absl::StrSplit(Annotation(manifest, kIgnore), ',', absl::SkipWhitespace())) {
    ASSIGN_OR_RETURN(pointers.emplace_back(), ParsePointer(absl::StripAsciiWhitespace(text)));
  }
  return pointers;
}

absl::StatusOr<Json::json_pointer> ParsePointer(std::string_view text) {
  try {
    if (!text.empty()) return Json::json_pointer(std::string(text));
  } catch (const Json::exception&) {  // NOLINT(bugprone-empty-catch): reported below.
  }
  return InvalidManifest(absl::StrCat("the annotation ", kIgnore,
                                      " takes JSON pointers such as /spec/replicas, not \"", text,
                                      "\""));
}

void StripServerFields(Json& object) {
  object.erase("status");
  if (!At(object, "metadata").is_object()) return;
  for (const char* key : {"uid", "resourceVersion", "generation", "creationTimestamp", "selfLink",
                          "deletionTimestamp", "deletionGracePeriodSeconds"}) {
    object["metadata"].erase(key);
  }
}

}  // namespace lockstep::naming
