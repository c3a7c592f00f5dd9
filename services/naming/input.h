// Checking what callers send, and reading what a manifest asks of Lockstep.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/base/json.h"

namespace lockstep::naming {

// Annotations that people put on manifests.
inline constexpr const char* kNaming = "lockstep.dev/naming";
inline constexpr const char* kReplace = "lockstep.dev/replace";
inline constexpr const char* kPrune = "lockstep.dev/prune";
inline constexpr const char* kAdopt = "lockstep.dev/adopt";
inline constexpr const char* kTemplate = "lockstep.dev/template";
inline constexpr const char* kIgnore = "lockstep.dev/ignore";

// Our annotation: a hash of the manifest that was last applied, without any Secret value.
inline constexpr const char* kApplied = "lockstep.dev/applied";
// Where client-side `kubectl apply` keeps the manifest that it last applied.
inline constexpr const char* kLastApplied = "kubectl.kubernetes.io/last-applied-configuration";

absl::Status CheckBatchSize(int items);

// INVALID_ARGUMENT with the reason InvalidManifest.
absl::Status InvalidManifest(std::string_view message);

// Parses and checks an object that is to be written, and moves a Secret's stringData into data: a
// key that is dropped from stringData would otherwise stay in the live object.
absl::StatusOr<Json> ReadManifest(std::string_view text);

// Empty where it is not set.
const std::string& Annotation(const Json& manifest, std::string_view key);

// "Secret", "Deployment.apps". Custom resources may reuse the names of built-in kinds.
std::string GroupKind(const Json& manifest);

// A Secret or a ConfigMap.
bool IsConfig(const Json& manifest);

// A Secret or ConfigMap whose content the API server refuses to change.
bool IsImmutable(const Json& manifest);

// Whether its values are to be rendered, in either syntax.
bool IsTemplate(const Json& manifest);

// Whether it gets a generated name.
bool IsVersioned(const Json& manifest);

// The fields of its lockstep.dev/ignore annotation.
absl::StatusOr<std::vector<Json::json_pointer>> IgnoredFields(const Json& manifest);
absl::StatusOr<Json::json_pointer> ParsePointer(std::string_view text);

// Removes status, and the metadata that only the API server sets, apart from managedFields.
void StripServerFields(Json& object);

}  // namespace lockstep::naming
