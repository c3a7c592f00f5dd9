#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <tuple>
#include <vector>

#include "absl/synchronization/mutex.h"
#include "gateway/core/runtime.h"

namespace lockstep::gateway::manifestset {

// Watches the kinds that ManifestSets hold, in their namespaces, for as long as any does. It only
// wakes sets up: they read what they act on from the server. Thread-safe.
class Watches {
 public:
  enum class Coverage {
    kFull,
    // A watch has just begun, and has missed whatever was deleted before.
    kNew,
    // Neither the gateway nor the set's account may watch one of the kinds.
    kPartial,
  };

  // Before Runtime::Run() only. `touched` runs on the watches' threads.
  Watches(Runtime& runtime, std::function<void(const view::Marked&)> touched);

  // Replaces the kinds that `set` needs. One that the gateway may not watch is watched as
  // `account`.
  Coverage Follow(const kube::Key& set, const std::vector<kube::Resource>& resources,
                  const std::string& account);

 private:
  // Namespace, API version, kind, and the account, which is empty for the gateway's own.
  using Id = std::tuple<std::string, std::string, std::string, std::string>;

  struct Watch {
    std::shared_ptr<kube::Cache<view::Marked>> cache;
    std::set<std::string> sets;
  };

  bool Join(const Id& id, const kube::Key& set);
  // Null if the kind cannot be listed.
  std::shared_ptr<kube::Cache<view::Marked>> Start(const kube::Client& client,
                                                   const kube::Resource& resource,
                                                   const std::string& ns);

  Runtime& runtime_;
  const std::function<void(const view::Marked&)> touched_;
  absl::Mutex mu_;
  std::map<Id, Watch> watches_ ABSL_GUARDED_BY(mu_);
};

}  // namespace lockstep::gateway::manifestset
