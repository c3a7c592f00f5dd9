// Who uses the Secrets and ConfigMaps of a namespace, by live reads.
#pragma once

#include <deque>
#include <map>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "lib/apply/apply.h"
#include "lib/kube/consumers.h"

namespace lockstep::apply {

// Not thread-safe. After an error, nothing may be taken for unused.
class Usage {
 public:
  Usage(const Context& context, std::string ns) : context_(context), ns_(std::move(ns)) {}

  // Each reads at most once. There may be thousands of pods, so ask about them last: then a pod
  // cannot slip between the two reads either.
  absl::Status ReadWorkloads();
  absl::Status ReadPods();

  // Of those that have been read, all that refer to it.
  std::span<const kube::Consumer* const> ConsumersOf(const manifest::Reference& config) const;
  // A live pod or a current template that refers to it, as "Kind/name". Empty if there is none.
  std::string UserOf(const manifest::Reference& config) const;
  // Also true if only a finished Job, or a revision that is kept for rollbacks, refers to it.
  bool IsReferenced(const manifest::Reference& config) const {
    return by_reference_.contains(config);
  }
  // The live pods that refer to it and were created before `time`.
  std::vector<std::string> PodsBefore(const manifest::Reference& config, absl::Time time) const;

 private:
  void Add(kube::Consumer consumer);

  const Context& context_;
  const std::string ns_;
  std::optional<absl::Status> workloads_read_;
  std::optional<absl::Status> pods_read_;
  std::deque<kube::Consumer> consumers_;
  std::map<manifest::Reference, std::vector<const kube::Consumer*>> by_reference_;
};

}  // namespace lockstep::apply
