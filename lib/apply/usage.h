// Who uses the Secrets and ConfigMaps of a namespace, by live reads.
#pragma once

#include <map>
#include <string>
#include <vector>

#include "lib/apply/apply.h"
#include "lib/manifest/references.h"

namespace lockstep::apply {

// Not thread-safe. After an error, nothing may be taken for unused.
class Usage {
 public:
  Usage(const Context& context, std::string ns) : context_(context), ns_(std::move(ns)) {}

  // Each reads at most once. There may be thousands of pods, so ask about them last: then a pod
  // cannot slip between the two reads either.
  absl::Status ReadWorkloads();
  absl::Status ReadPods();

  // A live pod or a current template that refers to it, as "Kind/name". Empty if there is none.
  std::string UserOf(const manifest::Reference& config) const;
  // Also true if only a finished Job, or a revision that is kept for rollbacks, refers to it.
  bool IsReferenced(const manifest::Reference& config) const { return users_.contains(config); }
  // The live pods that refer to it and were created before `time`.
  std::vector<std::string> PodsBefore(const manifest::Reference& config, absl::Time time) const;

 private:
  absl::Status Read(const kube::Resource& resource);

  const Context& context_;
  const std::string ns_;
  bool read_workloads_ = false;
  bool read_pods_ = false;
  std::map<manifest::Reference, std::string> users_;
  std::multimap<manifest::Reference, std::pair<std::string, absl::Time>> pods_;
};

}  // namespace lockstep::apply
