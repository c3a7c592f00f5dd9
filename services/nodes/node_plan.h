// One node's Step while it is being worked out, with the facts that it follows from.
#pragma once

#include <string_view>
#include <vector>

#include "absl/time/time.h"
#include "lockstep/nodes/v1/instance.pb.h"
#include "services/nodes/policy.h"

namespace lockstep::nodes {

// It points into its arguments.
struct NodePlan {
  NodePlan(const Policy& policy, const v1::SetState& set, const v1::Instance& node);
  NodePlan(const NodePlan&) = delete;

  // Whether `pod` is running, and whether that is the set's own.
  bool AnyPodRuns() const {
    return (node.has_pod() || !node.foreign_pods().empty()) && !pod.terminating() &&
           !pod.finished();
  }
  bool PodRuns() const { return node.has_pod() && AnyPodRuns(); }

  // `subject` is as in Step.subjects. An action is planned only once.
  void Do(v1::Action action, std::string_view subject = "");
  // The inventory may be behind the spec, so an action that depends on the Node confirms it first.
  void Disrupt(v1::Action action, std::string_view subject = "");

  void WaitFor(std::string_view what) { report.set_waiting_for(what); }
  // Also raises the prerequisite's trouble, if it has any.
  void WaitFor(std::string_view what, const v1::Prerequisite& prerequisite);
  // If `time` is still to come, also asks to plan again then.
  bool HasCome(absl::Time time);

  // A node has one problem, so the last one raised stands.
  void Raise(v1::Problem::Severity severity, std::string_view reason, std::string_view message);
  void Raise(const common::v1::Error& error);

  const Policy& policy;
  const v1::SetState& set;
  const absl::Time now;
  const v1::Instance& node;
  const v1::Fit& fit = node.fit();
  // The set's own pod, or else the foreign one that serves the node.
  const v1::PodState& pod;
  const v1::SavedPod& saved = node.saved_pod();
  const v1::Successor& successor = node.successor();
  // All of them, with amqpUser's first.
  const std::vector<v1::Prerequisite> prerequisites;

  v1::Step step;
  v1::Report& report = *step.mutable_report();
};

}  // namespace lockstep::nodes
