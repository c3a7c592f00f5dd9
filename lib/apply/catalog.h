#pragma once

#include <map>
#include <string>
#include <vector>

#include "absl/status/statusor.h"
#include "lib/kube/client.h"

namespace lockstep::apply {

// Finds the resource that serves a kind, with one request for each API version. Not thread-safe.
// It never asks twice, so use one for no longer than a run.
class Catalog {
 public:
  explicit Catalog(const kube::Client& client) : client_(client) {}

  // FAILED_PRECONDITION with the reason kube::kUnknownResource if the server has no such kind.
  absl::StatusOr<kube::Resource> Find(const std::string& api_version, const std::string& kind);

 private:
  const kube::Client& client_;
  std::map<std::string, absl::StatusOr<Json>> versions_;
};

// The resources that a CustomResourceDefinition will serve. Empty for any other object.
std::vector<kube::Resource> DefinedBy(const Json& manifest);

}  // namespace lockstep::apply
