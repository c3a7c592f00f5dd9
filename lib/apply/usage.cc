#include "lib/apply/usage.h"

#include "lib/base/status.h"

namespace lockstep::apply {

absl::Status Usage::ReadWorkloads() {
  if (!workloads_read_) {
    workloads_read_ = kube::ForEachWorkload(context_.observer, {.ns = ns_},
                                            [&](kube::Consumer each) { Add(std::move(each)); });
  }
  return WithContext(*workloads_read_, "finding what is in use");
}

absl::Status Usage::ReadPods() {
  if (!pods_read_) {
    pods_read_ = kube::ForEachPod(context_.observer, {.ns = ns_},
                                  [&](kube::Consumer each) { Add(std::move(each)); });
  }
  return WithContext(*pods_read_, "finding what is in use");
}

void Usage::Add(kube::Consumer consumer) {
  const kube::Consumer& stored = consumers_.emplace_back(std::move(consumer));
  for (const manifest::Reference& reference : stored.references) {
    by_reference_[reference].push_back(&stored);
  }
}

std::span<const kube::Consumer* const> Usage::ConsumersOf(const manifest::Reference& config) const {
  const auto found = by_reference_.find(config);
  if (found == by_reference_.end()) return {};
  return found->second;
}

std::string Usage::UserOf(const manifest::Reference& config) const {
  for (const kube::Consumer* consumer : ConsumersOf(config)) {
    if (consumer->role != kube::Consumer::Role::kHistory) return consumer->Label();
  }
  return "";
}

std::vector<std::string> Usage::PodsBefore(const manifest::Reference& config,
                                           absl::Time time) const {
  std::vector<std::string> names;
  for (const kube::Consumer* consumer : ConsumersOf(config)) {
    if (consumer->role == kube::Consumer::Role::kPod && consumer->created < time) {
      names.push_back(consumer->name);
    }
  }
  return names;
}

}  // namespace lockstep::apply
