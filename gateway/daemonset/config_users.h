#pragma once

#include <map>
#include <mutex>
#include <string>

#include "absl/status/statusor.h"
#include "lib/kube/client.h"
#include "lib/preview/children.h"

namespace lockstep::gateway::daemonset {

// Who in a namespace uses each Secret and ConfigMap, or can start a pod that will, apart from one
// set's own pods. The first question reads that live, and the rest of a batch shares the answer.
// Thread-safe.
class ConfigUsers {
 public:
  ConfigUsers(const kube::Client& client, kube::Key set) : client_(client), set_(std::move(set)) {}

  // Such as "Deployment/api". Empty if nothing uses it.
  absl::StatusOr<std::string> UserOf(const preview::Version& version);

 private:
  absl::Status Read();

  const kube::Client& client_;
  const kube::Key set_;
  // The other two are written under it, and only read afterwards.
  std::once_flag read_;
  absl::Status status_;
  std::map<manifest::Reference, std::string> users_;
};

}  // namespace lockstep::gateway::daemonset
